"""The labels `canary` and `shadow`, which run another version beside the live one."""

from collections.abc import Callable
from dataclasses import dataclass

from noskew.predictor.predictor import Predictor
from noskew.predictor.raw_rows import why_not_canary, why_not_shadow

CANARY, SHADOW = "canary", "shadow"

# For each label, what tells why a version cannot run beside the live one.
OBSTACLES: dict[str, Callable[[Predictor, Predictor], str | None]] = {
    CANARY: why_not_canary,
    SHADOW: why_not_shadow,
}


@dataclass(frozen=True)
class Rival:
    """It has a predictor, or else a fault."""

    version: int
    predictor: Predictor | None = None
    fault: str | None = None
