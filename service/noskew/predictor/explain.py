"""Why one record got its answer: Shapley values for a table, an occlusion map for a picture."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import cache
from typing import Any

import numpy as np
import orjson

from noskew.errors import MAX_WARNINGS, InvalidInput, entries
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, Mask, Tensor, Values
from noskew.preprocessing.columns.records import row_layout
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Image

EXACT_FIELDS = 13
_SAMPLED_ROWS = 8192
_PATCHES = 13  # along each side of a picture
_VALUES_AT_ONCE = 1 << 17
_BYTES_PER_VALUE = 64  # for the raw values, the scaled ones, and the copies between them

# Given which fields come from the record, and not from the typical one, the answer of each row.
ValueFunction = Callable[[Mask], Values]


def _widest_row(predictor: Predictor) -> int:
    return max(predictor.reader.row_width, len(predictor.manifest.inputs))


def memory_needed(predictor: Predictor) -> int:
    """The most bytes that an explanation holds at a time."""
    masks_of_one_order = 0 if predictor.manifest.image else predictor.manifest.width**2
    return _BYTES_PER_VALUE * max(_VALUES_AT_ONCE, _widest_row(predictor)) + masks_of_one_order


def explain(
    predictor: Predictor,
    record: Batch,
    rows_per_call: int = _SAMPLED_ROWS,
    cancelled: threading.Event | None = None,
) -> bytes:
    """The JSON explanation of a batch of one row."""
    answers = predictor.predict(record).checked()
    manifest = predictor.manifest
    output = answers.best()[0] if manifest.classes else 0
    explainer = _Explainer(predictor, output, rows_per_call, cancelled or threading.Event())
    reply: dict[str, Any] = {"model": predictor.name, "version": predictor.version}
    if manifest.image and isinstance(predictor.rules, PixelRules):
        if manifest.classes:
            reply["prediction"] = manifest.classes[output]
            reply["confidence"] = answers.outputs[0, output]
        else:
            reply["prediction"] = answers.outputs[0, 0]
        reply |= explainer.occlusion(record, predictor.rules, manifest.image)
    else:
        if manifest.classes:
            reply["class"] = manifest.classes[output]
        reply["prediction"] = answers.outputs[0, output]
        reply |= explainer.shapley_values(record)
    reply["warnings"] = entries(answers.warnings, MAX_WARNINGS)
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


class _Explainer:
    """Explains one output of the network, in calls of a bounded size."""

    def __init__(
        self, predictor: Predictor, output: int, rows_per_call: int, cancelled: threading.Event
    ) -> None:
        self._predictor, self._output, self._cancelled = predictor, output, cancelled
        self._rows_per_call = max(1, min(rows_per_call, _VALUES_AT_ONCE // _widest_row(predictor)))

    def _slices(self, row_count: int) -> Iterator[slice]:
        for start in range(0, row_count, self._rows_per_call):
            if self._cancelled.is_set():
                raise CancelledError
            yield slice(start, start + self._rows_per_call)

    def shapley_values(self, record: Batch) -> dict[str, Any]:
        predictor = self._predictor
        types = predictor.reader.types
        typical = {field.name: field.typical for field in types}
        reference = predictor.reader.records([typical]).values
        field_of = row_layout(types)
        places = np.flatnonzero(record.values[0] != reference[0])  # the others contribute nothing
        differing, owners = np.unique(field_of[places], return_inverse=True)

        def answer(from_record: Mask) -> Values:
            found = np.empty(len(from_record))
            for rows in self._slices(len(from_record)):
                mixed = reference.repeat(len(from_record[rows]), axis=0)
                mixed[:, places] = np.where(
                    from_record[rows][:, owners], record.values[:, places], reference[:, places]
                )
                inputs = predictor.rules.prepare(Batch(mixed, lenient=record.lenient)).inputs
                found[rows] = predictor.network(inputs)[0][:, self._output]
            return found

        is_exact = len(differing) <= EXACT_FIELDS
        amounts = np.zeros(len(typical))
        amounts[differing] = (_exact if is_exact else _sampled)(answer, len(differing))
        if not np.isfinite(amounts).all():
            message = "the values are too far outside the training range to explain"
            raise InvalidInput(message, "overflow")
        return {
            "baseline": answer(np.zeros((1, len(differing)), np.bool_))[0],
            "contributions": dict(zip(typical, amounts.tolist(), strict=True)),
            "reference": typical,
            "method": "exact" if is_exact else "sampled",
        }

    def occlusion(self, record: Batch, rules: PixelRules, image: Image) -> dict[str, Any]:
        """Black out one patch at a time, and see how far the answer falls."""
        pixels = rules.clean(record)[0].reshape(image.height, image.width, image.channels)
        patch_rows, patch_columns = _patches(image.height), _patches(image.width)
        row_of, column_of = np.divmod(np.arange(_PATCHES**2), _PATCHES)
        scores = np.empty(_PATCHES**2)
        for patches in self._slices(len(scores)):
            hidden = patch_rows[row_of[patches], :, None] & patch_columns[column_of[patches], None]
            scores[patches] = self._picture_scores(rules.scale(pixels * ~hidden[..., None]))
        whole = self._picture_scores(rules.scale(pixels[None].copy()))
        falls = whole - scores.reshape(_PATCHES, _PATCHES)
        # Each pixel gets the mean fall of the patches that cover it.
        row_weights = patch_rows / patch_rows.sum(axis=0).clip(1)
        column_weights = patch_columns / patch_columns.sum(axis=0).clip(1)
        saliency = row_weights.T @ falls @ column_weights
        return {
            "pixels": np.rint(pixels[..., 0] if image.channels == 1 else pixels).astype(np.uint8),
            "saliency": (saliency / max(np.abs(saliency).max(), 1e-9)).round(3),
        }

    def _picture_scores(self, inputs: Tensor) -> Values:
        """The answers of a regression, or the log-odds of the class."""
        outputs = self._predictor.network(inputs)[0].astype(np.float64)
        if not self._predictor.manifest.classes:
            return outputs[:, 0]
        other_classes = np.delete(outputs, self._output, axis=1).sum(axis=1)
        log_odds: Values = np.log((outputs[:, self._output] + 1e-30) / (other_classes + 1e-30))
        return log_odds


def _patches(side: int) -> Mask:
    """Which pixels along one side each patch covers. Neighbouring patches overlap by half."""
    positions = (np.arange(side) + 0.5) / side * (_PATCHES + 1)
    centres = np.arange(1, _PATCHES + 1)[:, None]
    covered: Mask = np.abs(positions - centres) < 1
    return covered


@cache
def _coalitions(count: int) -> tuple[Mask, Values]:
    """Every subset of the fields, and what its answer weighs in each field's Shapley value."""
    members = (np.arange(1 << count)[:, None] >> np.arange(count) & 1).astype(np.bool_)
    weight = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0])
    sizes = members.sum(axis=1, keepdims=True)
    return members, np.where(members, weight[sizes - 1], -weight[sizes])


def _exact(answer: ValueFunction, count: int) -> Values:
    members, weights = _coalitions(count)
    return answer(members) @ weights


def _sampled(answer: ValueFunction, count: int) -> Values:
    """Add the fields one by one, in seeded random orders and their reverses. Each sums exactly."""
    random = np.random.default_rng(0)
    order_count = max(1, _SAMPLED_ROWS // (2 * count + 2))
    ranks = np.array([random.permutation(count) for _ in range(order_count)])
    ranks = np.concatenate([ranks, count - 1 - ranks])
    orders_at_once = max(1, _VALUES_AT_ONCE // count**2)
    total = np.zeros(count)
    for start in range(0, len(ranks), orders_at_once):
        orders = ranks[start : start + orders_at_once]
        added_so_far = orders[:, None, :] < np.arange(count + 1)[:, None]
        steps = np.diff(answer(added_so_far.reshape(-1, count)).reshape(len(orders), count + 1))
        total += np.take_along_axis(steps, orders, axis=1).sum(axis=0)
    return total / len(ranks)
