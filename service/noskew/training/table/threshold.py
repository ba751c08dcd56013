"""The probability from which one of two classes is answered."""

import numpy as np
from sklearn.metrics import precision_recall_curve

from noskew.errors import shown
from noskew.predictor.scores import Numbers
from noskew.training.data.classes import rarer_class
from noskew.training.data.dataset import Dataset

_RARE_SHARE = 0.2
_NEARLY_BEST = 0.98  # of the highest F1 score


def decide_threshold(dataset: Dataset, held_out: Numbers) -> tuple[float | None, str | None]:
    """The threshold, if the likelier class would not do, and a note that says why.

    `held_out` has the probabilities of every row. Only those of the training rows are used.
    """
    if dataset.positive is None:
        return None, None
    rule = f"{shown(dataset.positive)} is answered from a probability of"
    if dataset.threshold is not None:
        return dataset.threshold, f"{rule} {dataset.threshold:g}, the threshold that was asked for"
    truth = dataset.truth[dataset.train]
    rare = rarer_class(truth)
    share = float((truth == rare).mean())
    if not 0 < share < _RARE_SHARE:
        return None, None
    weights = None if dataset.weights is None else dataset.weights[dataset.train]
    threshold = _best_for_f1(truth == rare, held_out[dataset.train, rare], weights)
    if dataset.classes[rare] != dataset.positive:
        threshold = round(1 - threshold, 12)
    return threshold, (
        f"{rule} {threshold:g}: {shown(dataset.classes[rare])} is only {share:.1%} of the rows, "
        "and this threshold has the best F1 score on out-of-fold rows; --threshold sets another"
    )


def _best_for_f1(is_rare: Numbers, probabilities: Numbers, weights: Numbers | None) -> float:
    """The middle of the nearly best thresholds, since the very best one is largely chance."""
    precision, recall, levels = precision_recall_curve(
        is_rare, probabilities, sample_weight=weights
    )
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    # Each threshold lies halfway down to the next probability, so that rounding moves no row.
    thresholds = (levels + np.concatenate([[0], levels[:-1]])) / 2
    middle = np.median(thresholds[f1 >= _NEARLY_BEST * f1.max()])
    return float(f"{np.clip(middle, 1e-6, 0.999):.3g}")
