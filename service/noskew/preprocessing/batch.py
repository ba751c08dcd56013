"""What every decoder hands to the predictor."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, InvalidInput, TooLarge

Values = NDArray[np.float64]
Tensor = NDArray[np.float32]

GAP = np.nan
REFUSED = np.inf
UNSEEN = -1.0


@dataclass(slots=True)
class Batch:
    """Rows of raw values: numbers, pixels, and the positions of text categories.

    A null is GAP and an unknown text category is UNSEEN. What could not be read is REFUSED, and `errors`
    says why. `files` holds image files, by row, that still have to be decoded into `values`.
    """

    values: Values
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    files: dict[int, bytes | str] = field(default_factory=dict)

    @contextmanager
    def refusing(self, row: int) -> Iterator[None]:
        """Record invalid input as an error of that row."""
        try:
            yield
        except InvalidInput as error:
            self.errors += [Finding([row], each["field"], each["code"], each["message"]) for each in error.entries]
        except TooLarge as error:
            self.errors.append(Finding([row], None, "too_large", str(error)))


@dataclass(slots=True)
class Prepared:
    """A batch that is checked and scaled. Refused rows keep their place, with stand-in inputs."""

    inputs: Tensor
    observed: NDArray[np.floating]  # per row and feature, what the training histograms count
    errors: list[Finding]
    warnings: list[Finding]


def note(findings: list[Finding], rows: NDArray[np.intp], name: str | None, code: str, message: str) -> None:
    if len(rows):
        findings.append(Finding(rows.tolist(), name, code, message))
