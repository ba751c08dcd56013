"""Why one record got its answer: Shapley values for a table, an occlusion map for a picture."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from noskew.errors import MAX_WARNINGS, InvalidInput, entries
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, Tensor, Values
from noskew.preprocessing.columns.rules import typical_value
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Image

EXACT_FIELDS = 13
_SAMPLED_ROWS = 8192
_PATCHES = 13  # along each side of a picture

Game = Callable[[NDArray[np.bool_]], Values]  # which fields come from the record -> the answer


def explain(predictor: Predictor, batch: Batch) -> bytes:
    """The JSON explanation of a batch of one row."""
    answers = predictor.predict(batch).checked()
    manifest, output = predictor.manifest, answers.best()[0]
    reply: dict[str, Any] = {"model": predictor.name, "version": predictor.version}
    if manifest.image and isinstance(predictor.rules, PixelRules):
        reply |= {"prediction": manifest.classes[output] if manifest.classes else answers.outputs[0, 0]}
        reply |= {"confidence": answers.outputs[0, output]} if manifest.classes else {}
        reply |= _picture(predictor, predictor.rules, manifest.image, batch.values, output)
    else:
        reply |= {"class": manifest.classes[output]} if manifest.classes else {}
        reply |= {"prediction": answers.outputs[0, output]} | _table(predictor, batch.values, output)
    reply["warnings"] = entries(answers.warnings, MAX_WARNINGS)
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def _table(predictor: Predictor, record: Values, output: int) -> dict[str, Any]:
    features = predictor.manifest.features
    typical = {each.name: typical_value(each) for each in features}
    reference = predictor.reader.records([typical]).values
    differing = np.flatnonzero(record[0] != reference[0])  # the others contribute nothing

    def game(chosen: NDArray[np.bool_]) -> Values:
        rows = reference.repeat(len(chosen), axis=0)
        rows[:, differing] = np.where(chosen, record[:, differing], reference[:, differing])
        return predictor.network(predictor.rules.prepare(Batch(rows)).inputs)[0][:, output].astype(np.float64)

    exact = len(differing) <= EXACT_FIELDS
    amounts = np.zeros(len(features))
    amounts[differing] = (_exact if exact else _sampled)(game, len(differing))
    if not np.isfinite(amounts).all():
        raise InvalidInput("the values are too far outside the training range to explain", "overflow")
    return {
        "baseline": game(np.zeros((1, len(differing)), np.bool_))[0],
        "contributions": dict(zip(typical, amounts.tolist(), strict=True)),
        "reference": typical,
        "method": "exact" if exact else "sampled",
    }


@cache
def _coalitions(count: int) -> tuple[NDArray[np.bool_], Values]:
    """Every subset of the fields, and what its answer weighs in each field's Shapley value."""
    chosen = (np.arange(1 << count)[:, None] >> np.arange(count) & 1).astype(np.bool_)
    weight = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0])
    sizes = chosen.sum(axis=1, keepdims=True)
    return chosen, np.where(chosen, weight[sizes - 1], -weight[sizes])


def _exact(game: Game, count: int) -> Values:
    chosen, weights = _coalitions(count)
    return game(chosen) @ weights


def _sampled(game: Game, count: int) -> Values:
    """Add the fields one by one, in seeded random orders and their reverses. Each order sums exactly."""
    random = np.random.default_rng(0)
    ranks = np.array([random.permutation(count) for _ in range(max(1, _SAMPLED_ROWS // (2 * count + 2)))])
    ranks = np.concatenate([ranks, count - 1 - ranks])
    chosen = ranks[:, None, :] < np.arange(count + 1)[:, None]
    steps = np.diff(game(chosen.reshape(-1, count)).reshape(len(ranks), count + 1))
    amounts: Values = np.take_along_axis(steps, ranks, axis=1).mean(axis=0)
    return amounts


def _picture(predictor: Predictor, rules: PixelRules, image: Image, values: Values, output: int) -> dict[str, Any]:
    """Black out one patch at a time, and see how far the answer (for a class, its log-odds) falls."""
    pixels = rules.clean(Batch(values))[0].reshape(image.height, image.width, image.channels)
    rows, columns = (
        np.abs((np.arange(side) + 0.5) / side * (_PATCHES + 1) - np.arange(1, _PATCHES + 1)[:, None]) < 1
        for side in (image.height, image.width)
    )

    def score(pictures: Tensor) -> Values:
        found = predictor.network(rules.scale(pictures))[0].astype(np.float64)
        if not predictor.manifest.classes:
            return found[:, 0]
        odds: Values = np.log((found[:, output] + 1e-30) / (np.delete(found, output, axis=1).sum(axis=1) + 1e-30))
        return odds

    hidden = np.array([score(pixels * ~(row[:, None] & columns[:, None, :])[..., None]) for row in rows])
    falls = score(pixels[None].copy()) - hidden
    saliency = (rows / rows.sum(axis=0).clip(1)).T @ falls @ (columns / columns.sum(axis=0).clip(1))
    return {
        "pixels": np.rint(pixels[..., 0] if image.channels == 1 else pixels).astype(np.uint8),
        "saliency": (saliency / max(np.abs(saliency).max(), 1e-9)).round(3),
    }
