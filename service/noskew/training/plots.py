"""The report's figures, each as an <img> that holds its own data."""

import base64
import io
import warnings
from collections.abc import Sequence
from html import escape
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_curve

from noskew.artifact.manifest import Manifest
from noskew.predictor.answers import Answers
from noskew.schema import Label
from noskew.training.evaluation import LearningCurve, Numbers, covered

_BLUE, _PALE_BLUE, _ORANGE, _GREY = "#2f6fed", "#c4d5fa", "#e8710a", "#8792a2"
_MOST_POINTS = 1500
_MOST_CLASSES = 20
_MOST_TICKS = 8

matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
)


def _grid(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _img_tag(figure: Figure, about: str) -> str:
    png = io.BytesIO()
    # Matplotlib warns of letters that its font lacks.
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(png, format="png", dpi=100, metadata={"Software": None})
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(about)}" src="data:image/png;base64,{data}">'


def _shortened(text: object, limit: int = 22) -> str:
    return str(text) if len(str(text)) <= limit else str(text)[: limit - 1] + "…"


def learning_curves(curves: Sequence[LearningCurve]) -> str:
    figure, axes = _grid(1, len(curves), min(9.5, 6.5 * len(curves)), 3.2)
    for axis, curve in zip(axes[0], curves, strict=True):
        steps, training, held_out = zip(*curve.points, strict=True)
        axis.plot(steps, training, color=_GREY, label="training")
        axis.plot(steps, held_out, color=_BLUE, label="held out")
        axis.set(title=curve.title, xlabel=curve.unit, ylabel="loss")
        axis.legend(frameon=False)
    return _img_tag(figure, "Learning curves")


def predicted_against_actual(target: str, truth: Numbers, answers: Answers) -> str:
    figure, ((left, right),) = _grid(1, 2, 9.5, 4)
    predicted = answers.outputs[:, 0]
    left.axline((truth.mean(),) * 2, slope=1, color=_GREY, linewidth=1)
    left.scatter(
        truth[:_MOST_POINTS], predicted[:_MOST_POINTS], s=12, alpha=0.6, color=_BLUE, linewidths=0
    )
    left.set(xlabel=f"actual {_shortened(target)}", ylabel="predicted")
    right.hist(predicted - truth, bins=30, color=_BLUE)
    right.set(xlabel="predicted minus actual", ylabel="rows")
    for axis in (left.xaxis, left.yaxis, right.xaxis):
        _set_ticks(axis, most=6)
    return _img_tag(figure, "Predicted against actual")


def coverage(truth: Numbers, answers: Answers, stated: float) -> str:
    figure, ((left, right),) = _grid(1, 2, 9.5, 3.6, width_ratios=(2, 1))
    intervals = np.asarray(answers.intervals)
    inside = covered(truth, intervals)
    order = answers.outputs[:, 0].argsort()
    sample = order[:: max(1, len(order) // 120)]
    positions = range(len(sample))
    left.vlines(positions, *intervals[sample].T, color=_PALE_BLUE)
    colours = np.where(inside[sample], _BLUE, _ORANGE)
    left.scatter(positions, truth[sample], s=10, color=colours, zorder=3)
    title = f"{inside.mean():.1%} inside (blue); the card states {stated:.0%}"
    left.set(title=title, xlabel="rows, by prediction")
    _set_ticks(left.yaxis, most=6)
    thirds = [inside[part].mean() if len(part) else 0 for part in np.array_split(order, 3)]
    bars = right.bar(["low", "middle", "high"], thirds, color=_BLUE)
    right.bar_label(bars, fmt="{:.0%}", label_type="center", color="w")
    right.axhline(stated, color=_GREY, linestyle="--")
    right.set(title="Coverage by prediction", ylim=(0, 1))
    return _img_tag(figure, "Interval coverage")


def confusion(truth: Numbers, answers: Answers) -> str:
    """Right answers are blue and wrong ones orange, and more rows are darker."""
    counts = confusion_matrix(truth, answers.best(), labels=range(answers.outputs.shape[1]))
    totals = counts.sum(axis=1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts, totals = counts[np.ix_(kept, kept)], totals[kept]
    names = [_shortened(answers.labels.text[index], 16) for index in kept]
    side = min(9, 3.2 + 0.35 * len(kept))
    figure, ((axis,),) = _grid(1, 1, side, side)
    shades = np.sqrt(counts / max(counts.max(), 1))
    is_right = np.eye(len(kept), dtype=np.bool_)[..., None]
    colours = np.where(is_right, to_rgb(_BLUE), to_rgb(_ORANGE))
    axis.imshow(1 - shades[..., None] * (1 - colours))
    is_roomy = len(kept) <= 6
    for (row, column), count in np.ndenumerate(counts):
        share = f"\n{count / totals[row]:.0%}" if is_roomy and totals[row] else ""
        if count or is_roomy:
            colour = "white" if shades[row, column] > 0.7 else "black"
            axis.text(column, row, f"{count}{share}", ha="center", va="center", color=colour)
    axis.set_xticks(range(len(kept)), names, rotation=45 if max(map(len, names)) > 5 else 0)
    axis.set_yticks(range(len(kept)), names)
    axis.set(xlabel="predicted", ylabel="actual")
    return _img_tag(figure, "Confusion matrix")


def thresholds(is_positive: Numbers, probabilities: Numbers, threshold: float) -> str:
    figure, ((axis,),) = _grid(1, 1, 6.5, 3.4)
    precision, recall, levels = precision_recall_curve(is_positive, probabilities)
    axis.plot(levels, precision[:-1], color=_BLUE, label="precision", drawstyle="steps-pre")
    axis.plot(levels, recall[:-1], color=_ORANGE, label="recall", drawstyle="steps-pre")
    axis.axvline(threshold, color=_GREY, linestyle="--", label=f"in use: {threshold:g}")
    axis.set(xlabel="threshold", xlim=(0, None), ylim=(0, 1.02))
    figure.legend(frameon=False, loc="outside right upper")
    return _img_tag(figure, "Precision and recall against the threshold")


def calibration(came_true: Numbers, probabilities: Numbers) -> str:
    """Each point is a group of rows with similar probabilities, with its 95% Wilson interval."""
    figure, ((axis,),) = _grid(1, 1, 4.5, 4)
    groups = np.array_split(probabilities.argsort(), np.clip(len(probabilities) // 30, 1, 10))
    stated = [probabilities[rows].mean() for rows in groups]
    found = [binomtest(int(came_true[rows].sum()), len(rows)) for rows in groups]
    low, high = np.transpose([each.proportion_ci(method="wilson") for each in found])
    axis.axline((stated[0],) * 2, slope=1, color=_GREY, linewidth=1)
    axis.vlines(stated, low, high, color=_PALE_BLUE, linewidth=2)
    axis.plot(stated, [each.statistic for each in found], "o", color=_BLUE, markersize=4)
    axis.set(xlabel="predicted probability", ylabel="share that came true")
    return _img_tag(figure, "Calibration")


def mistakes(pictures: np.ndarray, truth: Numbers, answers: Answers) -> str:
    best, confidences = answers.predictions(), answers.confidences()
    wrong = sorted(np.flatnonzero(best != truth), key=lambda row: -confidences[row])[:24]
    figure, axes = _grid(2, 12, 9.5, 2.2)
    for axis in axes.flat:
        axis.set_axis_off()
    for axis, row in zip(axes.flat, wrong, strict=False):
        axis.imshow(pictures[row].astype(np.uint8), cmap="gray_r")
        label = _shortened(answers.labels.text[truth[row]], 6)
        answer = _shortened(answers.labels.text[best[row]], 6)
        axis.set_title(f"{label} → {answer}")
    return _img_tag(figure, "Pictures that were misread")


def pair_plot(manifest: Manifest, frame: pd.DataFrame, features: Sequence[str]) -> str:
    """The features and the target, each against the others."""
    names = [*features, manifest.target]
    sample = frame.sample(min(len(frame), _MOST_POINTS), random_state=0)
    if manifest.classes:  # rare classes are drawn last, so that the others do not hide them
        class_sizes = sample[manifest.target].map(sample[manifest.target].value_counts())
        sample = sample.iloc[np.argsort(-class_sizes.to_numpy(), kind="stable")]
    levels = {each.name: each.categories for each in manifest.features if each.categories}
    values = {name: _as_numbers(sample[name], levels.get(name)) for name in names}
    colours: Any = _BLUE
    if manifest.classes:
        levels[manifest.target] = manifest.classes
        colours = matplotlib.colormaps["tab10"](sample[manifest.target] % 10)

    random = np.random.default_rng(0)
    jittered = {}  # so that the points of one category do not hide each other
    for name in names:
        jitter = random.uniform(-0.25, 0.25, len(sample))
        jittered[name] = values[name].astype(float) + (jitter if name in levels else 0)

    count = len(names)
    figure, axes = _grid(count, count, 1.9 * count, 1.8 * count, sharex="col")
    for (row, column), axis in np.ndenumerate(axes):
        x, y = names[column], names[row]
        if column > row:
            axis.set_axis_off()
            continue
        if row == column:
            bins = np.arange(len(levels[x]) + 1) - 0.5 if x in levels else 20
            axis.hist(values[x].dropna(), bins, color=_GREY, rwidth=0.9)
            axis.set_yticks([])
        else:
            axis.scatter(jittered[x], jittered[y], s=6, alpha=0.5, color=colours, linewidths=0)
            _set_ticks(axis.yaxis, levels.get(y))
        _set_ticks(axis.xaxis, levels.get(x))
        axis.tick_params(labelsize=7, labelleft=column == 0)
        axis.tick_params("x", labelrotation=90 if len(levels.get(x, ())) > 2 else 0)
        axis.set_xlabel(_shortened(x) if row == count - 1 else "")
        axis.set_ylabel(_shortened(y) if column == 0 else "")
    return _img_tag(figure, "Pair plot of the strongest features and the target")


def _as_numbers(column: pd.Series, levels: list[Label] | None) -> pd.Series:
    if levels is None:
        return column
    return column.map({level: position for position, level in enumerate(levels)})


def _set_ticks(axis: Any, levels: list[Label] | None = None, most: int = 4) -> None:
    """Few and short enough not to overprint."""
    if levels is None:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: _short_number(value))
    elif len(levels) <= _MOST_TICKS:
        axis.set_ticks(range(len(levels)), [_shortened(level, 10) for level in levels])
    else:
        axis.set_ticks([])


def _short_number(value: float) -> str:
    for suffix, size, least in (("B", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if abs(value) >= least:
            return f"{value / size:g}{suffix}"
    return f"{round(value, 12):g}"
