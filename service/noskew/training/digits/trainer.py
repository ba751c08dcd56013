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
from noskew.preprocessing.digits.layout import SIDE
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.progress import progress
from noskew.schema import Feature, Image, PixelScaling
from noskew.training import evaluation, report, statistics
from noskew.training.baselines import Baselines
from noskew.training.digits import augment, sketches
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.job import Job
from noskew.training.keras_draft import keras_draft
from noskew.training.keras_utils import run_keras
from noskew.training.objective import Objective

_BATCH_SIZE = 128
_SKETCH_SHARE = 0.06  # generated digits in an epoch, per real picture
_NON_DIGIT_SHARE = 0.04
_POOL_EPOCHS = 5  # generated pictures are drawn once, enough for this many epochs
_BASELINE_ROWS = 10_000
_NOTE = (
    "Each epoch adds 6% generated digits in mouse-drawn styles, "
    "and 4% generated non-digits with no favoured class."
)
_ONE_HOT = np.eye(10, dtype=np.float32)


@dataclass(frozen=True)
class Pictures:
    """Digits as MNIST has them, with their labels."""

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
    """Fit a network, and return the published version.

    `build` makes the network, whose last layer must be a Dense of ten logits.
    """
    store.check_name(job.name)
    keras.utils.set_random_seed(job.seed)
    tf.config.experimental.enable_op_determinism()
    network = build()
    image = Image(SIDE, SIDE, 1, list(network.input_shape[1:]), scaling, digits=True)
    rules = PixelRules(image)
    curve = _fit(network, rules, train, validation, epochs, job)
    logits = run_keras(network, rules.scale(validation.pixels.astype(np.float32)))
    model = _with_calibrated_softmax(network, logits, validation.labels)

    mean_brightness = train.pixels.mean(axis=(1, 2))
    histogram = statistics.histogram(Feature("pixels", "pixels"), mean_brightness)
    manifest = Manifest(
        task="classification",
        target="digit",
        features=[Feature("pixels", "pixels", histogram=histogram)],
        image=image,
        classes=list(range(10)),
        rows={
            "train": len(train.labels),
            "validation": len(validation.labels),
            "test": len(test.labels),
        },
        **job.provenance(_NOTE),
    )
    draft = keras_draft(job, manifest, model)
    answers = draft.check_parity(test.pixels)
    draft.record_predictions(answers)
    errors = {"network": evaluation.error(test.labels, answers.outputs)}
    errors |= _baseline_errors(train, test)
    draft.update_manifest(
        metrics=evaluation.metrics(test.labels, answers), comparison={"test error rate": errors}
    )
    page = report.page(
        job.name, draft.manifest, [curve], (test.labels, answers), pictures=test.pixels
    )
    return draft.publish(page)


def _baseline_errors(train: Pictures, test: Pictures) -> dict[str, float]:
    """To keep them quick, the baselines get fewer and smaller pictures, and their names say so."""
    inputs = _at_half_size(train.pixels[:_BASELINE_ROWS])
    labels = train.labels[:_BASELINE_ROWS]
    baselines = Baselines(Objective("log loss"), class_count=10)
    outputs = baselines.outputs(inputs, labels, None, _at_half_size(test.pixels))
    return {
        f"{name} ({len(inputs):,} pictures at 14 x 14)": evaluation.error(test.labels, output)
        for name, output in outputs.items()
    }


def _at_half_size(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    blocks = pixels.reshape(-1, 14, 2, 14, 2)
    halved: NDArray[np.float32] = blocks.mean(axis=(2, 4), dtype=np.float32) / 255
    return halved.reshape(len(pixels), -1)


def _with_generated_pictures(
    train: Pictures, epochs: int, random: np.random.Generator
) -> tuple[Numbers, Numbers]:
    """Pixels from 0 to 1, and target probabilities. The real pictures come first."""
    real_count = len(train.labels)
    drawn, drawn_labels = sketches.digits(int(real_count * _SKETCH_SHARE * epochs), random)
    non_digits = sketches.non_digits(
        int(real_count * _NON_DIGIT_SHARE * epochs), train.pixels.astype(np.float32), random
    )
    uniform = np.full((len(non_digits), 10), 0.1, np.float32)
    pixels = np.concatenate([train.pixels, drawn, non_digits], dtype=np.float32) / 255
    return pixels, np.concatenate([_ONE_HOT[train.labels], _ONE_HOT[drawn_labels], uniform])


def _fit(
    network: keras.Model,
    rules: PixelRules,
    train: Pictures,
    validation: Pictures,
    epochs: int,
    job: Job,
) -> LearningCurve:
    random = np.random.default_rng(job.seed)
    pool_epochs = min(_POOL_EPOCHS, epochs)
    pixels, targets = _with_generated_pictures(train, pool_epochs, random)
    real, generated = np.split(np.arange(len(pixels)), [len(train.labels)])
    generated_per_epoch = len(generated) // pool_epochs
    steps = (len(real) + generated_per_epoch) // _BATCH_SIZE

    schedule = keras.optimizers.schedules.CosineDecay(
        1e-4, max(1, epochs - 1) * steps, warmup_target=0.006, warmup_steps=steps
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.05)
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.03)
    network.compile(optimizer, loss, steps_per_execution=25, jit_compile=False)
    validation_inputs = rules.scale(validation.pixels.astype(np.float32))
    history = []
    with progress(f"training {job.name}", epochs) as advance:
        for epoch in range(epochs):
            chosen = random.permutation(generated)[:generated_per_epoch]
            order = random.permutation(np.concatenate([real, chosen]))
            batches = order[: steps * _BATCH_SIZE].reshape(steps, _BATCH_SIZE)
            distorted = _distorted(pixels, batches, epoch / epochs, random)
            inputs = rules.scale(distorted * 255).reshape(*batches.shape, *network.input_shape[1:])
            feed = tf.data.Dataset.from_tensor_slices((inputs, targets[batches]))
            training_loss = network.fit(feed, shuffle=False, verbose=0).history["loss"][0]
            logits = run_keras(network, validation_inputs)
            validation_loss = float(loss(_ONE_HOT[validation.labels], logits))
            history.append((epoch + 1, training_loss, validation_loss))
            advance(1)
    title = "Cross-entropy (training pictures are distorted, and include non-digits)"
    return LearningCurve(title, "epoch", history)


def _distorted(
    pixels: Numbers, batches: Numbers, share_done: float, random: np.random.Generator
) -> Numbers:
    """[batches, batch size, 28, 28]. The distortion weakens toward the end of training."""
    strength = tf.constant(0.85 * min(1, 0.45 + 2 * (1 - share_done)))
    noise = random.standard_normal((*batches.shape, augment.NOISE_WIDTH), np.float32)
    return np.stack(
        [augment.distort(pixels[rows], noise[step], strength) for step, rows in enumerate(batches)]
    )


def _with_calibrated_softmax(
    network: keras.Sequential, logits: NDArray[np.float32], labels: NDArray[np.int64]
) -> keras.Model:
    """Temperature scaling: scale the last layer so that these pictures get the least log loss."""

    def log_loss(inverse_temperature: float) -> float:
        log_probabilities = log_softmax(logits * inverse_temperature, axis=1)
        return float(-log_probabilities[np.arange(len(labels)), labels].mean())

    inverse_temperature = float(minimize_scalar(log_loss, bounds=(0.25, 4), method="bounded").x)
    last_layer = network.layers[-1]
    last_layer.set_weights([weights * inverse_temperature for weights in last_layer.get_weights()])
    layers = [keras.Input(network.input_shape[1:]), *network.layers, keras.layers.Softmax()]
    return keras.Sequential(layers)
