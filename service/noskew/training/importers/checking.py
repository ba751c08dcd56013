"""What real rows add to an imported model: parity on them, statistics, scores and intervals."""

import pandas as pd
from msgspec.structs import replace

from noskew.errors import InvalidInput, NoskewError
from noskew.predictor.answers import Answers
from noskew.training import evaluation, report, statistics
from noskew.training.calibration import calibrate_interval
from noskew.training.draft import Draft
from noskew.training.importers.labelled import Labelled

_NOTE = (
    "Scores, ranges and intervals come from the rows that were given with the model, "
    "and hold only if training did not see those."
)


def check(draft: Draft, data: Labelled, source: str) -> str:
    """Add all that to the manifest, and return the report. `source` names the rows."""
    truth = data.truth
    try:
        answers = draft.check_parity(data.rows, None if truth is None else float(truth.std()))
    except InvalidInput as error:
        raise NoskewError(
            f"{source} has rows that cannot be scored (counted from 0): {error}"
        ) from None
    _record_statistics(draft, data, answers)
    if truth is None:
        return report.page(draft.job.name, draft.manifest)

    # The intervals are fitted to these rows, so their coverage here would say nothing.
    metrics = evaluation.metrics(truth, answers)
    draft.update_manifest(target=data.target, metrics=metrics, notes=[*draft.manifest.notes, _NOTE])
    interval = None if draft.manifest.classes else calibrate_interval(answers.outputs[:, 0], truth)
    draft.update_manifest(interval=interval)
    frame = pictures = None
    if isinstance(data.rows, pd.DataFrame):
        frame = data.rows.copy()
        frame[data.target] = truth
    else:
        pictures = data.rows
    return report.page(draft.job.name, draft.manifest, (), (truth, answers), frame, pictures)


def _record_statistics(draft: Draft, data: Labelled, answers: Answers) -> None:
    features = draft.manifest.features
    if isinstance(data.rows, pd.DataFrame):
        features = [statistics.with_statistics(each, data.rows[each.name]) for each in features]
    else:
        histogram = statistics.histogram(features[0], answers.observed[:, 0])
        features = [replace(features[0], histogram=histogram)]
    draft.record_predictions(answers)
    draft.update_manifest(
        features=features,
        ignored=list(dict.fromkeys([*draft.manifest.ignored, *data.others])),
        rows={"checked": len(data.rows)},
    )
