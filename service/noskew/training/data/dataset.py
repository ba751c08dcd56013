"""A user's table as a data set: its target, its fields, and its split, with the reason for each decision."""

import difflib
import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.progress import say
from noskew.schema import Label, Task, category_key, name_key
from noskew.tables.notation import is_gap
from noskew.training.data import sources
from noskew.training.data.columns import RARE, Kind, Reading, Verdict
from noskew.training.data.sources import Source

FEWEST_ROWS = 30
MOST_CLASSES = 100
_TEST_SHARE = 5  # one row in this many


@dataclass(frozen=True)
class Dataset:
    frame: pd.DataFrame  # the fields; gaps are NaN
    target: str
    truth: NDArray[Any]  # for classes, their positions
    train: NDArray[np.intp]
    test: NDArray[np.intp]
    categorical: Sequence[str] = ()
    classes: Sequence[Label] = ()
    ignored: Sequence[str] = ()
    dropped: Sequence[str] = ()  # those of the ignored that the user asked to leave out
    groups: NDArray[np.uint64] | None = None  # equal rows have equal numbers, and share a fold
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Wishes:
    """What the user said about the table."""

    target: str
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    force: bool = False


def shuffled(frame: pd.DataFrame, target: str, ignored: Sequence[str] = (), categorical: Sequence[str] = ()) -> Dataset:
    """A regression whose rows are split 80 to 20, as Keras splits Boston housing."""
    order = np.arange(len(frame))
    np.random.RandomState(113).shuffle(order)
    train, test = np.split(order, [int(0.8 * len(frame))])
    fields = frame.drop(columns=target)
    return Dataset(fields, target, frame[target].to_numpy(float), train, test, categorical, ignored=ignored)


def numeric_frame(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """The named columns of a file, however it spells them."""
    source = sources.read(path, names)
    header, rows = [column.name for column in source.columns], np.arange(len(source.lines))
    readings = {name: Reading(source.columns[required(name, header)], source, rows) for name in names}
    for reading in readings.values():
        if reading.has_strays:
            raise NoskewError(f"{path}: {reading.strays()}")
    return pd.DataFrame({name: reading.numbers() for name, reading in readings.items()})


def place_of(name: str, names: Sequence[str]) -> int | None:
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if name_key(each) == name_key(name)]
    if len(found) > 1:
        raise NoskewError(f"the file has {len(found)} columns named {shown(name)}: rename all but one")
    return found[0] if found else None


def required(name: str, names: Sequence[str]) -> int:
    if (place := place_of(name, names)) is None:
        near = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean {shown(near[0])}?" if near else f"its columns are {listing(names, 100)}"
        raise NoskewError(f"the file has no column {shown(name)}; {hint}")
    return place


def plain(value: Label) -> Label:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def in_order(levels: pd.Series) -> list[Label]:
    distinct = [plain(level) for level in levels.dropna().unique().tolist()]
    return sorted(distinct, key=lambda level: category_key(level) if isinstance(level, str) else level)


def labelled_rows(source: Source, place: int) -> NDArray[np.intp]:
    target = source.columns[place]
    return np.flatnonzero(~np.array([isinstance(cell, str) and is_gap(cell) for cell in target.cells])[target.codes])


def _ends_in_a_total(source: Source, rows: NDArray[np.intp]) -> bool:
    """Is some number of the last row the sum of its column, and far beyond any other in it?"""
    for column in source.columns:
        if (
            isinstance(last := replace(column, cells=[column.cells[column.codes[rows[-1]]]]).numbers()[0], float)
            and last
        ):
            above = Reading(column, source, rows[:-1]).numbers()
            if abs(last) > 3 * above.abs().max() and math.isclose(above.sum(), last, rel_tol=1e-4):
                return True
    return False


class _Builder:
    def __init__(self, source: Source, wishes: Wishes, live: Manifest | None) -> None:
        self.wishes, self.live = wishes, live
        self.kept = None if wishes.force else live  # the version whose fields and task are kept
        self.names = [column.name for column in source.columns]
        self.place = required(wishes.target, self.names)
        rows = labelled_rows(source, self.place)
        self.notes: list[str] = []
        if len(rows) < len(source.lines):
            self.note(f"{len(source.lines) - len(rows):,} rows are left out: they have no target")
        if len(rows) > FEWEST_ROWS and _ends_in_a_total(source, rows):
            self.note(f"{source.unit} {source.lines[rows[-1]]} is left out: it is the total of the rows above")
            rows = rows[:-1]
        if len(rows) < FEWEST_ROWS:
            raise NoskewError(f"the file has {len(rows)} rows with a target, and training needs at least {FEWEST_ROWS}")
        self.readings = [Reading(column, source, rows) for column in source.columns]
        self.distinct_rows = len(
            pd.DataFrame({at: x.codes[rows] for at, x in enumerate(source.columns)}).drop_duplicates()
        )

    def note(self, text: str) -> None:
        self.notes.append(text)
        say(text)

    def refuse_change(self, change: str) -> NoskewError:
        return NoskewError(f"not published: {change}, which would break the live version's clients; --force allows it")

    def target(self) -> tuple[pd.Series, list[Label]]:
        reading, task = self.readings[self.place], self.wishes.task
        if self.kept:
            if self.kept.image:
                raise self.refuse_change("the live version takes pictures")
            if name_key(self.kept.target) != name_key(reading.name):
                raise self.refuse_change(
                    f"the target would change from {shown(self.kept.target)} to {shown(reading.name)}"
                )
            if task not in (None, self.kept.task):
                raise self.refuse_change(f"the task would change from {self.kept.task} to {task}")
        reason = "as asked" if task else "as in the live version" if self.kept else ""
        task = task or (self.kept.task if self.kept else None)
        if reading.has_strays and (task == "regression" or (not task and reading.is_nearly_numeric)):
            if self.kept and not reading.is_nearly_numeric:
                raise self.refuse_change("the target holds text now, so the task would change to classification")
            raise NoskewError(f"{reading.strays()}. Mend the file, or pass --task classification")
        values = reading.numbers() if task == "regression" else reading.categories(bool(task) and reading.has_codes)
        if (count := values.nunique()) < 2:
            raise NoskewError(f"the target {shown(reading.name)} is constant: there is nothing to learn")
        if not task:
            task = "regression" if reading.is_numeric and count > 2 else "classification"
            reason = (
                "it has two values" if count == 2 else "it holds numbers" if reading.is_numeric else "it holds text"
            )
        if task == "classification" and (count > MOST_CLASSES or count > len(values) / 2):
            raise NoskewError(f"the target {shown(reading.name)} has {count:,} different values: too many for classes")
        self.note(f"{reading.name}: the target, for {task} ({reason})")
        if task == "regression":
            return values, []
        if scarce := in_order(values[values.map(values.value_counts()) < 5]):
            self.note(f"warning: these classes have under 5 rows, and may be typos: {listing(scarce)}")
        return values, in_order(values)

    def verdicts(self) -> dict[int, Verdict]:
        """For each column but the target, in the order that the fields will have."""
        asked: dict[int, Verdict] = {}
        kinds: dict[Kind, list[str]] = {
            "unused": self.wishes.drop,
            "category": self.wishes.categorical,
            "number": self.wishes.numeric,
        }
        for kind, names in kinds.items():
            for name in names:
                if (place := required(name, self.names)) == self.place or asked.get(place, Verdict(kind)).kind != kind:
                    raise NoskewError(f"{shown(name)} is named in two options that disagree")
                asked[place] = Verdict(kind, "as asked")
        others = [place for place in range(len(self.names)) if place != self.place]
        if self.kept:
            return self._as_live(self.kept, asked, others)
        before = {place_of(name, self.names) for name in (self.live.dropped if self.live else ())}
        return {
            place: asked.get(place)
            or (
                Verdict("unused", "as asked before")
                if place in before
                else self.readings[place].judge(self.distinct_rows)
            )
            for place in others
        }

    def _as_live(self, live: Manifest, asked: dict[int, Verdict], others: list[int]) -> dict[int, Verdict]:
        verdicts = {}
        for feature in live.features:
            if (place := place_of(feature.name, self.names)) is None or not self.readings[place].filled:
                raise self.refuse_change(f"the field {shown(feature.name)} is missing from the file")
            reading = self.readings[place]
            if feature.type != "string" and reading.has_strays and place not in asked:
                raise NoskewError(
                    f"not published: {reading.strays()}, and the live version takes numbers there. Mend the file, "
                    f"or pass --numeric {shown(reading.name)} to count such cells as gaps, "
                    "or --force to change the fields"
                )
            reading.name = feature.name
            verdicts[place] = Verdict("number" if feature.categories is None else "category", "as in the live version")
        verdicts |= {
            x: Verdict("unused", "the live version has no such field; --force decides afresh")
            for x in others
            if x not in verdicts
        }
        if changed := [self.names[place] for place, wish in asked.items() if wish.kind != verdicts[place].kind]:
            raise self.refuse_change(f"the fields would change: {listing(changed)}")
        return verdicts | asked

    def column(self, reading: Reading, verdict: Verdict) -> pd.Series:
        if not reading.filled or (verdict.kind == "number" and reading.numbers().isna().all()):
            raise NoskewError(f"the column {shown(reading.name)} holds no {verdict.kind}")
        if verdict.kind == "number":
            values, told = reading.numbers(), [f"numbers ({verdict.reason})" if verdict.reason else "numbers"]
            told += [f"{reading.strays()}, and counts as a gap"] if reading.has_strays else []
            told += ["skewed, so the network bins it by quantile"] if abs(values.skew()) > 2 else []
        else:
            was_text = self.kept is not None and any(
                x.name == reading.name and x.type == "string" for x in self.kept.features
            )
            values = reading.categories(was_text or reading.has_codes)
            counts = values.value_counts()
            told = [f"{len(counts)} categories ({verdict.reason})"]
            told += (
                [f"{rare} with under {RARE} rows share an 'other' bucket"] if (rare := (counts < RARE).sum()) else []
            )
        if gaps := int(values.isna().sum()):
            told.append(
                f"{gaps:,} gaps "
                + ("are filled with the median" if verdict.kind == "number" else "are a level of their own")
            )
        self.note(f"{reading.name}: {'; '.join(told)}")
        return values


def build(source: Source, wishes: Wishes, live: Manifest | None) -> Dataset:
    builder = _Builder(source, wishes, live)
    target, classes = builder.target()
    columns, categorical, ignored, dropped = [], [], [], list(live.dropped if live else [])
    for place, verdict in builder.verdicts().items():
        reading = builder.readings[place]
        if verdict.kind != "unused":
            required(reading.name, builder.names)  # which refuses a name that stands twice
            columns.append(builder.column(reading, verdict))
            categorical += [reading.name] * (verdict.kind == "category")
        elif reading.name or reading.filled:
            builder.note(f"{reading.name or f'column {place + 1}'}: left out ({verdict.reason})")
            ignored.append(reading.name)
            dropped += [reading.name] * (verdict.reason == "as asked")
    if not columns:
        raise NoskewError("no column is left to learn from; --numeric or --categorical keeps one")
    frame = pd.concat(columns, axis=1)
    groups = _hashes(frame, target)
    test = groups % _TEST_SHARE == 0
    if not test.any() or len(np.unique(groups[~test])) < FEWEST_ROWS // 2:
        raise NoskewError(f"the file has only {len(np.unique(groups))} different rows: too few to train and test on")
    builder.note(f"{(~test).sum():,} rows train and {test.sum():,} test, by a hash of each row")
    truth = target.map({label: at for at, label in enumerate(classes)}) if classes else target
    split = np.flatnonzero(~test), np.flatnonzero(test)
    dropped = [name for name in dict.fromkeys(dropped) if name not in frame]
    return Dataset(
        frame, str(target.name), truth.to_numpy(), *split, categorical, classes, ignored, dropped, groups, builder.notes
    )


def _hashes(frame: pd.DataFrame, target: pd.Series) -> NDArray[np.uint64]:
    """A number for each row that depends on its values alone: not on spelling, column order or other rows."""

    def digest(data: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest())

    columns = [frame[name] for name in sorted(frame, key=name_key)] + [target]
    for at, column in enumerate(columns):
        if column.dtype == object:
            columns[at] = column.map(
                {text: digest(category_key(text).encode(errors="replace")) for text in column.dropna().unique()}
            )
    matrix = np.nan_to_num(np.column_stack(columns).astype("<f4"), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    rows = [row.tobytes() for row in matrix]
    # Where the fields allow few combinations, equal rows are separate events, not copies. Keeping them
    # together would hide whole combinations from training, so each is numbered.
    if math.prod(frame.nunique(dropna=False).tolist()) * RARE <= len(frame):
        seen: Counter[bytes] = Counter()
        for at, row in enumerate(rows):
            seen[row] += 1
            rows[at] = b"%b%d" % (row, seen[row])
    return np.array([digest(row) for row in rows], np.uint64)
