"""Which cells of a text column are the same level, and which mark a missing value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from noskew.schema import category_key
from noskew.tables import notation
from noskew.tables.table import Cell

RARE = 10  # a level with fewer rows shares the "other" bucket
MOST_LEVELS = 200  # of one column; the less common ones count as rare

_SHORTEST_WORD = 4
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0*")
_CODE = re.compile(r"[A-Z]{2,5}")
_REGIONS = {"APAC", "EMEA", "LATAM", "ASIA", "EUR", "ROW"}
# Beside these words, NA is how R writes a missing value.
_CAPITAL_WORDS = {"YES", "OK", "OFF"}


def level_text(cell: Cell) -> str:
    """A cell as the name of a level. 1, 1.0 and "1" are the same one."""
    text = notation.spelling(str(cell))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def missing_texts(texts: Iterable[str]) -> set[str]:
    """Those that mark a missing value. Among codes such as EU and APAC, NA is North America."""
    distinct = set(texts)
    missing = set(filter(notation.is_gap, distinct))
    others = distinct - missing
    if "NA" in missing and others.isdisjoint(_CAPITAL_WORDS):
        codes = sum(_CODE.fullmatch(text) is not None for text in others)
        is_alike = any(len(text) == 2 or text in _REGIONS for text in others)
        if is_alike and codes > 0.8 * len(others):
            missing.remove("NA")
    return missing


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text, its level.

    `Paris` and a few `PARIS` are one level, in the commonest spelling. Where two spellings are both
    common, as the genotypes `AA` and `Aa` are, letter case is part of the level.
    """
    truths = {text: notation.truth_value(text) for text in counts}
    if set(truths.values()) == {True, False} and not _has_letter_codes(counts):
        ranked = sorted(counts, key=lambda text: (len(text), counts[text], text.isupper()))
        longest = {truths[text]: text for text in ranked}  # so TRUE rather than 1
        return {text: longest[truth] for text, truth in truths.items()}

    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in counts.items():
        groups[category_key(text)][text] = count
    split = {key for key, spellings in groups.items() if _has_two_common(spellings)}
    # Several whole words in two cases, such as Male and male, show only how people typed them.
    if sum(len(key) >= _SHORTEST_WORD for key in split) > 1:
        split.clear()
    return {
        text: text if key in split else spellings.most_common(1)[0][0]
        for key, spellings in groups.items()
        for text in spellings
    }


def _has_two_common(spellings: Counter[str]) -> bool:
    common = max(RARE, spellings.total() / 10)
    return sum(count >= common for count in spellings.values()) > 1


def _has_letter_codes(texts: Iterable[str]) -> bool:
    """Single letters mean true and false only in the pairs Y, N and T, F."""
    letters = {text.lower() for text in texts if len(text) == 1 and text.isalpha()}
    return not (letters <= {"y", "n"} or letters <= {"t", "f"})
