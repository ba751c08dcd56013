"""Turns a name or free text into the numbers that a network learns from, in training and serving.

A text is split into words. Its tokens are those words and each pair of neighbours, and a token's
terms are the token itself and, for a word, its pieces of a few letters. Each stored term has a
vector, and a text's vector is their sum, scaled for the text's length.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from noskew.preprocessing.batch import Values
from noskew.schema import Record

PIECE_MARK = "\t"  # starts a word piece; no word holds white space, so the two never collide
STORED_FLOAT = np.dtype("<f2")

_PIECE_LENGTHS = (3, 4)
_LONGEST_NAME = 8  # words; a text that is no longer is also a token as a whole
_LONGEST_NUMBER = 15  # characters; a longer run of digits is a code, not an amount
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # with kana
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u109f\u1780-\u17d3"
# A word is a number, a run of letters with their marks, or any other single character. Chinese and
# Japanese have no spaces, so there each character is a word.
_WORD = re.compile(
    rf"\d+(?:[.,]\d+)*|(?:[^\W\d_{_IDEOGRAPHS}]+|[{_MARKS}])+|[^\s\ud800-\udfff]",
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}(?:\.\d+)?)")
_ORDINALS = ("first number", "second number")


class NumberSlot(Record, frozen=True):
    """A number that many texts hold in the same place, such as the one before `hp`.

    Its value is log(1 + number), held between `low` and `high`, or `absent` in a text without it.
    """

    name: str
    low: float
    high: float
    absent: float


class TextEncoding(Record, frozen=True):
    """`terms` are joined by line breaks. `table` has a row for each: its weight and its vector."""

    vector_names: list[str]
    terms: str
    table: bytes
    slots: list[NumberSlot] = []

    @property
    def names(self) -> list[str]:
        """Of the numbers that `TextEncoder.encode` gives."""
        return [*self.vector_names, "length", "known share", *(slot.name for slot in self.slots)]


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def tokens_of(words: Sequence[str]) -> Iterable[str]:
    """Each distinct token once, in the order of the text."""
    tokens = [*words, *map(" ".join, pairwise(words))]
    if 2 < len(words) <= _LONGEST_NAME:
        tokens.append(" ".join(words))
    return dict.fromkeys(tokens)


def terms_of(token: str) -> list[str]:
    if " " in token:
        return [token]
    if token[0].isdecimal():  # what unseen numbers share with known ones is their size
        size = f"{PIECE_MARK}#{len(token)}"
        return [token, size, f"{size} {token[0]}"]
    if len(token) == 1:
        return [token]
    padded = f"<{token}>"
    pieces = [
        PIECE_MARK + padded[start : start + length]
        for length in _PIECE_LENGTHS
        for start in range(len(padded) - length + 1)
    ]
    return [token, *pieces]


def numbers_in(words: Sequence[str]) -> dict[str, float]:
    """log(1 + number) by the name of its slot. In `3.7L V6`, 3.7 is `# l` and 6 is `v #`."""
    numbers: dict[str, float] = {}
    ordinals = iter(_ORDINALS)
    for index, word in enumerate(words):
        if not word[0].isdecimal() or len(word) > _LONGEST_NUMBER:
            continue
        digits = word.replace(",", "" if _THOUSANDS.fullmatch(word) else ".")
        if digits.count(".") > 1:  # a version or a date
            continue
        names = [next(ordinals, "")]
        names += [f"# {after}" for after in words[index + 1 : index + 2]]
        names += [f"{before} #" for before in words[max(0, index - 1) : index]]
        for name in filter(None, names):
            numbers.setdefault(name, math.log1p(float(digits)))
    return numbers


class TextEncoder:
    """May be called from any thread."""

    def __init__(self, encoding: TextEncoding) -> None:
        self.width = len(encoding.names)
        self._slots = encoding.slots
        self._vector_size = len(encoding.vector_names)
        terms = encoding.terms.split("\n") if encoding.terms else []
        self._rows = {term: row for row, term in enumerate(terms)}
        stored = np.frombuffer(encoding.table, STORED_FLOAT).reshape(-1, 1 + self._vector_size)
        # Times the weight, a row holds the weight's square and the weighted vector.
        self._table = stored.astype(np.float32) * stored[:, :1]
        self._of_known_tokens: dict[str, tuple[list[int], int]] = {}

    def encode(self, texts: Iterable[object]) -> Values:
        """[rows, width]. Anything but a string is a missing text, which counts as an empty one."""
        distinct: dict[str, int] = {}
        positions = [
            distinct.setdefault(text if isinstance(text, str) else "", len(distinct))
            for text in texts
        ]
        encoded = np.zeros((len(distinct), self.width))
        for text, row in zip(distinct, encoded, strict=True):
            self._encode_one(split_words(text), row)
        return encoded.take(positions, axis=0)

    def _encode_one(self, words: list[str], out: Values) -> None:
        known: list[int] = []
        term_count = 0
        for token in tokens_of(words):
            rows, count = self._of_known_tokens.get(token) or self._look_up(token)
            known += rows
            term_count += count
        if known:
            total = self._table.take(known, axis=0).sum(axis=0)
            out[: self._vector_size] = total[1:] / math.sqrt(total[0])
        rest = [math.log1p(sum(map(len, words))), len(known) / max(1, term_count)]
        numbers = numbers_in(words) if self._slots else {}
        for slot in self._slots:
            number = numbers.get(slot.name)
            rest.append(slot.absent if number is None else min(max(number, slot.low), slot.high))
        out[self._vector_size :] = rest

    def _look_up(self, token: str) -> tuple[list[int], int]:
        """The table's rows for a token's terms, and how many terms it has, known or not."""
        terms = terms_of(token)
        found = [row for row in map(self._rows.get, terms) if row is not None], len(terms)
        if token in self._rows:  # so requests cannot make this grow past the stored terms
            self._of_known_tokens[token] = found
        return found
