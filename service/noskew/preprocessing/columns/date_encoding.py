"""Turns a date and time into the numbers that a network learns from, in training and serving."""

from collections.abc import Callable

import numpy as np

from noskew.preprocessing.batch import Values
from noskew.schema import Record

_HOUR = 3600
_DAY = 24 * _HOUR
_YEAR = 365.2425 * _DAY
_THURSDAY = 3  # the weekday of 1 January 1970, where Monday is 0
_SATURDAY = 5
# The latest tenth of the training rows share the trend's last value, as far as they are within 60
# days. Over longer times, as between the newest cars of a list, the date still matters.
_RECENT_SHARE = 0.1
_RECENT_SECONDS = 60 * _DAY


class DateEncoding(Record, frozen=True):
    """Times are seconds since 1970 on the wall clock.

    The trend is the time, held between `trend_start` and `trend_end`. So a date after the training
    rows gets the level of the most recent ones, with its own time of day, weekday and season.
    """

    names: list[str]  # of the numbers that `encode` gives
    trend_start: float
    trend_end: float


def _hour(seconds: Values) -> Values:
    return seconds % _DAY / _HOUR


def _weekday(seconds: Values) -> Values:
    return (seconds // _DAY + _THURSDAY) % 7


def _angle(seconds: Values, period: float) -> Values:
    return seconds % period * (2 * np.pi / period)


def _season(seconds: Values) -> Values:
    """In steps of a month. Finer ones would let a network memorise single days."""
    month = np.floor(seconds % _YEAR / _YEAR * 12)
    return _angle(month + 0.5, 12)


_CYCLES: dict[str, Callable[[Values], Values]] = {
    "hour": _hour,
    "hour sine": lambda seconds: np.sin(_angle(seconds, _DAY)),
    "hour cosine": lambda seconds: np.cos(_angle(seconds, _DAY)),
    "weekday": _weekday,
    "weekend": lambda seconds: np.sign(_weekday(seconds) // _SATURDAY),
    "season sine": lambda seconds: np.sin(_season(seconds)),
    "season cosine": lambda seconds: np.cos(_season(seconds)),
}


def fit(seconds: Values) -> DateEncoding:
    """Keeps the cycles that the training rows have been all the way around."""
    known = seconds[~np.isnan(seconds)]
    if known.min() >= 0 and known.max() < _DAY:  # times of day, which come without a date
        return DateEncoding(["hour", "hour sine", "hour cosine"], 0.0, float(_DAY))
    span = np.ptp(known)
    names = ["trend"]
    if span >= _DAY and np.ptp(_hour(known)):
        names += ["hour", "hour sine", "hour cosine"]
    if span >= 7 * _DAY and np.ptp(_weekday(known)):
        names += ["weekday", "weekend"]
    if span >= 0.9 * _YEAR:
        names += ["season sine", "season cosine"]
    recent, nearly_last = np.quantile(known, [1 - _RECENT_SHARE, 0.998], method="higher")
    end = max(recent, nearly_last - _RECENT_SECONDS)
    if end == known.min():  # nearly all rows have the first date
        end = known.max()
    return DateEncoding(names, float(known.min()), float(end))


def encode(encoding: DateEncoding, seconds: Values) -> Values:
    """[rows, names]. A missing date, which is NaN, gives a row of NaN."""
    held = np.minimum(np.maximum(seconds, encoding.trend_start), encoding.trend_end)
    encoded = np.empty((len(seconds), len(encoding.names)))
    for index, name in enumerate(encoding.names):
        if name == "trend":
            encoded[:, index] = (held - encoding.trend_start) / _DAY
        else:
            encoded[:, index] = _CYCLES[name](seconds)
    return encoded
