"""Numbers, missing values and truth values in one cell, as people and spreadsheets write them."""

import re
import unicodedata
from typing import Literal, NamedTuple

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")

# "None" is not among these: it is a usual category.
_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "<na>", "null", "\\n"}
# Among numbers these are missing values too. Among text, a dash may be a category.
_PLACEHOLDERS = {
    *("-", "--", "---", "–", "—", "−", ".", "..", "...", "…", "n.a.", "n.a"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!"),
}
_TRUTH_VALUES = {
    **dict.fromkeys(("true", "yes", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "f", "n", "0"), False),
}

_CURRENCY = re.compile("[$€£¥₹]")
_AROUND_DIGITS = re.compile(
    r"(?P<sign>[+-]?)(?:[$€£¥₹]\s*(?P<late_sign>[+-]?))?"
    r"(?P<digits>[0-9.,][0-9.,'’ eE+-]*?)\s*(?P<unit>[%$€£¥₹]?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{2,3}})*[{group} '’][0-9]{{3}}|[0-9]*+)"
        rf"(?:[{mark}][0-9]++)?(?<=[0-9])(?:[eE][+-]?[0-9]++)?"
    )
    for mark, group in (".,", ",.")
}
_GROUP_MARKS = re.compile("[., '’]")
_LONGEST_NUMBER = 400


class WrittenNumber(NamedTuple):
    """A number before its decimal mark is known. `1,234` has two values, and `1,5` has one."""

    values: dict[Mark, float]  # by each decimal mark under which the cell is a number
    unit: str  # "%", a currency sign, or nothing
    has_groups: bool  # it has more than one point or comma, as 1,234.5 has

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) == 2


def is_gap(cell: str) -> bool:
    """Whether the cell marks a missing value in any column."""
    return cell.strip().lower() in _MISSING


def is_placeholder(cell: str) -> bool:
    """Whether the cell marks a missing value in a column of numbers only."""
    return cell.strip().lower() in _PLACEHOLDERS


def truth_value(text: str) -> bool | None:
    return _TRUTH_VALUES.get(text.strip().lower())


def spelling(text: str) -> str:
    """A category without the differences that cannot be seen. Its letter case is kept."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def parse_number(cell: str) -> WrittenNumber | None:
    text = cell.strip()
    if len(text) > _LONGEST_NUMBER or text[:1].isalpha():
        return None
    if not text.isascii():
        text = "".join(map(_plain_character, text))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    parts = _AROUND_DIGITS.fullmatch(text)
    if not parts or (parts["sign"] and parts["late_sign"]):
        return None
    digits = parts["digits"]
    sign = parts["sign"] or parts["late_sign"] or ""
    divisor = 100 if parts["unit"] == "%" else 1
    values: dict[Mark, float] = {}
    for mark in MARKS:
        if _DIGITS[mark].fullmatch(digits):
            whole, found_mark, fraction = digits.partition(mark)
            plain = sign + _GROUP_MARKS.sub("", whole) + ("." + fraction if found_mark else "")
            values[mark] = float(plain) / divisor
    plain = sign + digits.replace(",", ".")
    if not values and PLAIN_NUMBER.fullmatch(plain):  # such as "12."
        values = dict.fromkeys(MARKS, float(plain) / divisor)
    if not values:
        return None
    currency = _CURRENCY.search(text)
    unit = parts["unit"] or (currency[0] if currency else "")
    return WrittenNumber(values, unit, digits.count(".") + digits.count(",") > 1)


def _plain_character(character: str) -> str:
    """Typeset minus signs, no-break spaces and full-width forms become ASCII; `²` stays."""
    if character == "−":
        return "-"
    if character.isspace() or unicodedata.east_asian_width(character) == "F":
        return unicodedata.normalize("NFKC", character)
    return character


def is_number(cell: object) -> bool:
    return parse_number(cell) is not None if isinstance(cell, str) else True
