"""Caps lone, absurd targets, which would otherwise set the scale of everything that is learned."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from noskew.training.evaluation import Numbers

_FAR = 20  # times as far from the median as 98% of the other values are
_GAP = 5  # times as far from the median as the next value; a long tail has no such gap
_LONE_ROWS = 5  # or a thousandth of the rows
_FEWEST_EXPLAINED = 3  # one field singles out fewer rows by chance


def cap_lone_targets(inputs: Numbers, truth: Numbers) -> tuple[Numbers, list[str]]:
    """The targets to learn from, and a note for the card if any was capped."""
    is_lone = _is_extreme(truth)
    if not is_lone.any():
        return truth, []
    # A placeholder in a column can squeeze its scaled values closer than a tree tells apart.
    inputs = rankdata(inputs, method="dense", axis=0)
    is_lone &= ~_is_explained(inputs, is_lone)
    if is_lone.sum() > max(_LONE_ROWS, len(truth) / 1000):
        is_lone &= np.isin(np.abs(truth), 10.0 ** np.arange(3, 16) - 1)  # placeholders: 99999
    if not is_lone.any():
        return truth, []

    # Each is held within the targets of rows like it.
    tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=200, random_state=0)
    leaves = tree.fit(inputs[~is_lone], truth[~is_lone]).apply(inputs)
    capped = truth.astype(np.float64)
    for row in np.flatnonzero(is_lone):
        alike = truth[~is_lone & (leaves == leaves[row])]
        capped[row] = np.clip(truth[row], alike.min(), alike.max())
    farthest = truth[np.abs(truth - capped).argmax()]
    note = (
        f"warning: extreme targets that no field explains are capped for training, so predicted "
        f"totals leave them out: {is_lone.sum()} of {len(truth):,}, such as {farthest:.10g}"
    )
    return capped, [note]


def _is_extreme(truth: Numbers) -> NDArray[np.bool_]:
    """Far from the median, and beyond a gap."""
    distances = np.abs(truth - np.median(truth))
    rising = np.sort(distances[distances > 0])
    limit = _FAR * np.quantile(rising, 0.98, method="lower")
    past_a_gap = rising[1:][(rising[1:] > limit) & (rising[1:] > _GAP * rising[:-1])]
    is_extreme: NDArray[np.bool_] = distances >= past_a_gap.min(initial=np.inf)
    return is_extreme


def _is_explained(inputs: Numbers, is_extreme: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that one input singles out, if most of them are extreme."""
    stump = DecisionTreeRegressor(max_depth=1, random_state=0).fit(inputs, is_extreme)
    is_singled_out: NDArray[np.bool_] = stump.predict(inputs) >= 0.5
    is_singled_out &= (is_singled_out & is_extreme).sum() >= _FEWEST_EXPLAINED
    return is_singled_out
