"""Finds the models folder, loads versions from it, and knows which version of a model is live."""

from noskew.registry.folders import models_folder, served_folders, shipped, writable_folder
from noskew.registry.live import ModelState, Registry, live_version, open_model, warn_of_failure
from noskew.registry.loading import load
from noskew.registry.pins import DEFAULT, held_back, preference, why_not_live
from noskew.registry.rivals import CANARY, OBSTACLES, SHADOW

__all__ = [
    "CANARY",
    "DEFAULT",
    "OBSTACLES",
    "SHADOW",
    "ModelState",
    "Registry",
    "held_back",
    "live_version",
    "load",
    "models_folder",
    "open_model",
    "preference",
    "served_folders",
    "shipped",
    "warn_of_failure",
    "why_not_live",
    "writable_folder",
]
