"""A retrain keeps the live version's target, task and fields, so that its clients keep working."""

from dataclasses import replace

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.preprocessing.columns.types import TYPES
from noskew.schema import Feature, Task, category_key, name_key
from noskew.tables.units import unit_key
from noskew.training.data import classes, quantities
from noskew.training.data.columns import Column
from noskew.training.data.dataset import Dataset
from noskew.training.data.decisions import Decision, Kind, decide, stray_problem
from noskew.training.data.options import TrainOptions
from noskew.training.data.problems import Problem

_KINDS: dict[str, Kind] = {"date": "date", "text": "text"}


def refused_change(change: str) -> NoskewError:
    return NoskewError(
        f"not published: {change}, which would break the live version's clients; --force allows it"
    )


def check_target(live: Manifest, name: str, task: Task | None) -> None:
    if live.image:
        raise refused_change("the live version takes pictures")
    if name_key(live.target) != name_key(name):
        raise refused_change(f"the target would change from {shown(live.target)} to {shown(name)}")
    if task not in (None, live.task):
        raise refused_change(f"the task would change from {live.task} to {task}")


def inherit(dataset: Dataset, options: TrainOptions, live: Manifest | None) -> Dataset:
    """Settle the classes, and take over what the live version accepts and this file lacks."""
    if live and name_key(live.target) != name_key(dataset.target):
        live = None
    dataset = classes.with_labels(dataset, live.classes if live else [], not options.force)
    dataset = classes.with_positive(dataset, options, live)
    if live is None or options.force:
        return dataset
    missing_words = dict(dataset.missing_words)
    for feature in live.features:
        words = {*feature.missing_words, *missing_words.get(feature.name, [])}
        if words:
            missing_words[feature.name] = sorted(words)
    ignored = list(dict.fromkeys([*dataset.ignored, *live.ignored]))
    return replace(
        dataset, live_features=live.features, missing_words=missing_words, ignored=ignored
    )


def holds_numbers(feature: Feature) -> bool:
    return TYPES[feature.type].takes_numbers


def kept_units(name: str, live_units: list[str], column: Column) -> list[str]:
    """The live version's units, which bare numbers are taken to be in too."""
    found = quantities.find_units(column)
    if live_units and not set(map(unit_key, found)) <= set(map(unit_key, live_units)):
        change = f"from {listing(live_units)} to {listing(found)}"
        raise refused_change(f"the unit of {shown(name)} would change {change}")
    return live_units or found


def gain_by_force(column: Column, kept: Decision, distinct_rows: int) -> str | None:
    """What a fresh decision would make of a column, if that is a date, a text or a unit."""
    try:
        fresh = decide(column, distinct_rows)
    except Problem:
        return None
    if fresh.kind == kept.kind:
        return None
    if fresh.kind in ("date", "text"):
        return f"{shown(column.name)} as {'dates' if fresh.kind == 'date' else 'text'}"
    units = quantities.find_units(column) if fresh.kind == "number" else []
    return f"{shown(column.name)} as numbers in {listing(units)}" if units else None


def decide_as_live(feature: Feature, column: Column | None, asked: Decision | None) -> Decision:
    if column is None or not column.filled:
        raise refused_change(f"the field {shown(feature.name)} is missing from the file")
    plain_kind: Kind = "number" if feature.categories is None else "category"
    kept = Decision(_KINDS.get(feature.type, plain_kind), "as in the live version")
    if asked and asked.kind != kept.kind:
        # Among categories that are numbers, --numeric can only mean that words are missing values.
        if asked.kind != "number" or not holds_numbers(feature) or not column.has_strays:
            raise refused_change(f"the field {shown(feature.name)} would change")
        return kept
    if (
        holds_numbers(feature)
        and not (feature.units and column.word_rows > column.filled / 2)
        and not (asked and asked.kind == "number")
    ):
        known = set(map(category_key, feature.missing_words))
        if not known.issuperset(map(category_key, column.stray_cells)):
            purpose = "to count such cells as missing values: the live version takes numbers there"
            raise stray_problem(column, purpose)
    return kept
