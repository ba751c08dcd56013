"""report.html: one self-contained page about a model."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from noskew.artifact.manifest import Manifest
from noskew.predictor.answers import Answers
from noskew.preprocessing.columns.types import column_type
from noskew.training import evaluation, plots
from noskew.training.data.classes import rarer_class
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.relevance import strongest_features

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #dde2ea }
p, li { color: #46505f }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #edf0f4 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
img { max-width: 100% }
.tiles { display: flex; flex-wrap: wrap; gap: .8rem }
.tiles div { background: #f1f4f9; border-radius: .6rem; padding: .7rem 1.1rem }
.tiles b { display: block; font-size: 1.5rem }
"""
_PLOTTED_FEATURES = 4


def page(
    name: str,
    manifest: Manifest,
    curves: Sequence[LearningCurve] = (),
    scored: tuple[Numbers, Answers] | None = None,
    frame: pd.DataFrame | None = None,
    pictures: np.ndarray | None = None,
) -> str:
    """`frame` has the features and the target; `scored` is the held-out truth and its answers."""
    parts = [_heading(name, manifest), _scores(manifest) if scored else _fields(manifest)]
    if manifest.comparison:
        parts.append(_baselines(manifest.comparison))
    if scored:
        parts += _error_plots(manifest, *scored, pictures)
    if curves:
        about = "Loss on training and on held-out rows."
        if frame is not None:
            about += " The best held-out step is kept."
        parts.append(_section("Learning curves", about, plots.learning_curves(curves)))
    if frame is not None:
        about = f"Of the {next(iter(manifest.rows))} rows."
        parts.append(_section("Columns", about, _column_statistics(manifest, frame)))
        parts.append(_strongest(manifest, frame))
    notes = [*manifest.notes, manifest.credit] if manifest.credit else manifest.notes
    if notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        parts.append(f"<h2>Notes</h2><ul>{items}</ul>")
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(name)}</title><style>{_STYLE}</style>"
    )
    body = "\n".join(parts)
    return f'<!doctype html>\n<html lang="en">{head}\n{body}\n</html>\n'


def _heading(name: str, manifest: Manifest) -> str:
    task = f"{manifest.task.capitalize()} of <b>{escape(manifest.target)}</b>."
    if manifest.rows:
        counts = ", ".join(f"{count:,} {split}" for split, count in manifest.rows.items())
        task += f" Rows: {counts}."
    return f"<h1>{escape(name)}</h1>\n<p>{escape(manifest.description)}</p>\n<p>{task}</p>"


def _scores(manifest: Manifest) -> str:
    tiles = "".join(
        f"<div>{escape(evaluation.title(metric))}<b>{_cell(value)}</b></div>"
        for metric, value in manifest.metrics.items()
        if not metric.startswith(evaluation.RECALL)
    )
    body = f'<div class="tiles">{tiles}</div>'
    recalls = evaluation.recalls(manifest.metrics)
    if recalls:
        body += _table(["Class", "Recall"], recalls.items())
    return _section("Scores", "On held-out rows.", body)


def _fields(manifest: Manifest) -> str:
    rows = [[feature.name, feature.type] for feature in manifest.features]
    about = "No labelled rows were given, so there are no scores, ranges or intervals."
    return _section("Fields", about, _table(["Field", "Type"], rows))


def _baselines(comparison: dict[str, dict[str, float]]) -> str:
    models = list(dict.fromkeys(model for scores in comparison.values() for model in scores))
    rows = [[measure, *map(scores.get, models)] for measure, scores in comparison.items()]
    about = "The baselines are scikit-learn's, untuned, with the network's inputs and loss."
    return _section("Beside the baselines", about, _table(["", *models], rows))


def _error_plots(
    manifest: Manifest, truth: Numbers, answers: Answers, pictures: np.ndarray | None
) -> list[str]:
    if not manifest.classes:
        plot = plots.predicted_against_actual(manifest.target, truth, answers)
        parts = [_section("Predicted against actual", "Held-out rows.", plot)]
        if answers.intervals is not None and manifest.interval:
            about = "The intervals of held-out rows, and how often they held the truth."
            plot = plots.coverage(truth, answers, manifest.interval.coverage)
            parts.append(_section("Interval coverage", about, plot))
        return parts
    about = "Held-out rows. Right answers are blue and wrong ones orange; more rows are darker."
    parts = [_section("Confusion matrix", about, plots.confusion(truth, answers))]
    parts += _probability_plots(manifest, truth, answers)
    if pictures is not None and (answers.predictions() != truth).any():
        about = "Label, then answer. The most confident mistakes come first."
        parts.append(_section("Mistakes", about, plots.mistakes(pictures, truth, answers)))
    return parts


def _probability_plots(manifest: Manifest, truth: Numbers, answers: Answers) -> list[str]:
    parts = []
    subject = "the answer"
    came_true, probabilities = answers.predictions() == truth, answers.confidences()
    if len(manifest.classes) == 2:
        positive = evaluation.positive_class(manifest)
        positive = rarer_class(truth) if positive is None else positive
        subject = f"the class {answers.labels.text[positive]}"
        came_true, probabilities = truth == positive, answers.outputs[:, positive]
        if came_true.any():
            about = (
                f"Of {subject}. Precision is the share of such answers that are right, "
                "and recall is the share of its rows that are found."
            )
            plot = plots.thresholds(came_true, probabilities, manifest.threshold or 0.5)
            parts.append(_section("Precision and recall", about, plot))
    about = (
        f"The probability of {subject} against how often it came true, in groups of held-out rows. "
        "A bar that crosses the line is within chance of it."
    )
    return [*parts, _section("Calibration", about, plots.calibration(came_true, probabilities))]


def _strongest(manifest: Manifest, frame: pd.DataFrame) -> str:
    """Of the features that lie on an axis: numbers and categories."""
    names = [feature.name for feature in manifest.features if not feature.encoding]
    truth = frame[manifest.target].to_numpy()
    strongest = strongest_features(frame[names], truth, bool(manifest.classes))[:_PLOTTED_FEATURES]
    if not strongest:
        return _section("Strongest features", "No number or category matters beyond chance.", "")
    about = (
        f"{', '.join(strongest)}. Of the numbers and categories, "
        "shuffling these costs a random forest most on held-out rows."
    )
    return _section("Strongest features", about, plots.pair_plot(manifest, frame, strongest))


def _column_statistics(manifest: Manifest, frame: pd.DataFrame) -> str:
    fields = {feature.name: column_type(feature) for feature in manifest.features}
    rows = []
    for name in [*fields, manifest.target]:
        column, field = frame[name], fields.get(name)
        summary: list[object] = [None] * 4
        if field is None:
            unit = f" in {manifest.target_unit}" if manifest.target_unit else ""
            kind = f"{len(manifest.classes)} classes" if manifest.classes else f"number{unit}"
        else:
            kind = field.title()
        has_mean = field.feature.mean is not None if field else not manifest.classes
        if has_mean:
            summary = list(
                map(float, (column.mean(), column.std(ddof=0), column.min(), column.max()))
            )
        elif field and field.feature.range:
            summary[2:] = map(field.shown, field.feature.range)
        title = name if field else f"{name} (target)"
        rows.append([title, kind, int(column.count()), int(column.isna().sum()), *summary])
    return _table(["Column", "Type", "Valid", "Missing", "Mean", "Std", "Min", "Max"], rows)


def _section(title: str, about: str, body: str) -> str:
    return f"<h2>{escape(title)}</h2>\n<p>{escape(about)}</p>\n{body}"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<th>{_cell(title)}</th>" for title in header)]
    lines += ["".join(f"<td>{_cell(value)}</td>" for value in row) for row in rows]
    return '<div class="scroll"><table><tr>' + "</tr>\n<tr>".join(lines) + "</tr></table></div>"


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return escape(str(value))
