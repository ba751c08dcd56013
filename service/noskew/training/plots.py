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
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from noskew.artifact.manifest import Manifest
from noskew.predictor.answers import Answers
from noskew.training.evaluation import COVERAGE, Curve, Numbers, covered
from noskew.training.relevance import unexplained

_BLUE, _ORANGE, _GREY = "#2f6fed", "#e8710a", "#8792a2"
_POINTS = 1500
_CLASSES = 20

matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
)


def _grid(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _image(figure: Figure, about: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=100, metadata={"Software": None})
    return f'<img alt="{escape(about)}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'


def _short(text: object, limit: int = 22) -> str:
    return str(text) if len(str(text)) <= limit else str(text)[: limit - 1] + "…"


def learning(curves: Sequence[Curve]) -> str:
    figure, axes = _grid(1, len(curves), min(9.5, 6.5 * len(curves)), 3.2)
    for axis, curve in zip(axes[0], curves, strict=True):
        steps, training, held_out = zip(*curve.points, strict=True)
        axis.plot(steps, training, color=_GREY, label="training")
        axis.plot(steps, held_out, color=_BLUE, label="held out")
        axis.set(title=curve.title, xlabel=curve.unit, ylabel="loss")
        axis.legend(frameon=False)
    return _image(figure, "Learning curves")


def scatter(target: str, truth: Numbers, answers: Answers) -> str:
    figure, ((left, right),) = _grid(1, 2, 9.5, 4)
    predicted = answers.outputs[:, 0]
    left.axline((truth.mean(),) * 2, slope=1, color=_GREY, linewidth=1)
    left.scatter(truth[:_POINTS], predicted[:_POINTS], s=12, alpha=0.6, color=_BLUE, linewidths=0)
    left.set(xlabel=f"actual {_short(target)}", ylabel="predicted")
    right.hist(predicted - truth, bins=30, color=_BLUE)
    right.set(xlabel="predicted minus actual", ylabel="rows")
    return _image(figure, "Predicted against actual")


def coverage(truth: Numbers, answers: Answers) -> str:
    figure, ((left, right),) = _grid(1, 2, 9.5, 3.6, width_ratios=(2, 1))
    intervals = np.asarray(answers.intervals)
    inside, order = covered(truth, intervals), answers.outputs[:, 0].argsort()
    shown = order[:: max(1, len(order) // 120)]
    left.vlines(range(len(shown)), *intervals[shown].T, color="#c4d5fa")
    left.scatter(range(len(shown)), truth[shown], s=10, color=np.where(inside[shown], _BLUE, _ORANGE), zorder=3)
    left.set(title=f"{inside.mean():.1%} inside (blue); the aim is {COVERAGE:.0%}", xlabel="rows, by prediction")
    thirds = [inside[part].mean() if len(part) else 0 for part in np.array_split(order, 3)]
    right.bar_label(
        right.bar(["low", "middle", "high"], thirds, color=_BLUE), fmt="{:.0%}", label_type="center", color="w"
    )
    right.axhline(COVERAGE, color=_GREY, linestyle="--")
    right.set(title="Coverage by prediction", ylim=(0, 1))
    return _image(figure, "Interval coverage")


def confusion(truth: Numbers, answers: Answers) -> str:
    counts = confusion_matrix(truth, answers.best(), labels=range(answers.outputs.shape[1]))
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES])
    counts, names = counts[np.ix_(kept, kept)], [_short(answers.labels.text[at], 16) for at in kept]
    side = min(9, 2.8 + 0.35 * len(kept))
    figure, ((axis,),) = _grid(1, 1, side, side)
    shades = np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(1))
    axis.imshow(shades, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shades[row, column] > 0.6 else "black"
        axis.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    axis.set_xticks(range(len(kept)), names, rotation=45 * (max(map(len, names)) > 4))
    axis.set_yticks(range(len(kept)), names)
    axis.set(xlabel="predicted", ylabel="actual")
    return _image(figure, "Confusion matrix")


def mistakes(pictures: np.ndarray, truth: Numbers, answers: Answers) -> str:
    best = answers.outputs.argmax(axis=1)
    wrong = sorted(np.flatnonzero(best != truth), key=lambda row: -answers.outputs[row].max())[:24]
    figure, axes = _grid(2, 12, 9.5, 2.2)
    for axis in axes.flat:
        axis.set_axis_off()
    for axis, row in zip(axes.flat, wrong, strict=False):
        axis.imshow(pictures[row].astype(np.uint8), cmap="gray_r")
        axis.set_title(" → ".join(_short(answers.labels.text[at], 6) for at in (truth[row], best[row])))
    return _image(figure, "Pictures that were misread")


def pairs(manifest: Manifest, frame: pd.DataFrame) -> str:
    """The target is last. Categories are spread a little, so that their points do not hide each other."""
    features = [each.name for each in manifest.features]
    strength = unexplained(frame[features], frame[manifest.target].to_numpy(), bool(manifest.classes))
    names = [*sorted(features, key=strength.__getitem__)[:4], manifest.target]
    sample, random = frame.sample(min(len(frame), _POINTS), random_state=0), np.random.default_rng(0)
    levels: dict[str, Any] = {each.name: each.categories for each in manifest.features if each.categories}
    values = {
        name: sample[name].map({x: at for at, x in enumerate(levels[name])}) if name in levels else sample[name]
        for name in names
    }
    levels |= {manifest.target: manifest.classes} if manifest.classes else {}
    spread = {
        name: x.astype(float) + random.uniform(-0.25, 0.25, len(x)) * (name in levels) for name, x in values.items()
    }
    colours = matplotlib.colormaps["tab10"](sample[manifest.target] % 10) if manifest.classes else _BLUE
    figure, axes = _grid(len(names), len(names), 1.9 * len(names), 1.8 * len(names), sharex="col")
    for (row, column), axis in np.ndenumerate(axes):
        x, y = names[column], names[row]
        if column > row:
            axis.set_axis_off()
            continue
        if row == column:
            axis.hist(
                values[x].dropna(), np.arange(len(levels[x]) + 1) - 0.5 if x in levels else 20, color=_GREY, rwidth=0.9
            )
            axis.set_yticks([])
        else:
            axis.scatter(spread[x], spread[y], s=6, alpha=0.5, color=colours, linewidths=0)
            if len(levels.get(y, range(9))) < 9:
                axis.set_yticks(range(len(levels[y])), [_short(each, 10) for each in levels[y]])
        if len(levels.get(x, range(9))) < 9:
            axis.set_xticks(range(len(levels[x])), [_short(each, 10) for each in levels[x]])
        axis.tick_params(labelsize=7, labelleft=column == 0)
        axis.tick_params("x", labelrotation=30)
        axis.set(xlabel=_short(x) * (row == len(names) - 1), ylabel=_short(y) * (column == 0))
    return _image(figure, "Pair plot of the strongest features and the target")
