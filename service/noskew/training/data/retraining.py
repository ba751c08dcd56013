"""A retrain keeps the live version's target, task and fields, so that its clients keep working."""

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, shown
from noskew.schema import TEXTUAL, Feature, Task, category_key, name_key
from noskew.training.data.columns import Column
from noskew.training.data.decisions import Decision, stray_problem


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


def decide_as_live(feature: Feature, column: Column | None, asked: Decision | None) -> Decision:
    if column is None or not column.filled:
        raise refused_change(f"the field {shown(feature.name)} is missing from the file")
    kept = Decision(
        "number" if feature.categories is None else "category", "as in the live version"
    )
    if asked and asked.kind != kept.kind:
        # Among categories that are numbers, --numeric can only mean that words are missing values.
        if asked.kind != "number" or feature.type in TEXTUAL or not column.has_strays:
            raise refused_change(f"the field {shown(feature.name)} would change")
        return kept
    if feature.type not in TEXTUAL and not (asked and asked.kind == "number"):
        known = set(map(category_key, feature.missing_words))
        if not known.issuperset(map(category_key, column.stray_cells)):
            purpose = "to count such cells as missing values: the live version takes numbers there"
            raise stray_problem(column, purpose)
    return kept
