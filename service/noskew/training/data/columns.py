"""One column of a user's table, read as numbers or as categories."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.errors import listing, shown
from noskew.preprocessing.columns.base import LARGEST
from noskew.tables import notation
from noskew.tables.number_format import AMBIGUOUS, NOT_A_NUMBER
from noskew.tables.table import Cell
from noskew.training.data.levels import RARE, level_text, missing_texts, usual_spellings
from noskew.training.data.sources import Source, SourceColumn

_PADDED = re.compile(r"\s*0\d+\s*")
_NAMES_A_CODE = re.compile(r"zip|post|plz|code|fips|(?:^|[\s_.-])(?:id|no|nr|cp|cep)\b", re.I)
_STRAYS_LISTED = 3


class Column:
    """Over some of the rows. A stray is a cell that is neither a number nor a missing value."""

    def __init__(self, source: Source, place: int, rows: NDArray[np.intp]) -> None:
        self._source = column = source.columns[place]
        self._table, self._rows = source, rows
        self.name = column.name
        self.units, self.number_format = list(column.units), column.number_format
        self.number_note = column.number_format.note
        self._unit, self._positions = source.unit, source.positions[rows]
        self._cells, self._codes = column.cells, column.codes[rows]
        # These arrays have one entry for each distinct cell.
        self._counts = np.bincount(self._codes, minlength=len(self._cells))
        is_present = self._counts > 0
        is_refused = np.array([cell in column.refusals for cell in self._cells], np.bool_)
        self._is_stray = is_present & (is_refused | (np.abs(column.numbers) > LARGEST))
        self._values = np.where(self._is_stray, np.nan, column.numbers)
        self._is_number = is_present & ~np.isnan(self._values)
        self._is_empty = is_present & ~self._is_number & ~self._is_stray
        self.filled = int(self._counts[self._is_stray | self._is_number].sum())

    def reread(self, reread: Callable[[SourceColumn], SourceColumn]) -> "Column":
        """The same rows, with their cells read as numbers in another way."""
        source = replace(self._table, columns=[replace(reread(self._source), name=self.name)])
        return Column(source, 0, self._rows)

    @cached_property
    def cell_counts(self) -> dict[Cell, int]:
        """The rows of each distinct cell that is no missing value."""
        filled = np.flatnonzero(self._is_stray | self._is_number).tolist()
        return {self._cells[at]: int(self._counts[at]) for at in filled}

    def mapped(self, value_of: Callable[[Cell], object], dtype: type) -> pd.Series:
        """Each row's value. The function is called once for each distinct cell."""
        present = zip(self._cells, self._counts.tolist(), strict=True)
        values = [value_of(cell) if count else np.nan for cell, count in present]
        return pd.Series(np.array(values, dtype)[self._codes], name=self.name, dtype=dtype)

    def has_unit(self, place: int) -> NDArray[np.float64]:
        """1 for each row in the unit at this place, and 0 for the others."""
        assert self._source.unit_places is not None
        is_in_unit: NDArray[np.bool_] = self._source.unit_places[self._codes] == place
        return is_in_unit.astype(np.float64)

    def where(self, cell: Cell) -> str:
        """The cell, and the first line that has it."""
        return self._cell_at(int((self._codes == self._cells.index(cell)).argmax()))

    def _cells_where(self, mask: NDArray[np.bool_]) -> list[str]:
        return [str(self._cells[at]).strip() for at in np.flatnonzero(mask)]

    def _reason(self, at: int | np.integer) -> str:
        return self._source.refusals.get(self._cells[at], "is too large")

    @cached_property
    def _is_word(self) -> NDArray[np.bool_]:
        """The strays that are no number in any notation."""
        is_word = self._is_stray.copy()
        is_word[is_word] = [self._reason(at) == NOT_A_NUMBER for at in np.flatnonzero(is_word)]
        return is_word

    @cached_property
    def words(self) -> list[str]:
        return self._cells_where(self._is_word)

    @property
    def word_rows(self) -> int:
        return int(self._counts[self._is_word].sum())

    @property
    def placeholders(self) -> list[str]:
        """Cells such as `-` and `#DIV/0!`, which among numbers are missing values."""
        return list(filter(notation.is_placeholder, self._cells_where(self._is_empty)))

    @property
    def has_strays(self) -> bool:
        return bool(self._is_stray.any())

    @property
    def stray_cells(self) -> list[str]:
        return self._cells_where(self._is_stray)

    @property
    def words_of_all_rows(self) -> list[str]:
        """Also of the rows that are not learned from, which may be scored later."""
        refusals = self._source.refusals.items()
        return [str(cell).strip() for cell, reason in refusals if reason == NOT_A_NUMBER]

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether some cell, such as 1,234, needs --decimal."""
        return any(self._reason(at).startswith(AMBIGUOUS) for at in np.flatnonzero(self._is_stray))

    @cached_property
    def _padded_width(self) -> int:
        """The length of the longest cell with a leading zero, such as 007."""
        texts = (cell for cell in self._cells if isinstance(cell, str) and cell[:1] in "0 ")
        return max((len(text.strip()) for text in texts if _PADDED.fullmatch(text)), default=0)

    @property
    def has_padded_codes(self) -> bool:
        """Postcodes and a few codes such as 01, 02, 03 are no numbers. Ages from 05 to 89 are."""
        if not self._padded_width:
            return False
        if self._padded_width > 3 or _NAMES_A_CODE.search(self.name):
            return True
        return bool(self._is_number.sum() < (8 if self._padded_width == 2 else 30))

    @property
    def has_long_codes(self) -> bool:
        """Whether it has whole numbers that a float would round."""
        is_long = self._is_number & (np.abs(self._values) >= 2**53)
        return any(cell.lstrip("-").isdigit() for cell in self._cells_where(is_long))

    @property
    def is_numeric(self) -> bool:
        return not self.has_strays and not self.has_padded_codes

    @property
    def has_codes(self) -> bool:
        """Whether its categories would be altered or merged as numbers, as 1.1 and 1.10 would."""
        if self._padded_width or self.has_long_codes:
            return True
        return len(set(self._values[self._is_number])) < len(set(self._levels[self._is_number]))

    @property
    def is_nearly_numeric(self) -> bool:
        """Numbers but for strays. A common word beside a few numbers is a level, as in 1, 2, 3+."""
        word_counts = self._counts[self._is_word]
        numbers = int(self._is_number.sum() + self._is_stray.sum()) - len(word_counts)
        if not numbers or self.has_padded_codes or self._is_boolean:
            return False
        if numbers <= 12 and len(word_counts) and word_counts.min() >= RARE:
            return False
        return self.word_rows <= 0.1 * self.filled or (len(word_counts) <= 3 and numbers > 12)

    @property
    def _is_boolean(self) -> bool:
        cells = self._cells_where(self._is_stray | self._is_number)
        return all(notation.truth_value(level_text(cell)) is not None for cell in cells)

    def stray_rows(self) -> NDArray[np.bool_]:
        return self._is_stray[self._codes]

    def repeated_word_rows(self) -> NDArray[np.bool_]:
        """The rows with a word that stands for a number more than once, as `On request` may."""
        is_repeated = self._is_word & (self._counts > 1)
        cells = self._cells_where(is_repeated)
        is_repeated[is_repeated] = [not any(map(str.isdigit, cell)) for cell in cells]
        return is_repeated[self._codes]

    def strays(self) -> str:
        """Names the first few strays of each kind, with their lines."""
        rows = np.flatnonzero(self.stray_rows())
        _, firsts = np.unique(self._codes[rows], return_index=True)
        by_reason: dict[str, list[int]] = {}
        for row in rows[np.sort(firsts)].tolist():
            by_reason.setdefault(self._reason(self._codes[row]), []).append(row)
        parts = []
        for reason, (first, *others) in by_reason.items():
            count = int(self._counts[self._codes[[first, *others]]].sum())
            examples = "".join(f"; {self._cell_at(row)}" for row in others[: _STRAYS_LISTED - 1])
            more = f" ({count:,} such cells{examples})" if count > 1 else ""
            parts.append(f"{self._cell_at(first)} in column {shown(self.name)} {reason}{more}")
        return "; ".join(parts)

    def _cell_at(self, row: int) -> str:
        cell = str(self._cells[self._codes[row]]).strip()
        return f"{self._unit} {self._positions[row]}: {shown(cell)}"

    def numbers(self) -> pd.Series:
        """Strays and missing values are NaN."""
        return pd.Series(self._values[self._codes] + 0.0, name=self.name)  # -0.0 becomes 0.0

    def categories(self, as_text: bool = False) -> pd.Series:
        """Numbers if all cells are, or else each level's usual spelling. Missing values are NaN."""
        if self.is_numeric and not as_text:
            return self.numbers()
        return pd.Series(self._levels[self._codes], name=self.name, dtype=object)

    def merges(self) -> str | None:
        """Says which spellings were taken for another."""
        merged = [(text, level) for text, level in self._spellings.items() if text != level]
        if not merged:
            return None
        texts, levels = zip(*merged, strict=True)
        return f"{listing(texts, 5)} merged into {listing(dict.fromkeys(levels), 5)}"

    @cached_property
    def _texts(self) -> list[str]:
        return list(map(level_text, self._cells))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        counts: Counter[str] = Counter()
        for text, count in zip(self._texts, self._counts.tolist(), strict=True):
            if count:
                counts[text] += count
        for text in missing_texts(counts):
            del counts[text]
        return usual_spellings(counts)

    @cached_property
    def _levels(self) -> NDArray[np.object_]:
        return np.array([self._spellings.get(text, np.nan) for text in self._texts], object)
