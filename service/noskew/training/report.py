"""report.html: one self-contained page about a model."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from noskew.artifact.manifest import Manifest
from noskew.predictor.answers import Answers
from noskew.training import plots
from noskew.training.evaluation import Curve, Numbers

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2.2rem; border-bottom: 1px solid #dde2ea } p, li { color: #46505f }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #edf0f4 } th:first-child,
td:first-child { text-align: left; padding-left: 0 } img { max-width: 100% }
.tiles { display: flex; flex-wrap: wrap; gap: .8rem } .tiles div { background: #f1f4f9; border-radius: .6rem;
  padding: .7rem 1.1rem } .tiles b { display: block; font-size: 1.5rem }
"""
_METRICS = {"mae": "MAE", "mse": "MSE", "r2": "R²"}


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return escape("" if value is None else f"{value:,}" if isinstance(value, int) else str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<th>{_text(cell)}</th>" for cell in header)]
    lines += ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows]
    return '<div class="scroll"><table><tr>' + "</tr>\n<tr>".join(lines) + "</tr></table></div>"


def _section(title: str, about: str, body: str) -> str:
    return f"<h2>{escape(title)}</h2>\n<p>{escape(about)}</p>\n{body}"


def _columns(manifest: Manifest, frame: pd.DataFrame) -> str:
    levels = {each.name: len(each.categories) + len(each.rare) for each in manifest.features if each.categories}
    rows = []
    for name, column in frame.items():
        is_class = name == manifest.target and bool(manifest.classes)
        count = len(manifest.classes) if is_class else levels.get(str(name))
        numbers = (
            [None] * 4 if count else [float(x) for x in (column.mean(), column.std(ddof=0), column.min(), column.max())]
        )
        kind = (f"{count} classes" if is_class else f"{count} categories") if count else "number"
        title = f"{name} (target)" if name == manifest.target else name
        rows.append([title, kind, int(column.count()), int(column.isna().sum()), *numbers])
    return _table(["Column", "Type", "Valid", "Missing", "Mean", "Std", "Min", "Max"], rows)


def page(
    name: str,
    manifest: Manifest,
    curves: Sequence[Curve] = (),
    scored: tuple[Numbers, Answers] | None = None,
    frame: pd.DataFrame | None = None,
    pictures: np.ndarray | None = None,
) -> str:
    """`frame` has the features and the target; `scored` is the held-out truth and its answers."""
    counts = ", ".join(f"{count:,} {part}" for part, count in manifest.rows.items())
    parts = [
        f"<h1>{escape(name)}</h1>",
        f"<p>{escape(manifest.description)}</p>",
        f"<p>{manifest.task.capitalize()} of <b>{escape(manifest.target)}</b>.{f' Rows: {counts}.' * bool(counts)}</p>",
    ]
    if scored:
        tiles = "".join(
            f"<div>{_METRICS.get(metric, metric.replace('_', ' '))}<b>{_text(value)}</b></div>"
            for metric, value in manifest.metrics.items()
        )
        parts.append(
            _section("Scores", "On held-out rows, through the serving path.", f'<div class="tiles">{tiles}</div>')
        )
    else:
        fields = _table(["Field", "Type"], [[each.name, each.type] for each in manifest.features])
        parts.append(
            _section("Fields", "No labelled rows were given, so there are no scores, ranges or intervals.", fields)
        )
    if comparison := manifest.comparison:
        rows = [[model, *(each[model] for each in comparison.values())] for model in next(iter(comparison.values()))]
        about = "Lower is better. The baselines are scikit-learn's, at their default settings."
        parts.append(_section("Beside the baselines", about, _table(["Model", *comparison], rows)))
    if scored:
        parts += _quality(manifest, *scored, pictures)
    if curves:
        parts.append(
            _section(
                "Learning curves",
                "Loss on training and on held-out rows." + " The best held-out step is kept." * (frame is not None),
                plots.learning(curves),
            )
        )
    if frame is not None:
        parts.append(_section("Columns", f"Of the {next(iter(manifest.rows))} rows.", _columns(manifest, frame)))
        about = "The features that say most about the target, one at a time."
        parts.append(_section("Strongest features", about, plots.pairs(manifest, frame)))
    if notes := [*manifest.notes, *filter(None, [manifest.credit])]:
        parts.append("<h2>Notes</h2><ul>" + "".join(f"<li>{escape(note)}</li>" for note in notes) + "</ul>")
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(name)}</title>'
    return f'<!doctype html>\n<html lang="en">{head}<style>{_STYLE}</style>\n' + "\n".join(parts) + "\n</html>\n"


def _quality(manifest: Manifest, truth: Numbers, answers: Answers, pictures: np.ndarray | None) -> list[str]:
    if not manifest.classes:
        parts = [_section("Predicted against actual", "Held-out rows.", plots.scatter(manifest.target, truth, answers))]
        if answers.intervals is not None:
            about = "The 90% intervals of held-out rows, and how often they held the truth."
            parts.append(_section("Interval coverage", about, plots.coverage(truth, answers)))
        return parts
    parts = [_section("Confusion matrix", "Held-out rows.", plots.confusion(truth, answers))]
    if pictures is not None and (answers.outputs.argmax(axis=1) != truth).any():
        about = "Label, then answer. The most confident mistakes come first."
        parts.append(_section("Mistakes", about, plots.mistakes(pictures, truth, answers)))
    return parts
