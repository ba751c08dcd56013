"""Reads the rows of `--test` as the training file's were read. They decide nothing."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pandas as pd

from noskew.errors import NoskewError, listing, shown
from noskew.preprocessing.columns.category import CategoryType
from noskew.preprocessing.columns.date import DateFormat
from noskew.progress import say
from noskew.schema import Feature, Task, category_key
from noskew.training.data import fields, quantities, roles
from noskew.training.data.columns import Column
from noskew.training.data.dataset import Dataset, only_numbers
from noskew.training.data.decisions import Decision
from noskew.training.data.problems import Problems
from noskew.training.data.sources import Source, place_of, required
from noskew.training.data.target import labelled_rows
from noskew.training.evaluation import Numbers


def with_test_rows(dataset: Dataset, names: list[str], source: Source) -> Dataset:
    """The data set's rows, and the source's as test rows after them. `names` are its fields."""
    notes: list[str] = []
    target_place = required(dataset.target, source.names)
    if dataset.target_unit:
        columns = list(source.columns)
        columns[target_place] = quantities.read_units(columns[target_place], [dataset.target_unit])
        source = replace(source, columns=columns)
    task: Task = "classification" if dataset.classes else "regression"
    rows = labelled_rows(source, target_place, task, False, notes.append)
    weights = np.ones(len(rows))
    weight_place = place_of(dataset.weight_column, source.names) if dataset.weight_column else None
    if weight_place is not None:
        weights = roles.read_weights(source, weight_place, rows)
        rows, weights = rows[weights > 0], weights[weights > 0]
    elif dataset.weight_column:
        notes.append(f"it lacks {shown(dataset.weight_column)}, so its rows count equally")
    if not len(rows):
        raise NoskewError("no row has a target")

    problems = Problems(source.misfits)
    values = []
    for name in names:
        with problems.gathered():
            values += _field(Column(source, required(name, source.names), rows), name, dataset)
    with problems.gathered():
        truth = _truth(Column(source, target_place, rows), dataset)
    problems.raise_any()
    frame = pd.concat([dataset.frame, pd.concat(values, axis=1)], ignore_index=True)
    notes = [f"the test file: {note}" for note in [*source.notes, *notes]]
    notes.append(f"the scores are from the test file's {len(rows):,} rows, which are not learned")
    for note in notes:
        say(note)
    return replace(
        dataset,
        frame=frame,
        truth=np.concatenate([dataset.truth, truth]),
        train=np.arange(len(dataset.frame)),
        test=np.arange(len(dataset.frame), len(frame)),
        split=msgspec.structs.replace(dataset.split, kind="file"),
        groups=None,
        weights=None if dataset.weights is None else np.concatenate([dataset.weights, weights]),
        notes=[*dataset.notes, *notes],
    )


def _field(column: Column, name: str, dataset: Dataset) -> list[pd.Series]:
    column.name = name
    notation = dataset.notations.get(name)
    if not column.filled:
        return [pd.Series(column.numbers(), dtype=dataset.frame[name].dtype)]
    if name in dataset.texts:
        return fields.read_field(column, Decision("text"), None, set()).columns
    if notation and name in dataset.dates:
        order = msgspec.convert(notation.notation, DateFormat).order
        return fields.read_field(
            column, Decision("date"), None, {order} if order else set()
        ).columns
    if dataset.frame[name].dtype == object:
        return [column.categories(as_text=True)]
    in_units = column
    if notation:
        in_units = column.reread(partial(quantities.read_units, units=notation.units))
    missing_words = set(map(category_key, dataset.missing_words.get(name, [])))
    if not missing_words.issuperset(map(category_key, in_units.stray_cells)):
        raise NoskewError(in_units.strays())
    return fields.read_field(column, Decision("number", "as trained"), notation, set()).columns


def _truth(column: Column, dataset: Dataset) -> Numbers:
    if not dataset.classes:
        return np.asarray(only_numbers(column))
    classes = CategoryType(Feature("", "string", categories=list(dataset.classes)))
    positions = np.asarray(column.mapped(classes.read_cell, float))
    for cell in column.cell_counts:
        if not classes.read_cell(cell) >= 0:
            known = listing(dataset.classes)
            raise NoskewError(
                f"{column.where(cell)} is none of the training file's classes, {known}"
            )
    return positions.astype(np.int64)
