"""Dates and times in one cell, as people and programs write them."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = ("dmy", "mdy", "ymd")
DAY = 86_400

_EPOCH = datetime(1970, 1, 1)
_LONGEST_CELL = 80
_LAST_SHORT_YEAR = 2044  # so 44 is 2044, and 45 is 1945
_YEARS = range(1000, 9999)  # databases write the years 1 and 9999 for no date
_ISO = re.compile(
    r"(?:\d{4}-\d\d-\d\d|(?:19|20)\d{6}|\d{4}-?W\d\d-?\d)"
    r"(?:[T ]\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_COMPACT = re.compile(r"((?:19|20)\d{6})[_-]?(\d{4}|\d{6})")
_CLOCK = re.compile(
    r"(?:^|(?<=\d)t|(?<=\d{4}):|(?<=[\s,]))(?P<hour>\d\d?)"
    r"(?:(?:[:h]|(?<=\s\d)\.|(?<=\s\d\d)\.)(?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?=\s?[ap]\.?m\b))"
    r"\s?(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s?(?P<zone>(?:utc|gmt)?\s?[+-]\d\d?(?::?\d\d)?(?: \([a-z ]+\)| [a-z]{3,4}$)?"
    r"|z\b|utc\b|(?!sat|sept|oct|okt|aout)[a-z]{2,3}t\b)?(?![\d.])"
)
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?(?!\d)")
_NUMERIC_DAY = re.compile(
    r"\d{4}[-/. ] ?\d\d?[-/. ] ?\d\d?\.?|\d\d?([-/.]) ?\d\d?\1 ?\d{4}\.?"
    r"|\d\d?([-/])\d\d?\2\d\d|\d\d\.\d\d\.\d\d|\d{4}[-/]\d\d|\d\d?[-/]\d{4}"
    r"|\d{4}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?"
)
_WORDED_DAY = re.compile(r"[\w\s,./'-]+")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
# English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier janv enero janeiro gennaio januari",
    "february februar fevrier fevr febrero fevereiro febbraio februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet juil julio julho luglio",
    "august aout agosto augustus",
    "september sept septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)
_MONTHS = {
    spelling: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
    if spelling != "jui"
}
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_FILLER = re.compile(rf"\b(?:{_WEEKDAY}|of|de|at|um|uhr)\b\.?|(?<=\d)(?:st|nd|rd|th|er)\b")


class WrittenDate(NamedTuple):
    """A date before its column's order is known. `03/04/2024` has two values."""

    values: dict[Order, float]  # seconds since 1970 on the wall clock, by each order that fits
    zone: str = ""  # an offset such as +01:00, an abbreviation, or nothing
    has_day: bool = True  # without one, it is a time of day on 1 January 1970

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


def parse_date(cell: str) -> WrittenDate | None:
    text = cell.strip()
    if len(text) > _LONGEST_CELL:
        return None
    written = _parse_iso(text)
    if written:
        return written
    compact = _COMPACT.fullmatch(text)
    if compact:
        return _parse_iso("T".join(compact.groups()))
    text = " ".join(_without_accents(text).casefold().split())
    days = {} if ":" in text else _parse_day(text)
    if days:
        return WrittenDate(days)
    clock = _CLOCK.search(text)
    seconds = _seconds_of_day(clock) if clock else None
    if clock is None or seconds is None:
        return None
    zone = _zone(clock["zone"] or "")
    rest = f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,-")
    if not rest and zone.startswith("-"):  # 08:00-09:00 is a span of time
        return None
    if not rest:
        return WrittenDate(dict.fromkeys(ORDERS, seconds % DAY), zone, has_day=False)
    days = _parse_day(rest)
    return WrittenDate({order: days[order] + seconds for order in days}, zone) if days else None


def iso_text(seconds: float) -> str:
    """Midnight is written as the day alone."""
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")


def offset_seconds(zone: str) -> int | None:
    """How far a zone is ahead of UTC. An abbreviation such as CST does not say."""
    parts = _OFFSET.search(zone)
    if not parts:
        return None
    seconds = 3600 * int(parts[2]) + 60 * int(parts[3] or 0)
    return -seconds if parts[1] == "-" else seconds


def _offset_text(seconds: float) -> str:
    hours, minutes = divmod(abs(int(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def _zone(text: str) -> str:
    offset = 0 if text in ("z", "utc", "gmt") else offset_seconds(text)
    return text.upper() if offset is None else _offset_text(offset)


def _parse_iso(text: str) -> WrittenDate | None:
    if not _ISO.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.year not in _YEARS:
        return None
    offset, zone = moment.utcoffset(), ""
    if offset is not None:
        moment, zone = moment.replace(tzinfo=None), _offset_text(offset.total_seconds())
    return WrittenDate(dict.fromkeys(ORDERS, (moment - _EPOCH).total_seconds()), zone)


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))


def _seconds_of_day(clock: re.Match[str]) -> float | None:
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    second = float((clock["second"] or "0").replace(",", "."))
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    elif clock["half"] == "a":
        return None
    seconds = 3600 * hour + 60 * minute + second
    return seconds if minute < 60 and second < 61 and seconds <= DAY else None


@lru_cache(4096)
def _parse_day(text: str) -> dict[Order, float]:
    """The day's start, by each order that fits."""
    text = _FILLER.sub(" ", text).strip(" ,")
    if not _NUMERIC_DAY.fullmatch(text):
        return _parse_worded_day(text)
    numbers = re.findall(r"\d+", text)
    if len(numbers) == 2:
        month, year = sorted(numbers, key=len)
        return _in_any_order(year, month, "1")
    first, second, third = numbers
    if len(first) == 4:
        return _in_any_order(first, second, third)
    starts: dict[Order, float | None] = {
        "dmy": _start_of(third, second, first),
        "mdy": _start_of(third, first, second),
        "ymd": _start_of(first, second, third) if len(first + second + third) == 6 else None,
    }
    if len(third) == 4:
        del starts["ymd"]
    return {order: start for order, start in starts.items() if start is not None}


def _parse_worded_day(text: str) -> dict[Order, float]:
    tokens = _TOKEN.findall(text) if _WORDED_DAY.fullmatch(text) else []
    numbers = [token for token in tokens if token.isdecimal()]
    words = [token for token in tokens if not token.isdecimal()]
    if len(words) != 1 or words[0] not in _MONTHS:
        return {}
    month = str(_MONTHS[words[0]])
    lengths = list(map(len, numbers))
    if lengths == [4]:
        return _in_any_order(numbers[0], month, "1")
    if lengths in ([4, 1], [4, 2]):
        return _in_any_order(numbers[0], month, numbers[1])
    if lengths in ([1, 2], [2, 2], [1, 4], [2, 4]):
        return _in_any_order(numbers[1], month, numbers[0])
    return {}


def _in_any_order(year: str, month: str, day: str) -> dict[Order, float]:
    start = _start_of(year, month, day)
    return {} if start is None else dict.fromkeys(ORDERS, start)


def _start_of(year: str, month: str, day: str) -> float | None:
    full_year = int(year)
    if len(year) == 2:
        full_year = _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - full_year) % 100
    try:
        days = date(full_year, int(month), int(day)).toordinal() - _EPOCH.toordinal()
    except ValueError:
        return None
    return float(days * DAY) if full_year in _YEARS else None
