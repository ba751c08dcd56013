"""Works out what one column of a user's table is: numbers, categories, or nothing to learn from."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from noskew.errors import NoskewError, shown
from noskew.preprocessing.columns.rules import LARGEST
from noskew.schema import category_key
from noskew.tables import notation
from noskew.training.data.sources import Column, Source

RARE = 10  # a level with fewer rows shares the "other" bucket
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}-\d\d|\d\d?:\d\d(?::\d\d)?"
    r"|(?:\w+, )?(?:\d\d?[ -]MONTH,?[ -]|MONTH \d\d?,? )\d{2,4})(?:[ T,].*)?".replace("MONTH", _MONTH),
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(
    r"(?i:(?:^|[\s_.-])(?:id|uuid|guid|key|no|nr)\.?$|^id[\s_.-]|^unnamed|^(?:#|index|idx)$)|[a-z]I[dD]$"
)
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0*")
_PADDED = re.compile(r"\s*0\d+\s*")

Kind = Literal["number", "category", "unused"]


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    reason: str = ""


class Reading:
    """One column, over the rows that have a target."""

    def __init__(self, column: Column, source: Source, rows: np.ndarray) -> None:
        self.name, self._unit, self._lines = column.name, source.unit, source.lines[rows]
        self._cells, self._codes, self._parsed = column.cells, column.codes[rows], column.numbers()
        self._counts = np.bincount(self._codes, minlength=len(self._cells))
        self._values = np.array([x if isinstance(x, float) else np.nan for x in self._parsed])
        self._words = np.array([isinstance(x, str) or (x is not None and abs(x) > LARGEST) for x in self._parsed])
        self._words &= self._counts > 0
        self._values[self._words] = np.nan
        self._numeric = ~np.isnan(self._values) & (self._counts > 0)
        self.filled = int(self._counts[self._words | self._numeric].sum())

    @cached_property
    def is_padded(self) -> bool:
        """Does it hold codes such as 007?"""
        texts = (cell for cell in self._cells if isinstance(cell, str) and cell[:1] in "0 ")
        return any(map(_PADDED.fullmatch, texts))

    @property
    def is_numeric(self) -> bool:
        return not self._words.any() and not self.is_padded

    @property
    def has_codes(self) -> bool:
        """Would reading its categories as numbers alter or merge some, as with 1.1 and 1.10?"""
        numbers = self._values[self._numeric]
        return bool((np.abs(numbers) >= 2**53).any()) or len(set(numbers)) < len(set(self._levels[self._numeric]))

    @property
    def is_nearly_numeric(self) -> bool:
        """Numbers, but for stray words. A word that fills many rows beside a few numbers is a level, as in 1, 2, 3+."""
        strays, numbers = self._counts[self._words], self._counts[self._numeric]
        if any(notation.is_ambiguous(str(self._cells[at])) for at in np.flatnonzero(self._words)[:50]):
            return True
        if self.is_padded or (len(numbers) <= 12 and strays.min(initial=RARE) >= RARE):
            return False
        return bool(strays.sum() <= 0.1 * self.filled or (len(strays) <= 3 and len(numbers) > 12))

    def strays(self) -> str:
        """Names the first cell that is no number, with its line."""
        rows = np.flatnonzero(self._words[self._codes])
        cell = self._cells[self._codes[rows[0]]]
        why = (
            "is too large"
            if isinstance(self._parsed[self._codes[rows[0]]], float)
            else notation.why_not_a_number(str(cell))
        )
        more = f" (and {len(rows) - 1} more such cells)" if len(rows) > 1 else ""
        return f"{self._unit} {self._lines[rows[0]]}: {shown(cell)} in column {shown(self.name)} {why}{more}"

    @property
    def has_strays(self) -> bool:
        return bool(self._words.any())

    def numbers(self) -> pd.Series:
        return pd.Series(self._values[self._codes] + 0.0, name=self.name)

    def categories(self, as_text: bool = False) -> pd.Series:
        """Numbers if all cells are, or else text in each level's commonest spelling. Gaps are NaN."""
        if self.is_numeric and not as_text:
            return self.numbers()
        return pd.Series(self._levels[self._codes], name=self.name, dtype=object)

    @cached_property
    def _levels(self) -> np.ndarray:
        spellings: dict[str, Counter[str]] = {}
        keys = []
        for cell, parsed, count in zip(self._cells, self._parsed, self._counts.tolist(), strict=True):
            text = cell.strip() if isinstance(cell, str) else repr(cell)
            text = whole[1] if (whole := _WHOLE.fullmatch(text)) else text
            keys.append(None if parsed is None else category_key(text))
            spellings.setdefault(category_key(text), Counter())[text] += count
        usual = {key: counted.most_common(1)[0][0] for key, counted in spellings.items()}
        return np.array([np.nan if key is None else usual[key] for key in keys], object)

    def judge(self, distinct_rows: int) -> Verdict:
        if not self.filled:
            return Verdict("unused", "it is empty")
        if not self.name:
            return Verdict("unused", "it has no name, like a row number")
        words = [str(self._cells[at]) for at in np.flatnonzero(self._words)[:200]]
        if (
            self._counts[self._words].sum() > self.filled / 2
            and np.mean([bool(_DATE.fullmatch(x[:80])) for x in words]) > 0.8
        ):
            return Verdict("unused", "it holds dates or times")
        values = self.categories()
        counts = values.value_counts()
        if len(counts) == 1 and self.filled == len(values):
            return Verdict("unused", "it is constant")
        unique = len(counts) / min(distinct_rows, self.filled)
        named = bool(_IDENTIFIER.search(self.name)) and self.name.lower() != "no"
        if self.is_numeric:
            return self._judge_numbers(counts.index.to_numpy(), unique, named)
        if named and unique > 0.5:
            return Verdict("unused", "it is an identifier")
        if self.is_nearly_numeric and self.has_strays:
            raise NoskewError(
                f"{self.strays()}, and the rest of the column is numbers. Mend the file, or pass --numeric "
                f"{shown(self.name)} to count such cells as gaps, --categorical to read it all as categories, or --drop"
            )
        if len(counts) > 30 and words and np.mean([len(word.split()) for word in words]) > 5:
            return Verdict("unused", "it is free text")
        if (len(counts) > 20 and unique > 0.5) or counts.max() < RARE:
            return Verdict(
                "unused",
                f"it has {len(counts):,} different values in {self.filled:,} rows, like an identifier or free text",
            )
        return Verdict("category", "it has codes with leading zeros" if self.is_padded else "it holds text")

    @staticmethod
    def _judge_numbers(distinct: np.ndarray, unique: float, named: bool) -> Verdict:
        if len(distinct) < 2 or (distinct != distinct.round()).any():
            return Verdict("number")
        are_years = distinct.min() >= 1700 and distinct.max() <= 2100
        counted = np.ptp(distinct) < 1.2 * len(distinct) and not are_years
        long = distinct.min() >= 1e8 and len(str(int(distinct.min()))) == len(str(int(distinct.max())))
        if (named and unique > 0.9) or (unique > 0.99 and (counted or long)):
            return Verdict("unused", "it is an identifier or a row number")
        return Verdict("number")
