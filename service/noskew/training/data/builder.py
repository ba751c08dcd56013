"""Makes a data set of a user's table. It tells each decision, or else all of the problems."""

from pathlib import Path

import numpy as np
import pandas as pd

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.predictor.table_input import expected_of
from noskew.progress import say
from noskew.tables.dates import Order
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.table import Table
from noskew.training.data import fields, retraining, sources, split
from noskew.training.data.columns import Column
from noskew.training.data.dataset import Dataset
from noskew.training.data.decisions import Decision, Kind, decide
from noskew.training.data.fields import Field
from noskew.training.data.options import TrainOptions
from noskew.training.data.problems import Problems
from noskew.training.data.sources import Source, place_of, required
from noskew.training.data.target import (
    FEWEST_ROWS,
    Target,
    labelled_rows,
    read_target,
    with_target_unit,
)

_AS_ASKED = "as asked"


def read_dataset(
    path: Path | Table, options: TrainOptions, reading: ReadOptions, live: Manifest | None = None
) -> Dataset:
    known = expected_of(live) if live else Expected()
    expected = Expected([options.target, *known.names], known.categories)
    dataset = _Builder(sources.read(path, expected, reading), options, live).build()
    return retraining.inherit(dataset, options, live)


class _Builder:
    def __init__(self, source: Source, options: TrainOptions, live: Manifest | None) -> None:
        self._source = source
        self._names = source.names
        self._options = options
        self._kept = None if options.force else live  # the version whose fields and task are kept
        self._dropped_before = live.dropped if live else []
        self._problems = Problems(source.misfits)
        self._notes: list[str] = []

    def _note(self, text: str) -> None:
        self._notes.append(text)
        say(text)

    def build(self) -> Dataset:
        for text in self._source.notes:
            self._note(text)
        asked = self._asked()
        target_place = self._target_place(asked)
        columns = self._columns(target_place, asked.pop(target_place, None) is not None)
        with self._problems.gathered():
            target_column = columns.pop(target_place)
            target = read_target(target_column, self._options.task, self._kept, self._note)
        if self._kept:
            decisions = self._decide_as_live(self._kept, columns, asked)
        else:
            decisions = self._decide_afresh(columns, asked)
        found = []
        orders = fields.date_orders(
            [columns[at] for at in decisions if decisions[at].kind == "date"]
        )
        for place, decision in decisions.items():
            column = columns[place]
            if decision.kind != "unused":
                with self._problems.gathered():
                    found.append(self._field(column, decision, orders))
            elif column.name or column.filled:
                self._note(f"{column.name or f'column {place + 1}'}: left out ({decision.reason})")
        self._problems.raise_any()
        if not found:
            raise NoskewError(
                "no column is left to learn from; --numeric, --categorical or --text keeps one"
            )
        by_column = [(columns[place], decision) for place, decision in decisions.items()]
        return self._dataset(found, target, by_column)

    def _asked(self) -> dict[int, Decision]:
        """The decisions that options make, by column."""
        asked: dict[int, Decision] = {}
        names_by_kind: dict[Kind, list[str]] = {
            "unused": self._options.drop,
            "category": self._options.categorical,
            "number": self._options.numeric,
            "text": self._options.text,
            "date": self._options.date,
        }
        for kind, names in names_by_kind.items():
            for name in names:
                with self._problems.gathered():
                    decision = Decision(kind, _AS_ASKED)
                    if asked.setdefault(required(name, self._names), decision) != decision:
                        raise NoskewError(f"{shown(name)} is named in two options that disagree")
        return asked

    def _target_place(self, asked: dict[int, Decision]) -> int:
        with self._problems.gathered():
            place = required(self._options.target, self._names)
            name = self._names[place]
            if place in asked and asked[place].kind != "number":
                raise NoskewError(f"{shown(name)} is named in two options that disagree")
            if self._kept:
                retraining.check_target(self._kept, name, self._options.task)
            return place
        raise self._problems.error()

    def _columns(self, target_place: int, drops_strays: bool) -> dict[int, Column]:
        """Every column, over the rows that have a target."""
        task = self._options.task or (self._kept.task if self._kept else None)
        source = with_target_unit(self._source, target_place, task, self._kept)
        if self._kept and not any(isinstance(label, str) for label in self._kept.classes):
            task = None  # the live classes are numbers, so a word among them is no new class
        rows = labelled_rows(source, target_place, task, drops_strays, self._note)
        with self._problems.gathered():
            if len(rows) < FEWEST_ROWS:
                needed = f"training needs at least {FEWEST_ROWS}"
                raise NoskewError(f"the file has {len(rows)} rows with a target, and {needed}")
            codes = pd.DataFrame({at: each.codes[rows] for at, each in enumerate(source.columns)})
            self._distinct_rows = len(codes.drop_duplicates())
            return {place: Column(source, place, rows) for place in range(len(source.columns))}
        raise self._problems.error()

    def _decide_afresh(
        self, columns: dict[int, Column], asked: dict[int, Decision]
    ) -> dict[int, Decision]:
        dropped_before = {place_of(name, self._names) for name in self._dropped_before}
        decisions = {}
        for place, column in columns.items():
            with self._problems.gathered():
                if place in asked:
                    decisions[place] = asked[place]
                elif place in dropped_before:
                    decisions[place] = Decision("unused", "as asked before")
                else:
                    decisions[place] = decide(column, self._distinct_rows)
        return decisions

    def _decide_as_live(
        self, live: Manifest, columns: dict[int, Column], asked: dict[int, Decision]
    ) -> dict[int, Decision]:
        """In the order of the live version's fields."""
        decisions = {}
        others = dict(columns)
        for feature in live.features:
            with self._problems.gathered():
                found = place_of(feature.name, self._names)
                place = -1 if found is None else found
                column = others.pop(place, None)
                decisions[place] = retraining.decide_as_live(feature, column, asked.get(place))
                columns[place].name = feature.name
        unused = Decision("unused", "the live version has no such field; --force decides afresh")
        decisions |= {place: asked.get(place, unused) for place in others}
        added = [columns[place].name for place in others if decisions[place].kind != "unused"]
        with self._problems.gathered():
            if added:
                raise retraining.refused_change(f"the fields would change: {listing(added)}")
        dropped = {place_of(name, self._names) for name in live.dropped}
        gains = [
            retraining.gain_by_force(columns[place], decision, self._distinct_rows)
            for place, decision in decisions.items()
            if place not in dropped and place not in asked
        ]
        if any(gains):
            change = "which changes what clients send"
            self._note(f"--force would also read {', '.join(filter(None, gains))}, {change}")
        return decisions

    def _field(self, column: Column, decision: Decision, orders: set[Order]) -> Field:
        required(column.name, self._names)  # which refuses a name that stands twice
        features = self._kept.features if self._kept else []
        live = next((each for each in features if each.name == column.name), None)
        field = fields.read_field(column, decision, live, orders)
        self._note(f"{column.name}: {'; '.join(filter(None, field.details))}")
        return field

    def _dataset(
        self, found: list[Field], target: Target, decisions: list[tuple[Column, Decision]]
    ) -> Dataset:
        frame = pd.concat([column for field in found for column in field.columns], axis=1)
        hashes = split.row_hashes(frame, target.values)
        is_test = split.is_test_row(hashes)
        if not is_test.any() or len(np.unique(hashes[~is_test])) < FEWEST_ROWS // 2:
            count = len(np.unique(hashes))
            raise NoskewError(
                f"the file has only {count} different rows: too few to train and test on"
            )
        train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
        self._note(f"{len(train):,} rows train and {len(test):,} test, by a hash of each row")
        truth = target.values
        if target.classes:
            truth = truth.map({label: at for at, label in enumerate(target.classes)})
        unused = [pair for pair in decisions if pair[1].kind == "unused"]
        dropped_now = [column.name for column, decision in unused if decision.reason == _AS_ASKED]
        dropped = dict.fromkeys([*self._dropped_before, *dropped_now])
        return Dataset(
            frame=frame,
            target=str(target.values.name),
            truth=truth.to_numpy(),
            train=train,
            test=test,
            categorical=[column.name for column, each in decisions if each.kind == "category"],
            classes=target.classes,
            ignored=[column.name for column, _ in unused if column.name or column.filled],
            dropped=[name for name in dropped if name not in frame],
            groups=hashes,
            notes=self._notes,
            missing_words={x.name: x.missing_words for x in found if x.missing_words},
            dates=[column.name for column, each in decisions if each.kind == "date"],
            texts=[column.name for column, each in decisions if each.kind == "text"],
            notations={field.name: field.notation for field in found if field.notation},
            target_unit=target.unit,
        )
