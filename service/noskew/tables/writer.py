"""Writes comma-separated text in which no cell is a spreadsheet formula."""

import re
from collections.abc import Sequence

from noskew.tables.plain_lines import PlainBlock
from noskew.tables.table import Block, Cell

_NUMBER = r"(?:[0-9]|[.,][0-9])[0-9.,]*+(?:[eE][+-]?[0-9]++)?%? *+"
_FORMULA = re.compile(rf"[\t\r]|\s*+(?:[=@]|[+-](?!{_NUMBER}\Z))")
_QUOTED = re.compile(r'[",\r\n]')
# In whole lines: a sign that starts a cell, and is not followed by a number that ends it.
_NUMBER_TO_END = r"\.?[0-9][0-9.]*+(?:[eE][+-]?[0-9]++)?(?:[,\r\n]|\Z)"
_SIGNED_TEXT = {
    sign: re.compile(rf'\{sign}(?<![^\s,"]\{sign})(?!{_NUMBER_TO_END})') for sign in "+-"
}
_PADDING = {separator: re.compile(f" (?<=[{separator}\\n] )") for separator in ",;\t|"}
_QUOTED_SIGN = re.compile(r'"\s*+[+-]')


def cell(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def lines(block: Block | PlainBlock) -> list[str]:
    """A block's rows, without line ends."""
    copied = _copied_lines(block) if isinstance(block, PlainBlock) else None
    return copied or list(map(",".join, zip(*map(_column, block.columns), strict=True)))


def _copied_lines(block: PlainBlock) -> list[str] | None:
    """The file's own lines, where they need no more than other separators."""
    text, separator = block.text, block.separator
    if " " in text and _PADDING[separator].search("\n" + text):
        return None
    if separator == ",":
        return block.lines if _has_no_formula(text) else None
    # A decimal comma is no reason to look closer at a negative number.
    if '"' in text or not _has_no_formula(text.replace(",", ".").replace(separator, ",")):
        return None
    quote = '"' if "," in text else ""
    joined = f"{quote}\n{quote}".join(block.lines).replace(separator, f"{quote},{quote}")
    return f"{quote}{joined}{quote}".split("\n")


def _column(cells: Sequence[Cell]) -> list[str]:
    texts = list(map(str, cells))
    joined = ",".join(texts)
    needs_quotes = joined.count(",") >= len(texts) or any(each in joined for each in '"\r\n')
    if not needs_quotes and _has_no_formula(joined):
        return texts
    written = {text: cell(text) for text in set(texts)}
    return list(map(written.__getitem__, texts))


def _has_no_formula(text: str) -> bool:
    """Whether comma-separated text is sure to hold none."""
    if "=" in text or "@" in text or "\t" in text:
        return False
    if '"' in text and _QUOTED_SIGN.search(text):
        return False
    return not any(sign in text and pattern.search(text) for sign, pattern in _SIGNED_TEXT.items())
