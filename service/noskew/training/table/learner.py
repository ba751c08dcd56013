"""Fits a table's network: one of a given shape, or a blend that needs no tuning."""

import warnings
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import skew
from sklearn.linear_model import LogisticRegression, RidgeCV

from noskew.progress import Advance
from noskew.schema import Interval
from noskew.training import evaluation
from noskew.training.evaluation import Curve, Numbers
from noskew.training.table import assembly, committee, teacher
from noskew.training.table.assembly import Symbol
from noskew.training.table.committee import Array, Bins, Committee, Loss, Shape

FOLDS = 5
_TAUGHT_ROWS = 30  # per real row
_WATCHED = 4096  # rows on which the step to stop at is chosen
_NEGLIGIBLE = 0.08  # a part of a blend with a smaller share is not worth its time in serving


@dataclass(frozen=True)
class Network:
    """One plain network. Errors beyond `robustness` deviations of the target count linearly, not squared."""

    shape: Shape
    robustness: float
    taught: bool = False  # a third of what it sees is made-up rows, labelled by trees


@dataclass(frozen=True)
class Fitted:
    model: keras.Model
    served: keras.Model  # with the spread as a second output, where one helps
    held_out: Numbers  # each training row's answer from networks that did not see it
    interval: Interval | None
    curves: list[Curve]
    notes: list[str]


@dataclass(frozen=True)
class _Part:
    name: str
    output: Symbol
    held_out: Numbers


def _robust(softness: float) -> Loss:
    return lambda truth, output: tf.sqrt(tf.square(truth - output) + softness**2)[..., 0]


def _cross_entropy(truth: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(truth * tf.nn.log_softmax(output), axis=-1)


def _laplace(size: tf.Tensor, log_spread: tf.Tensor) -> tf.Tensor:
    return (size * tf.exp(-log_spread) + log_spread)[..., 0]


class Learner:
    """`inputs` are scaled and shuffled, with the first `numeric` of them numbers."""

    def __init__(
        self, inputs: Array, numeric: int, truth: Numbers, classes: int, folds: Numbers, seed: int, advance: Advance
    ) -> None:
        self.inputs, self.numeric, self.truth, self.classes = inputs, numeric, truth, classes
        self.folds, self.seed, self.advance = folds, seed, advance
        self.seen: NDArray[np.bool_] = folds != np.arange(FOLDS)[:, None]
        self.x = keras.Input((inputs.shape[1],), name="scaled")
        self.batch = int(2 ** np.clip(np.round(np.log2(len(truth)) * 0.6), 6, 9))
        self.curves: list[Curve] = []
        self.notes: list[str] = []

    def _train(
        self, inputs: Array, bins: Bins | None, goal: Numbers, shape: Shape, loss: Loss, share: float, seen: Numbers
    ) -> Committee:
        self.seed = (self.seed + 1) % 2**32
        watched = min(len(self.truth), _WATCHED)
        return committee.train(
            inputs,
            bins,
            goal.astype(np.float32),
            seen,
            watched,
            shape,
            loss,
            self.seed,
            lambda done: self.advance(done * share),
        )

    def _held_out(self, trained: Committee) -> Numbers:
        return trained.outputs[self.folds, np.arange(len(self.folds))].astype(np.float64)

    def single(self, network: Network) -> Fitted:
        """The folds choose the step to stop at, and measure the errors; what ships has seen every row."""
        middle, deviation = float(self.truth.mean()), float(self.truth.std())
        seen = np.vstack([self.seen, np.ones(len(self.folds), np.bool_)])
        goal = (self.truth[:, None] - middle) / deviation
        inputs, goal, seen = self._with_taught_rows(goal, seen) if network.taught else (self.inputs, goal, seen)
        trained = self._train(inputs, None, goal, network.shape, _robust(network.robustness), 0.7, seen)
        self.curves.append(Curve("Network", "step", trained.history))
        hidden, kernel, bias = assembly.ensemble(self.x, trained.members[-1:], network.shape.activation)
        output = assembly.dense(hidden, kernel * deviation, bias * deviation + middle)
        return self._finish(output, self._held_out(trained) * deviation + middle, self.x, self.inputs)

    def _with_taught_rows(self, goal: Numbers, seen: Numbers) -> tuple[Array, Numbers, Numbers]:
        """Each member gets rows of its own, from trees that saw only what it sees."""
        count = _TAUGHT_ROWS * len(goal)
        taught = [teacher.taught_rows(self.inputs[own], goal[own, 0], count, self.seed) for own in seen]
        copies = 2 * _TAUGHT_ROWS
        return (
            np.vstack([*[self.inputs] * copies, *(rows for rows, _ in taught)]),
            np.vstack([*[goal] * copies, *(labels[:, None] for _, labels in taught)]),
            np.hstack([*[seen] * copies, np.eye(len(seen), dtype=np.bool_).repeat(count, axis=1)]),
        )

    def blend(self) -> Fitted:
        """A linear model and two ensembles of networks, weighted by how they do on rows that they did not see."""
        calm = assembly.squashed(self.x, self.inputs, self.numeric)
        inputs = assembly.evaluate(self.x, calm, self.inputs)
        parts = [self._linear(), *(self._ensemble(name, calm, inputs, *how) for name, how in self._shapes().items())]
        weights = self._weights(parts)
        parts = [part for part, weight in zip(parts, weights, strict=True) if weight >= _NEGLIGIBLE * weights.sum()]
        weights = self._weights(parts)
        shares = ", ".join(
            f"{weight / weights.sum():.0%} {part.name}" for part, weight in zip(parts, weights, strict=True)
        )
        self.notes.append(f"the network is a blend: {shares}")
        width = self.classes or 1
        kernel = np.kron(weights[:, None], np.eye(width))
        outputs = assembly.joined([part.output for part in parts])
        output = assembly.dense(outputs, kernel, np.zeros(width), "softmax" if self.classes else None)
        held_out = np.hstack([part.held_out for part in parts]) @ kernel
        return self._finish(output, held_out, calm, inputs)

    def _shapes(self) -> dict[str, tuple[Shape, int]]:
        """Each ensemble's shape and bins per number. The work grows no faster than the rows do."""
        rows, width = self.inputs.shape
        steps = int(np.clip(120 * rows / self.batch, 600, max(3200, 16 * rows / self.batch)))
        steps = int(steps * min(1, max(0.5, (100 / (width + 2 * self.numeric)) ** 0.5)))
        noise = rows**-0.5  # penalties fall as the evidence grows
        sharp = Shape(
            (96, 96), steps, self.batch, 0.008, 0.15, 0.03, sparsity=0.2 * noise, flatness=0.02 * noise, embedding=2
        )
        smooth = replace(
            sharp, steps=steps // 2, rate=0.005, decay=0.4, dropout=0.15, sparsity=0.25 * noise, flatness=0.01 * noise
        )
        bins = int(np.clip(min(rows / 16, 1200 / max(1, self.numeric)), 4, 48))
        return {"finely binned networks": (sharp, bins), "coarsely binned networks": (smooth, min(bins, 8))}

    def _ensemble(self, name: str, calm: Symbol, inputs: Array, shape: Shape, count: int) -> _Part:
        bins = assembly.quantile_bins(inputs[:, : self.numeric], count) if self.numeric else None
        logarithmic = not self.classes and self.truth.min() > 0 and skew(self.truth) > 1
        loss: Loss
        if self.classes:
            goal, loss, middle, deviation = np.eye(self.classes)[self.truth], _cross_entropy, 0.0, 1.0
        else:
            goal = np.log(self.truth[:, None]) if logarithmic else self.truth[:, None]
            middle = float(np.median(goal))
            deviation = 1.25 * float(np.abs(goal - middle).mean())
            goal, loss = (goal - middle) / deviation, _robust(0.03 if count > 8 else 0.1)
        trained = self._train(inputs, bins, goal, shape, loss, 0.4, self.seen)
        self.curves.append(Curve(name.capitalize(), "step", trained.history))
        hidden, kernel, bias = assembly.ensemble(calm, trained.members, shape.activation, bins)
        output = assembly.dense(
            hidden, kernel * deviation, bias * deviation + middle, "exponential" if logarithmic else None
        )
        held_out = self._held_out(trained) * deviation + middle
        return _Part(
            name + " of the target's logarithm" * bool(logarithmic),
            output,
            np.exp(held_out) if logarithmic else held_out,
        )

    def _linear(self) -> _Part:
        width = self.classes or 1
        kernels, biases = np.zeros((FOLDS, self.inputs.shape[1], width)), np.zeros((FOLDS, width))
        held_out = np.zeros((len(self.truth), width))
        for fold, seen in enumerate(self.seen):
            inputs, truth = self.inputs[seen], self.truth[seen]
            with warnings.catch_warnings(action="ignore"):
                if not self.classes:
                    ridge = RidgeCV(np.logspace(-4, 4, 9)).fit(inputs.astype(np.float64), truth)
                    kernels[fold, :, 0], biases[fold] = ridge.coef_, ridge.intercept_
                elif len(present := np.unique(truth)) > 1:
                    logistic = LogisticRegression(max_iter=100).fit(inputs, truth)
                    biases[fold] = -10  # for a class that this fold never saw
                    biases[fold, present[0]] = 0  # of two classes, the first has no weights of its own
                    own = present[-len(logistic.coef_) :]
                    kernels[fold][:, own], biases[fold, own] = logistic.coef_.T, logistic.intercept_
            held_out[~seen] = self.inputs[~seen] @ kernels[fold] + biases[fold]
        return _Part("linear", assembly.dense(self.x, kernels.mean(axis=0), biases.mean(axis=0)), held_out)

    def _weights(self, parts: list[_Part]) -> Numbers:
        """A regression's weights sum to 1. A classifier's weigh logits, and so calibrate them too."""
        outputs, rows = np.stack([part.held_out for part in parts], axis=-1), np.arange(len(self.truth))

        def shares(free: Numbers) -> Numbers:
            weights: Numbers = free if self.classes else (free + 1e-9) / (free + 1e-9).sum()
            return weights

        def loss(free: Numbers) -> float:
            blended = outputs @ shares(free)
            if self.classes:
                return float((logsumexp(blended, axis=1) - blended[rows, self.truth]).mean())
            return float(np.log(evaluation.error(self.truth, blended) + 1e-30))

        start = np.full(len(parts), 1 / len(parts))
        found = minimize(loss, start, method="L-BFGS-B", bounds=[(1e-6, 1.5)] * len(parts), options={"eps": 1e-4}).x
        return shares(min([found, *np.eye(len(parts))], key=loss))

    def _finish(self, output: Symbol, held_out: Numbers, x: Symbol, inputs: Array) -> Fitted:
        model = served = keras.Model(self.x, output)
        interval = None
        if not self.classes:
            sizes = np.abs(held_out[:, 0] - self.truth)
            spread, expected = self._spread(output, held_out, sizes, x, inputs)
            served = model if spread is None else keras.Model(self.x, [output, spread])
            radius = evaluation.conformal_radius(sizes / expected)
            crosses_zero = self.truth.min() >= 0 and (held_out[:, 0] < radius * expected).any()
            interval = Interval(evaluation.COVERAGE, radius, 0.0 if crosses_zero else None)
        return Fitted(model, served, held_out, interval, self.curves, self.notes)

    def _spread(
        self, output: Symbol, held_out: Numbers, sizes: Numbers, x: Symbol, inputs: Array
    ) -> tuple[Symbol, Numbers]:
        """A small network that says how large a row's error is likely to be, if one does better than a constant."""
        usual = float(sizes.mean()) or 1e-30
        middle = float(np.median(held_out))
        scale = 0.5 / (float(np.abs(held_out - middle).mean()) or 1)
        level = (held_out - middle) * scale
        features = np.hstack([inputs, level / (1 + np.abs(level))], dtype=np.float32)
        goal = sizes[:, None] / usual + 0.02  # so that rows without any error do not pull it to zero
        steps = max(800, 4 * len(sizes) // self.batch)
        shape = Shape((3,), steps, 2 * self.batch, 0.01, 0.1, sparsity=0.1 * len(sizes) ** -0.5, activation="softsign")
        trained = self._train(features, None, goal, shape, _laplace, 0.2, self.seen)
        logs = self._held_out(trained)
        if float(np.mean(_laplace(goal, logs))) > 1 + np.log(goal.mean()) - 0.005:
            return None, np.ones(len(sizes))
        place = assembly.dense(output, [[scale]], [-middle * scale], "softsign")
        hidden, kernel, bias = assembly.ensemble(assembly.joined([x, place]), trained.members, shape.activation)
        return assembly.dense(hidden, kernel, bias + np.log(usual), "exponential"), np.exp(logs[:, 0]) * usual
