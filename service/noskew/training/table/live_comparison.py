"""Keeps a retrained model from being published if it is much worse than the live version."""

from collections.abc import Sequence

import numpy as np

from noskew.errors import InvalidInput, NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.progress import say
from noskew.schema import Label
from noskew.training import evaluation, parity
from noskew.training.data.dataset import Dataset
from noskew.training.table.manifest_fields import as_sent

_WORST_RATIO = 1.2  # of the new error to the live version's


def compare_with_live(live: Predictor, dataset: Dataset, answers: Answers, measure: str) -> None:
    """Compare on the test rows that the live version can answer. `answers` are the new model's."""
    try:
        live_answers = parity.serve(live, as_sent(dataset, dataset.test))
    except InvalidInput:
        return
    rows = np.delete(np.arange(len(dataset.test)), list(live_answers.refused()))
    if not len(rows):
        return
    truth = dataset.truth[dataset.test][rows]
    live_outputs = live_answers.outputs[rows]
    new_error = evaluation.error(truth, answers.outputs[rows])
    if dataset.classes:  # by name, since the two versions may order their classes differently
        live_labels = _class_names(live.manifest.classes)[live_outputs.argmax(axis=1)]
        live_error = float((live_labels != _class_names(dataset.classes)[truth]).mean())
        slack = 1.5 / len(rows)  # one more mistake may be chance
        far_worse = 5 * new_error + 0.1
    else:
        live_error = evaluation.error(truth, live_outputs)
        slack = 0.0
        far_worse = 5 * new_error
    say(f"test {measure}: this version {new_error:.5g}, live version {live_error:.5g}")
    if live_error > far_worse:
        say(
            "warning: the live version does far worse on these rows; "
            "if units have changed, its clients must change too"
        )
    if new_error <= max(_WORST_RATIO * live_error, live_error + slack):
        return
    # The live version may have learned from these rows, which flatters it. So a model also passes
    # if it is not much worse than the live version was on rows that were new to it.
    recorded = live.manifest.comparison.get(f"test {measure}", {}).get("network")
    if recorded is None or new_error > max(_WORST_RATIO * recorded, recorded + slack):
        raise NoskewError(
            f"not published: its test {measure} of {new_error:.5g} is over 20% worse than the "
            f"{live_error:.5g} of live version {live.version}; --force publishes it"
        )
    say(f"the live version may know these rows; on its own test rows it had {recorded:.5g}")


def _class_names(classes: Sequence[Label]) -> np.ndarray:
    return np.array([str(label).casefold() for label in classes])
