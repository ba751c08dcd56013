"""`noskew import`: publishes a model that was trained elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from noskew.artifact.manifest import Interval
from noskew.errors import InvalidInput, NoskewError
from noskew.training import evaluation, report, statistics
from noskew.training.draft import Draft
from noskew.training.importers import labelled
from noskew.training.importers.networks.importing import network_draft
from noskew.training.importers.options import ImportOptions
from noskew.training.job import Job, file_sha256

_CHECK_NOTE = (
    "Scores, ranges and intervals come from the rows of --check, "
    "and hold only if training did not see those."
)


def import_model(job: Job, options: ImportOptions) -> int:
    """Returns the published version."""
    draft = network_draft(job, options)
    if not options.check:
        return draft.publish(report.page(job.name, draft.manifest))
    page = _evaluate(draft, Path(options.check), options)
    return draft.publish(page)


def _evaluate(draft: Draft, path: Path, options: ImportOptions) -> str:
    """Score the rows of --check, add their statistics to the manifest, and return the report."""
    data = labelled.read(path, draft.manifest, options.target, options.reading)
    try:
        answers = draft.check_parity(data.rows, float(data.truth.std()))
    except InvalidInput as error:
        raise NoskewError(
            f"{path} has rows that cannot be scored (counted from 0): {error}"
        ) from None
    draft.record_predictions(answers)
    features = draft.manifest.features
    frame = pictures = None
    if isinstance(data.rows, pd.DataFrame):
        features = [statistics.with_statistics(each, data.rows[each.name]) for each in features]
        frame = data.rows.copy()
        frame[data.target] = data.truth
    else:
        histogram = statistics.histogram(features[0], answers.observed[:, 0])
        features = [replace(features[0], histogram=histogram)]
        pictures = data.rows
    draft.update_manifest(
        features=features,
        target=data.target,
        ignored=[*draft.manifest.ignored, *data.others],
        metrics=evaluation.metrics(data.truth, answers),
        rows={"checked": len(data.truth)},
        data_sha256=file_sha256(path),
        notes=[_CHECK_NOTE],
    )
    if not draft.manifest.classes and len(data.truth) >= evaluation.FEWEST_FOR_INTERVAL:
        radius = evaluation.conformal_radius(np.abs(answers.outputs[:, 0] - data.truth))
        draft.update_manifest(interval=Interval(evaluation.COVERAGE, radius))
    return report.page(draft.job.name, draft.manifest, (), (data.truth, answers), frame, pictures)
