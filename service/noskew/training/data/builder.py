"""Makes a data set of a user's table. It tells each decision, or else all of the problems."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.predictor.table_input import expected_of
from noskew.progress import say
from noskew.tables.dates import Order
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.table import Table
from noskew.training.data import entities, fields, retraining, roles, sources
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
from noskew.training.data.testing_file import with_test_rows

_AS_ASKED = "as asked"


def read_dataset(
    path: Path | Table, options: TrainOptions, reading: ReadOptions, live: Manifest | None = None
) -> Dataset:
    known = expected_of(live) if live else Expected()
    expected = Expected([options.target, *known.names], known.categories)
    builder = _Builder(sources.read(path, expected, reading), options, live)
    dataset = retraining.inherit(builder.build(), options, live)
    if options.test is None:
        return dataset
    test = Path(options.test) if isinstance(options.test, str) else options.test
    source = sources.read(test, Expected([dataset.target, *builder.field_names]), reading)
    try:
        return replace(dataset, test_file=with_test_rows(dataset, builder.field_names, source))
    except NoskewError as error:
        raise NoskewError(f"--test: {error}") from None


class _Builder:
    def __init__(self, source: Source, options: TrainOptions, live: Manifest | None) -> None:
        self._source = source
        self._names = source.names
        self._kept = None if options.force else live  # the version whose fields and task are kept
        self._dropped_before = live.dropped if live else []
        self._problems = Problems(source.misfits)
        self._notes: list[str] = []
        self._options = roles.with_live_choices(options, live, self._names, self._note)
        self._asks_statistic = options.predict is not None
        self._roles: dict[str, int] = {}  # the columns of --weight, --time and --group
        self._weights: NDArray[np.float64] | None = None
        self.field_names: list[str] = []

    def _note(self, text: str) -> None:
        self._notes.append(text)
        say(text)

    def build(self) -> Dataset:
        for text in self._source.notes:
            self._note(text)
        asked = self._asked()
        target_place = self._target_place(asked)
        self._find_roles(asked, target_place)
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
        self.field_names = [field.name for field in found]
        named = {option: columns[place] for option, place in self._roles.items()}
        return self._dataset(found, target, by_column, named)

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

    def _find_roles(self, asked: dict[int, Decision], target_place: int) -> None:
        """Weights are no input. Nor is a group, unless an option or the live version says so."""
        live_fields = [feature.name for feature in self._kept.features] if self._kept else []
        for option in ("weight", "time", "group"):
            name = getattr(self._options, option)
            if name is None or (name == roles.NONE and option != "weight"):
                continue
            with self._problems.gathered():
                place = required(name, self._names)
                is_field = place in asked and asked[place].kind != "unused"
                if place == target_place or (option == "weight" and is_field):
                    raise NoskewError(f"{shown(name)} is named in two options that disagree")
                self._roles[option] = place
                if option == "weight":
                    asked[place] = Decision("unused", "it holds the rows' weights")
                elif option == "group" and place_of(name, live_fields) is None:
                    asked.setdefault(place, Decision("unused", "the model is for new ones"))

    def _columns(self, target_place: int, drops_strays: bool) -> dict[int, Column]:
        """Every column, over the rows that have a target."""
        task = self._options.task or (self._kept.task if self._kept else None)
        source = with_target_unit(self._source, target_place, task, self._kept)
        if self._kept and not any(isinstance(label, str) for label in self._kept.classes):
            task = None  # the live classes are numbers, so a word among them is no new class
        rows = labelled_rows(source, target_place, task, drops_strays, self._note)
        if "weight" in self._roles:
            with self._problems.gathered():
                weights = roles.read_weights(source, self._roles["weight"], rows)
                if not weights.all():
                    self._note(f"{(weights == 0).sum():,} rows are left out: their weight is 0")
                rows, self._weights = rows[weights > 0], weights[weights > 0]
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
        self,
        found: list[Field],
        target: Target,
        decisions: list[tuple[Column, Decision]],
        named: dict[str, Column],
    ) -> Dataset:
        frame = pd.concat([column for field in found for column in field.columns], axis=1)
        options = self._options
        if target.classes and self._asks_statistic:
            raise NoskewError("--predict is for a regression, and this target has classes")
        dates = [column.name for column, each in decisions if each.kind == "date"]
        sides, split, how = roles.choose_split(frame, target.values, dates, named, options)
        use = "calibrate" if options.test is not None else "test"
        self._note(f"{len(sides.train):,} rows train and {len(sides.test):,} {use}, {how}")
        predicts = options.predict or "mean"
        if not target.classes:
            self._note(roles.PREDICTS[predicts])
        truth = target.values
        if target.classes:
            truth = truth.map({label: at for at, label in enumerate(target.classes)})
        unused = [pair for pair in decisions if pair[1].kind == "unused"]
        dropped_now = [column.name for column, decision in unused if decision.reason == _AS_ASKED]
        dropped = dict.fromkeys([*self._dropped_before, *dropped_now])
        may_be_ids = {x.name: x.columns[0] for x in found if not x.notation}
        may_be_ids |= {x.name: x.categories() for x, _ in unused if x.name and x.filled}
        for column in named.values():
            may_be_ids.pop(column.name, None)
        return Dataset(
            frame=frame,
            target=str(target.values.name),
            truth=truth.to_numpy(),
            train=sides.train,
            test=sides.test,
            categorical=[column.name for column, each in decisions if each.kind == "category"],
            classes=target.classes,
            ignored=[column.name for column, _ in unused if column.name or column.filled],
            dropped=[name for name in dropped if name not in frame],
            groups=sides.groups,
            notes=self._notes,
            missing_words={x.name: x.missing_words for x in found if x.missing_words},
            dates=dates,
            texts=[column.name for column, each in decisions if each.kind == "text"],
            notations={field.name: field.notation for field in found if field.notation},
            target_unit=target.unit,
            predicts=predicts,
            weights=self._weights,
            weight_column=named["weight"].name if "weight" in named else None,
            split=split,
            entities={} if options.group else entities.candidates(may_be_ids, target.values),
        )
