"""What every decoder hands to the predictor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise, repeat, starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, InvalidInput, TooLarge, findings_among, findings_within

Values = NDArray[np.float64]
Tensor = NDArray[np.float32]
Mask = NDArray[np.bool_]
RecordId = str | int | None
Value = TypeVar("Value")

GAP = np.nan  # a missing value
UNSEEN = -1.0  # a text category that training never saw


@dataclass(slots=True)
class Batch:
    """Rows of raw values: numbers, pixels, and the positions of text categories.

    A table has one value for each field, and after those the parts that some fields carry.

    `refused` marks the cells that could not be read, and `errors` says why. Later stages ignore
    the values in those cells. `files` holds the image files, by row, that are not decoded yet.
    A `lenient` batch gets warnings in place of errors for missing values and categories that
    training never saw.

    `cells` and `ids` are no input. They are for the log, the reply, and other versions of the
    model: the raw cells of the fields that are not plain numbers, and each row's `_id`.
    """

    values: Values
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    files: dict[int, bytes | str] = field(default_factory=dict)
    refused: Mask | None = None
    lenient: bool = False
    cells: dict[int, Sequence[Any]] = field(default_factory=dict)
    ids: list[RecordId] | None = None

    def refuse(self, rows: Sequence[int], column: int | None = None) -> None:
        """Mark one column of these rows, or the whole rows, as not read."""
        if not rows:
            return
        if self.refused is None:
            self.refused = np.zeros(self.values.shape, np.bool_)
        self.refused[list(rows), slice(None) if column is None else column] = True

    def section(self, start: int, count: int) -> "Batch":
        """Up to `count` rows as a batch of their own. Image files must be decoded first."""
        if start == 0 and count >= len(self.values):
            return self
        rows = slice(start, start + count)
        return Batch(
            self.values[rows],
            findings_within(self.errors, start, count),
            findings_within(self.warnings, start, count),
            refused=None if self.refused is None else self.refused[rows],
            lenient=self.lenient,
            cells={at: cells[rows] for at, cells in self.cells.items()},
            ids=self.ids and self.ids[rows],
        )

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Of batches without refused rows, which have the cells of the same fields."""
        if len(batches) == 1:
            return batches[0]
        whole = cls(np.concatenate([each.values for each in batches]), lenient=batches[0].lenient)
        for at in batches[0].cells:
            whole.cells[at] = [cell for each in batches for cell in each.cells[at]]
        if any(each.ids for each in batches):
            whole.ids = [x for each in batches for x in each.ids or [None] * len(each.values)]
        start = 0
        for each in batches:
            for warning in each.warnings:
                whole.warnings.append(warning.moved(start))
            start += len(each.values)
        return whole

    def take(self, rows: list[int]) -> "Batch":
        """Some rows that are not refused, in ascending order."""
        if len(rows) == len(self.values):
            return self
        return Batch(
            self.values[rows],
            warnings=findings_among(self.warnings, rows),
            lenient=self.lenient,
            cells={at: [cells[row] for row in rows] for at, cells in self.cells.items()},
            ids=self.ids and [self.ids[row] for row in rows],
        )

    @contextmanager
    def refusing(self, row: int) -> Iterator[None]:
        """Record invalid input as an error of that row."""
        try:
            yield
        except InvalidInput as error:
            self.refuse([row])
            for entry in error.entries:
                self.errors.append(Finding([row], entry["field"], entry["code"], entry["message"]))
        except TooLarge as error:
            self.refuse([row])
            self.errors.append(Finding([row], None, "too_large", str(error)))


@dataclass(slots=True)
class Prepared:
    """A batch that is checked and scaled. Refused rows keep their place, with stand-in inputs.

    `observed` may be the batch's own values, and so is only to be read.
    """

    inputs: Tensor
    observed: NDArray[np.floating]  # per row and feature, what the training histograms count
    errors: list[Finding]
    warnings: list[Finding]


def spans(row_counts: Sequence[int]) -> list[slice]:
    """Where each request's rows are, in a batch of consecutive requests."""
    return list(starmap(slice, pairwise(accumulate(row_counts, initial=0))))


def for_each_row(values: Sequence[Value], row_counts: Sequence[int]) -> list[Value]:
    """Repeat each request's value for each of its rows."""
    return list(chain.from_iterable(map(repeat, values, row_counts)))


def note(
    findings: list[Finding], rows: NDArray[np.intp], name: str | None, code: str, message: str
) -> None:
    """Add a finding, if it holds for any row."""
    if len(rows):
        findings.append(Finding(rows.tolist(), name, code, message))
