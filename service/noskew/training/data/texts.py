"""Tells names and free text from categories, and from identifiers."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from noskew.training.data.levels import MOST_LEVELS, RARE

_SAMPLE_CELLS = 500
_DIGITS = re.compile(r"\d+")
# One run of ASCII with a digit in it, an e-mail address, a URL, or a telephone number.
_CODE = re.compile(r"(?=\D*\d)[!-~]+|\S+@\S+\.\w+|https?://\S+|[\d\s()+./x-]+")
_EXAMPLE_WORDS = 4


def _sample(counts: pd.Series) -> list[str]:
    step = max(1, len(counts) // _SAMPLE_CELLS)
    return [str(level)[:1000] for level in counts.index[::step]]


def are_identifiers(counts: pd.Series, unique_share: float) -> bool:
    """`counts` has the rows of each level. Names differ in their words, and identifiers do not."""
    levels = _sample(counts)
    long_numbers = sum(len(level) > 4 and level.isdecimal() for level in levels)
    if long_numbers > len(levels) / 2 or all(map(str.isdecimal, levels)):
        return (len(counts) > 20 and unique_share > 0.5) or counts.max() < RARE
    if unique_share <= 0.5 or len(counts) <= 20:
        return False
    are_codes = np.mean([_CODE.fullmatch(level) is not None for level in levels]) > 0.8
    if unique_share < 0.9 and np.median(list(map(len, levels))) < 6:  # such as the cabin C85
        return False
    patterns = Counter(_DIGITS.sub("0", level) for level in levels)
    are_numbered = len(patterns) <= 3 and all(pattern.count("0") == 1 for pattern in patterns)
    are_tokens = len(set(map(len, levels))) == 1 and all(map(_is_one_ascii_word, levels))
    return bool(are_codes or are_numbered or are_tokens)


def _is_one_ascii_word(text: str) -> bool:
    return text.isascii() and " " not in text


def are_texts(counts: pd.Series) -> bool:
    """Whether too many rows would share the categories' "other" bucket, or the cells are prose."""
    if counts.max() < RARE or len(counts) > MOST_LEVELS:
        return True
    if len(counts) <= 30:
        return False
    rare_share = counts[counts < RARE].sum() / counts.sum()
    word_count = np.mean([len(level.split()) for level in _sample(counts)])
    return bool(word_count > 5 or rare_share > (0.03 if word_count >= 2 else 0.1))


def example(texts: pd.Series) -> str:
    """The commonest text if many rows have it, or else common words. It is no one row's text."""
    counts = texts.value_counts()
    if counts.iloc[0] >= RARE and len(counts.index[0]) <= 200:
        return str(counts.index[0])
    rows_by_word: Counter[str] = Counter()
    for text in counts.index[:: max(1, len(counts) // 5000)]:
        words = text.split()
        # Scripts without spaces are taken two characters at a time.
        if len(words) == 1 and not text.isascii():
            words = [text[start : start + 2] for start in range(len(text) - 1)]
        rows_by_word.update(dict.fromkeys(filter(str.isalpha, words), 1))
    common = [word for word, rows in rows_by_word.most_common(_EXAMPLE_WORDS) if rows >= RARE]
    return " ".join(common) or "text"
