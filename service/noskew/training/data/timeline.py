"""Finds the date that orders a table's rows."""

import re

import numpy as np
import pandas as pd

from noskew.schema import name_key
from noskew.tables.dates import DAY

# These dates describe a person or a thing, and do not say when a row came about.
_NAMES_AN_ATTRIBUTE = re.compile(
    r"birth|born|^dob|dob$|bday|geb(urt|dat|oren)|naiss|nacim|nasc|urodz|рожд|出生|生日"
    r"|expir|valid|due|matur|manufact|built|found|establ|regist|zulass|releas|hire|join|signup|since"
)
_EVENT = r"(sale|sold|order|invoice|transaction|purchase|created|event|visit|observation|pickup)"
_TIME = r"(date|time|datetime|timestamp|day|datum|fecha|ds|dt|ts)"
_NAMES_AN_EVENT = re.compile(rf"{_EVENT}?{_TIME}|{_EVENT}(at|on)|{_TIME}of{_EVENT}")
_FEWEST_DATES = 10
_ORDERED_SHARE = 0.75  # of the steps from row to row go one way; shuffled rows have half


def ordering_date(dates: pd.DataFrame) -> str | None:
    """The column that the rows are sorted by, wholly or in runs, or else one named like `date`."""
    evidence = {}
    for name, column in dates.items():
        key, seconds = name_key(str(name)), column.dropna().to_numpy()
        is_time_of_day = seconds.min() >= 0 and seconds.max() < DAY
        is_sparse = len(seconds) < 0.9 * len(column) or column.nunique() < _FEWEST_DATES
        if is_time_of_day or is_sparse or _NAMES_AN_ATTRIBUTE.search(key):
            continue
        steps = np.diff(seconds)
        rising_share = (steps > 0).sum() / np.count_nonzero(steps)
        ordered_share = max(rising_share, 1 - rising_share)
        if ordered_share >= _ORDERED_SHARE or _NAMES_AN_EVENT.fullmatch(key):
            evidence[str(name)] = ordered_share
    return max(evidence, key=evidence.__getitem__, default=None)
