"""A classifier's labels and their order, its positive class, and a threshold that the user gave."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.schema import Label, category_key
from noskew.tables.notation import truth_value
from noskew.training.data.dataset import Dataset
from noskew.training.data.levels import level_text
from noskew.training.data.options import TrainOptions

_BOOLEANS = {"false": False, "true": True}


def with_labels(dataset: Dataset, live_classes: Sequence[Label], keeps_absent: bool) -> Dataset:
    """The live version's classes come first, in its order and spelling. New ones follow."""
    if not dataset.classes:
        return dataset
    labels = _as_booleans(dataset.classes)
    known = [_find(label, live_classes, labels) for label in labels]
    if any(label is not None for label in known):
        labels = [
            own if live is None else live for own, live in zip(dataset.classes, known, strict=True)
        ]
    kept = [label for label in live_classes if keeps_absent or label in known]
    classes = kept + [own for own, live in zip(labels, known, strict=True) if live is None]
    positions = np.array([classes.index(label) for label in labels])
    return replace(dataset, classes=classes, truth=positions[dataset.truth])


def _as_booleans(classes: Sequence[Label]) -> list[Label]:
    """True and False are answered as JSON's own. Yes and No, or 1 and 0, stay as they are."""
    words = [str(label).lower() for label in classes]
    if sorted(words) == list(_BOOLEANS):
        return [_BOOLEANS[word] for word in words]
    return list(classes)


def _find(label: Label, classes: Sequence[Label], peers: Sequence[Label] = ()) -> Label | None:
    """The one class that a label means, unless one of its `peers` could mean that class too."""
    keys: list[Callable[[str], Hashable]] = [str, category_key, truth_value]
    for key in keys:
        wanted = key(level_text(label))
        matches = [each for each in classes if key(level_text(each)) == wanted]
        claims = sum(key(level_text(each)) == wanted for each in peers)
        if wanted is not None and len(matches) == 1 and claims <= 1:
            return matches[0]
    return None


def with_positive(dataset: Dataset, options: TrainOptions, live: Manifest | None) -> Dataset:
    """Of two classes, the positive one is the one asked for, the live version's, or the rarer."""
    classes = dataset.classes
    if len(classes) != 2:
        if options.positive is not None or options.threshold is not None:
            found = f"has {len(classes)} classes" if classes else "is a regression's"
            raise NoskewError(
                f"--positive and --threshold are for two classes, and the target {found}"
            )
        return dataset

    remembered = None if live is None or live.positive is None else _find(live.positive, classes)
    positive = remembered
    if options.positive is not None:
        positive = _find(options.positive, classes)
        if positive is None:
            asked = shown(options.positive)
            raise NoskewError(f"--positive {asked} is not a class; there are {listing(classes)}")
    if positive is None:
        positive = classes[rarer_class(dataset.truth[dataset.train])]

    threshold = None if options.threshold is None else _checked(options.threshold)
    starts_afresh = options.force and options.positive is not None
    is_same_question = positive == remembered and not starts_afresh
    if threshold is None and live and live.threshold_given and is_same_question:
        threshold = live.threshold
    return replace(dataset, positive=positive, threshold=threshold)


def rarer_class(truth: np.ndarray) -> int:
    """Of two classes, by position. The second, if they are equally common."""
    return int(truth.mean() <= 0.5)


def _checked(threshold: object) -> float:
    if not isinstance(threshold, float | np.floating) or not 0 < threshold < 1:
        raise NoskewError(f"--threshold must be a probability between 0 and 1, not {threshold!r}")
    return float(threshold)
