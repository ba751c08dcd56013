"""Numbers with a unit, such as `51,000 mi.` and `R$ 95.561`."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from noskew.tables import notation
from noskew.tables.notation import Mark, WrittenNumber

_LONGEST_CELL = 60
_QUANTITY = re.compile(
    r"(?P<sign>[+−-]?)(?P<before>[^\d\s+−.,-]{1,4}\.?)?\s*"
    r"(?P<number>[+−-]?[.,]?\d+(?:[.,'’\s]\d+)*(?:[eE][+-]?\d+)?)(?:[.,/]-)?\s*(?P<after>.*)"
)
_LETTERS = r"(?:[^\s\d,;:()@+&|=<>~*#_!?\[\]]|(?<=[mt])[23]\b|(?<=/)100 ?)++"
_UNIT = re.compile(rf"(?![.-]){_LETTERS}(?:\s+{_LETTERS}){{0,2}}")
_ORDINALS = {"st", "nd", "rd", "th", "º", "ª"}
# Only money is written before its number. Other letters there make a code, such as A4 or V6.
_CURRENCY_WORDS = {
    *("kr", "zł", "kč", "rs", "rp", "rm", "tl", "lei", "руб", "грн", "円", "元", "원", "aed"),
    *("ars", "aud", "brl", "cad", "chf", "clp", "cny", "cop", "czk", "dkk", "egp", "eur", "euro"),
    *("gbp", "hkd", "huf", "idr", "inr", "jpy", "kes", "ksh", "krw", "lkr", "mxn", "ngn", "nok"),
    *("nzd", "php", "pkr", "pln", "ron", "rub", "sar", "sek", "sgd", "try", "usd", "vnd", "zar"),
}
# Letter case tells milli from mega, and bits from bytes. Elsewhere it is how people type.
_CASED = re.compile(r"M|m(?:Wh?|Hz|Pa|J|V|N|Ω)|[KMGT](?:b|Bps|B/s)")
_MAGNITUDES = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("万", "萬", "만"), 1e4),
    **dict.fromkeys(("lakh", "lac"), 1e5),
    **dict.fromkeys(("M", "mn", "mio", "mln", "million"), 1e6),
    **dict.fromkeys(("cr", "crore"), 1e7),
    **dict.fromkeys(("亿", "億", "억"), 1e8),
    **dict.fromkeys(("bn", "billion"), 1e9),
}
_MAGNITUDES_OF_MONEY = _MAGNITUDES | {"m": 1e6, "b": 1e9}
_FEWEST_CELLS = 5  # that can show a mark to set apart thousands


def parse_quantity(cell: str) -> WrittenNumber | None:
    """A number with any unit, or with none."""
    parts = _QUANTITY.fullmatch(cell.strip()) if len(cell) < 4 * _LONGEST_CELL else None
    if not parts or len(parts[0]) > _LONGEST_CELL or parts["after"] == "%":
        return notation.parse_number(cell)
    unit = _unit(parts["before"] or "", parts["after"])
    number = notation.parse_number(parts["sign"] + parts["number"])
    if unit is None or number is None:
        return notation.parse_number(cell)
    return WrittenNumber(number.values, unit, number.has_groups)


@lru_cache(1024)
def _unit(before: str, after: str) -> str | None:
    if before and not is_money(before):
        return None
    if after and (not _UNIT.fullmatch(after) or after.lower() in _ORDINALS):
        return None
    return notation.spelling(f"{before} {after}")


@lru_cache(1024)
def unit_key(unit: str) -> str:
    """What `km`, `Km.` and `kms` have in common."""
    compact = "".join(unicodedata.normalize("NFKC", unit).replace(".", "").split())
    if _CASED.fullmatch(compact):
        return compact
    key = compact.casefold()
    return key.removesuffix("s") if len(key) > 2 and key[-2].isalpha() else key


def is_money(unit: str) -> bool:
    has_sign = any(unicodedata.category(character) == "Sc" for character in unit)
    return has_sign or not _CURRENCY_WORDS.isdisjoint(map(unit_key, unit.split()))


@lru_cache(1024)
def split_magnitude(unit: str) -> tuple[float, str]:
    """`€ M` is a million times `€`, and `Lakh` is 100,000 times no unit."""
    magnitudes = _MAGNITUDES_OF_MONEY if is_money(unit) else _MAGNITUDES
    words = unit.split()
    for at, word in enumerate(words):
        if unit_key(word) in magnitudes:
            return magnitudes[unit_key(word)], " ".join(words[:at] + words[at + 1 :])
    return 1.0, unit


def likely_mark(numbers: Sequence[WrittenNumber]) -> Mark | None:
    """The decimal mark of distinct cells that all have three digits after their mark, or none.

    That mark sets apart thousands if the cells are round, are sums of money, or stand beside cells
    such as `950 km`. Whatever wrote three decimals everywhere would have written `950.000 km`.
    """
    ambiguous = [each for each in numbers if each.is_ambiguous]
    marks = {max(each.values, key=lambda mark: abs(each.values[mark])) for each in ambiguous}
    if len(ambiguous) < _FEWEST_CELLS or len(marks) > 1:
        return None
    [mark] = marks
    if sum(mark not in each.values for each in numbers) > len(ambiguous) / 20:
        return None
    whole = [abs(each.values[mark]) for each in ambiguous]
    unmarked = [each for each in numbers if len(each.values) == 2 and not each.is_ambiguous]
    has_small_ones = any(0 < abs(each.values[mark]) < 1000 for each in unmarked)
    are_round = sum(value % 100 == 0 for value in whole) > len(whole) / 2
    are_sums = is_money(ambiguous[0].unit) and max(whole) >= 10_000  # fuel may cost $3.459
    return mark if has_small_ones or are_round or are_sums else None
