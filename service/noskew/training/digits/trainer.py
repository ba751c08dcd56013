"""Trains a reader of handwritten digits."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from noskew.artifact import store
from noskew.artifact.manifest import Manifest
from noskew.preprocessing.digits.framing import SIDE
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.progress import progress
from noskew.schema import Feature, Image, PixelScaling
from noskew.training import evaluation, report, statistics
from noskew.training.candidate import Candidate, run_keras
from noskew.training.digits import augment, sketches
from noskew.training.evaluation import Curve
from noskew.training.job import Job

_BATCH = 128
_SKETCHES, _NON_DIGITS = 0.06, 0.04  # of the real pictures in an epoch
_POOL = 5  # epochs' worth of generated pictures
_BASELINE_ROWS = 10_000
_NOTE = "Each epoch adds 6% generated digits in mouse-drawn styles, and 4% generated non-digits with no favoured class."


@dataclass(frozen=True)
class Pictures:
    pixels: NDArray[np.uint8]  # [N, 28, 28], light on black
    labels: NDArray[np.int64]


def train_digits(
    job: Job,
    build: Callable[[], keras.Sequential],
    train: Pictures,
    validation: Pictures,
    test: Pictures,
    scaling: PixelScaling,
    epochs: int,
) -> int:
    """`build` makes a network whose last layer is a Dense of ten logits. Returns the published version."""
    store.check_name(job.name)
    keras.utils.set_random_seed(job.seed)
    tf.config.experimental.enable_op_determinism()
    network = build()
    image = Image(SIDE, SIDE, 1, list(network.input_shape[1:]), scaling, digits=True)
    rules = PixelRules(image)
    curve = _fit(network, rules, train, validation, epochs, job)
    model = _calibrated(
        network, run_keras(network, rules.scale(validation.pixels.astype(np.float32))), validation.labels
    )

    ink = train.pixels.mean(axis=(1, 2))
    manifest = Manifest(
        task="classification",
        target="digit",
        features=[Feature("pixels", "pixels", histogram=statistics.histogram(Feature("pixels", "pixels"), ink))],
        image=image,
        classes=list(range(10)),
        rows={"train": len(train.labels), "validation": len(validation.labels), "test": len(test.labels)},
        **job.provenance(_NOTE),
    )
    candidate = Candidate(job.name, manifest, model)
    answers = candidate.prove(test.pixels)
    few, fresh = (_halved(each) for each in (train.pixels[:_BASELINE_ROWS], test.pixels))
    others = evaluation.baselines(few, train.labels[:_BASELINE_ROWS], 10, fresh)
    errors = {"network": evaluation.error(test.labels, answers.outputs)}
    errors |= {
        f"{name} ({len(few):,} pictures at 14 x 14)": evaluation.error(test.labels, x) for name, x in others.items()
    }
    candidate.update(metrics=evaluation.metrics(test.labels, answers), comparison={"test error rate": errors})
    page = report.page(job.name, candidate.manifest, [curve], (test.labels, answers), pictures=test.pixels)
    return candidate.publish(job.models, page)


def _halved(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    halved: NDArray[np.float32] = pixels.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype=np.float32) / 255
    return halved.reshape(len(pixels), -1)


def _fit(
    network: keras.Model, rules: PixelRules, train: Pictures, validation: Pictures, epochs: int, job: Job
) -> Curve:
    random, count = np.random.default_rng(job.seed), len(train.labels)
    pool = min(_POOL, epochs)
    drawn, labels = sketches.digits(int(count * _SKETCHES * pool), random)
    junk = sketches.non_digits(int(count * _NON_DIGITS * pool), train.pixels.astype(np.float32), random)
    pixels = np.concatenate([train.pixels, drawn, junk], dtype=np.float32) / 255
    one_hot = np.eye(10, dtype=np.float32)
    truth = np.concatenate([one_hot[train.labels], one_hot[labels], np.full((len(junk), 10), 0.1, np.float32)])

    steps = (count + (len(pixels) - count) // pool) // _BATCH
    rate = keras.optimizers.schedules.CosineDecay(
        1e-4, max(1, epochs - 1) * steps, warmup_target=0.006, warmup_steps=steps
    )
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.03)
    network.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), loss, steps_per_execution=25, jit_compile=False)
    checked = rules.scale(validation.pixels.astype(np.float32)), one_hot[validation.labels]
    points = []
    with progress(f"training {job.name}", epochs) as advance:
        for epoch in range(epochs):
            generated = random.permutation(np.arange(count, len(pixels)))[: (len(pixels) - count) // pool]
            order = random.permutation(np.concatenate([np.arange(count), generated]))
            batches = order[: steps * _BATCH].reshape(steps, _BATCH)
            strength = tf.constant(0.85 * min(1, 0.45 + 2 * (1 - epoch / epochs)))  # eases off toward the end
            dice = random.standard_normal((steps, _BATCH, 48), np.float32)
            warped = np.stack([augment.distort(pixels[x], y, strength) for x, y in zip(batches, dice, strict=True)])
            inputs = rules.scale(warped * 255).reshape(steps, _BATCH, *network.input_shape[1:])
            feed = tf.data.Dataset.from_tensor_slices((inputs, truth[batches]))
            fitted = network.fit(feed, shuffle=False, verbose=0).history["loss"][0]
            points.append((epoch + 1, fitted, float(loss(checked[1], run_keras(network, checked[0])))))
            advance(1)
    return Curve("Cross-entropy (training pictures are distorted, and include non-digits)", "epoch", points)


def _calibrated(network: keras.Sequential, logits: NDArray[np.float32], labels: NDArray[np.int64]) -> keras.Model:
    """The network with a softmax, at the temperature that suits the validation pictures best."""

    def surprise(sharpness: float) -> float:
        return float(-log_softmax(logits * sharpness, axis=1)[np.arange(len(labels)), labels].mean())

    sharpness = float(minimize_scalar(surprise, bounds=(0.25, 4), method="bounded").x)
    last = network.layers[-1]
    last.set_weights([weights * sharpness for weights in last.get_weights()])
    return keras.Sequential([keras.Input(network.input_shape[1:]), *network.layers, keras.layers.Softmax()])
