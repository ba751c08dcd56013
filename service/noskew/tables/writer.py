"""Writes comma-separated text in which no cell is a spreadsheet formula."""

import re
from collections.abc import Sequence

_NUMBER = r"(?:[0-9]|[.,][0-9])[0-9.,]*+(?:[eE][+-]?[0-9]++)?%? *+"
_FORMULA = re.compile(rf"[\t\r]|\s*+(?:[=@]|[+-](?!{_NUMBER}\Z))")
_QUOTED = re.compile(r'[",\r\n]')
# In whole lines: a sign that starts a cell, and is not followed by a number that ends it.
_SIGNED_TEXT = {
    sign: re.compile(rf'\{sign}(?<![^\s,"]\{sign})(?!\.?[0-9][0-9.]*+(?:[eE][+-]?[0-9]++)?(?:[,\r\n]|\Z))')
    for sign in "+-"
}
_QUOTED_SIGN = re.compile(r'"\s*+[+-]')


def cell(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def line(cells: Sequence[str]) -> str:
    joined = ",".join(cells)
    if joined.count(",") == len(cells) - 1 and '"' not in joined and "\n" not in joined and is_harmless(joined):
        return joined if "\r" not in joined else ",".join(map(cell, cells))
    return ",".join(map(cell, cells))


def is_harmless(text: str) -> bool:
    """Whether comma-separated lines are sure to hold no formula, and so may be copied as they are."""
    if "=" in text or "@" in text or "\t" in text:
        return False
    if '"' in text and _QUOTED_SIGN.search(text):
        return False
    return not any(sign in text and pattern.search(text) for sign, pattern in _SIGNED_TEXT.items())
