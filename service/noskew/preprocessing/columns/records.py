"""The general decoder: records and columns of Python values into a batch, with every error."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.errors import MAX_ERRORS, Finding, InvalidInput, listing, shown
from noskew.preprocessing.batch import GAP, Batch, Values
from noskew.preprocessing.columns.base import ColumnType, Reading, as_cells
from noskew.preprocessing.columns.number import number, plain_numbers
from noskew.preprocessing.columns.record_ids import ID, add_ids
from noskew.preprocessing.columns.types import column_type
from noskew.schema import Schema, name_key

EMPTY = "the batch is empty: send at least one record"


class Repeated(dict[str, Any]):
    """An object in which some key stood twice. `names` has every key as it was written."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.names = tuple(name for name, _ in pairs)


def row_layout(types: Sequence[ColumnType]) -> NDArray[np.intp]:
    """The field of each value in a batch's row: one for each field, and then the carried parts."""
    fields = np.arange(len(types))
    return np.concatenate([fields, fields.repeat([field.carried for field in types])])


class Records:
    """Reads the records of a table model."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.names = [feature.name for feature in schema.features]
        self.types = [column_type(feature) for feature in schema.features]
        field_of = row_layout(self.types)
        self.row_width = schema.width if schema.image else len(field_of)  # of a batch
        self._slots = [
            np.flatnonzero(field_of == at) if field.carried else at
            for at, field in enumerate(self.types)
        ]
        self._layouts = schema.layouts if all(field.takes_numbers for field in self.types) else []
        self._exact = {name: at for at, name in enumerate(self.names)}
        keys = Counter(map(name_key, self.names))  # fields such as t and T must be spelled exactly
        self._keys = {
            name_key(name): at for at, name in enumerate(self.names) if keys[name_key(name)] == 1
        }
        self._unused = {schema.target, *schema.ignored} - set(self.names)
        self._unused_keys = set(map(name_key, self._unused))

    def id_place(self, given: Sequence[object]) -> int | None:
        """Where `_id` stands among the given names. An older model may have it as a field."""
        return given.index(ID) if ID in given and ID not in self._exact else None

    def takes_numbers(self, layout: tuple[int, ...]) -> bool:
        """Whether numbers nested like this are a row of a batch as they stand."""
        return layout in self._layouts

    def match(
        self, given: Sequence[object], extras: bool
    ) -> tuple[list[int | None], list[Finding]]:
        """Where each feature stands among the given names, and what is wrong with those."""
        places: list[int | None] = [None] * len(self.names)
        faults, unknown = [], []
        id_place = self.id_place(given)
        for place, name in enumerate(map(str, given)):
            if id_place is not None and name == ID:
                if place != id_place:
                    faults.append(Finding((), ID, "duplicate_field", "is given twice"))
                continue
            key = name_key(name[:1000])
            at = None if name in self._unused else self._exact.get(name, self._keys.get(key))
            if at is None:
                if key not in self._unused_keys:
                    unknown.append(name)
            elif places[at] is None:
                places[at] = place
            else:
                faults.append(Finding((), self.names[at], "duplicate_field", "is given twice"))
        missing = [name for name, at in zip(self.names, places, strict=True) if at is None]
        likely = {name_key(name): name for name in missing or self.names} if unknown else {}
        guesses = {}
        for name in unknown[:MAX_ERRORS] if missing or not extras else ():
            near = difflib.get_close_matches(name_key(name[:80]), likely, n=1, cutoff=0.5)
            meant = likely[near[0]] if near else None
            guesses[meant] = f" (did you mean it by {shown(name)}?)"
            if not extras:
                hint = (
                    f"did you mean {shown(meant)}?"
                    if meant
                    else f"the fields are {listing(self.names)}"
                )
                faults.append(
                    Finding((), shown(name)[1:-1], "unknown_field", f"is not a field; {hint}")
                )
        for name in missing:
            faults.append(
                Finding(
                    (),
                    name,
                    "missing_field",
                    "is missing" + (guesses.get(name, "") if extras else ""),
                )
            )
        return places, faults

    def locate(self, given: Sequence[object], extras: bool = True) -> list[int]:
        places, faults = self.match(given, extras)
        if faults:
            raise InvalidInput(faults)
        return [place for place in places if place is not None]

    def columns(self, columns: Sequence[Sequence[Any]], ids: Sequence[Any] | None = None) -> Batch:
        """One column per feature, in order."""
        if len(set(map(len, columns))) > 1:  # NumPy would repeat a column of one value
            raise ValueError("the columns differ in length")
        batch = Batch(np.empty((len(columns[0]), self.row_width)))
        for at, (field, column) in enumerate(zip(self.types, columns, strict=True)):
            batch.values[:, self._slots[at]], errors, warnings = field.read(column)
            if errors or warnings:
                _add_findings(batch, at, errors, warnings)
            if not field.is_plain_number:
                batch.cells[at] = as_cells(column)
        if ids is not None:
            add_ids(batch, ids)
        return batch

    def put(self, batch: Batch, at: int, reading: Reading) -> None:
        """Fill in one field of all rows."""
        batch.values[:, self._slots[at]], errors, warnings = reading
        _add_findings(batch, at, errors, warnings)

    def array(self, rows: NDArray[Any]) -> Batch:
        """A NumPy array of rows. NaN is refused in it, as it is in a list."""
        is_plain = rows.dtype.kind in "iuf" and self.takes_numbers(rows.shape[1:])
        if is_plain and not np.isnan(rows).any():
            return Batch(rows.astype(np.float64).reshape(len(rows), -1))
        return self.records(rows.tolist())

    def records(self, records: Sequence[Any]) -> Batch:
        """Objects, or lists of values in order. Rows with the same keys are read together."""
        batch = Batch(np.full((len(records), self.row_width), GAP))
        raw_cells: dict[int, list[Any]] = defaultdict(lambda: [None] * len(records))
        groups: dict[tuple[object, ...] | int | None, list[int]] = defaultdict(list)
        for row, record in enumerate(records):
            if isinstance(record, (list, tuple)):
                groups[len(record)].append(row)
            elif isinstance(record, (dict, Mapping)):
                groups[record.names if isinstance(record, Repeated) else tuple(record)].append(row)
            else:
                groups[None].append(row)
        for form, rows in groups.items():
            if len(batch.errors) > MAX_ERRORS:  # no more would be listed, so the rest are not read
                batch.refuse(rows)
                continue
            if isinstance(form, tuple):
                places, faults = self.match(form, extras=False)
                batch.errors += [fault._replace(rows=rows) for fault in faults]
                keys: Sequence[Any] = [None if place is None else form[place] for place in places]
                if self.id_place(form) is not None:
                    add_ids(batch, [records[row][ID] for row in rows], rows)
            elif form == len(self.names):
                keys = range(form)
            else:
                batch.errors.append(self._misshapen(rows, form))
                batch.refuse(rows)
                continue
            alike, where = [records[row] for row in rows], np.array(rows)
            for at, (field, key) in enumerate(zip(self.types, keys, strict=True)):
                if key is None:
                    batch.refuse(rows, at)
                    continue
                cells = list(map(itemgetter(key), alike))
                values, errors, warnings = field.read(cells)
                batch.values[where[:, None] if field.carried else where, self._slots[at]] = values
                if errors or warnings:
                    _add_findings(batch, at, _among(errors, rows), _among(warnings, rows))
                if not field.is_plain_number:
                    column = raw_cells[at]
                    for row, cell in zip(rows, cells, strict=True):
                        column[row] = cell
        batch.cells.update(raw_cells)
        return batch

    def _misshapen(self, rows: list[int], length: int | None) -> Finding:
        wanted = f"{len(self.names)} values ({listing(self.names)})"
        if length is None:
            message = (
                f"a record is an object, or a list of {wanted}; "
                "one list of values is sent as [[...]]"
            )
            return Finding(rows, None, "not_a_record", message)
        return Finding(
            rows, None, "wrong_length", f"has {length} values, and the model takes {wanted}"
        )


def _among(findings: Sequence[Finding], rows: list[int]) -> list[Finding]:
    """The findings of some rows, under those rows' numbers in the whole batch."""
    return [each._replace(rows=[rows[at] for at in each.rows]) for each in findings]


def _add_findings(
    batch: Batch, at: int, errors: Sequence[Finding], warnings: Sequence[Finding]
) -> None:
    for error in errors:
        batch.refuse(error.rows, at)
    batch.errors += errors
    batch.warnings += warnings


class ImageRecords(Records):
    """Reads the records of an image model: pixels, or files to be decoded later."""

    def columns(self, columns: Sequence[Sequence[Any]], ids: Sequence[Any] | None = None) -> Batch:
        batch = self.records(columns[0])
        if ids is not None:
            add_ids(batch, ids)
        return batch

    def locate(self, given: Sequence[object], extras: bool = True) -> list[int]:
        return super().locate(
            ["pixels" if name_key(str(name)) == "image" else name for name in given], extras
        )

    def records(self, records: Sequence[Any]) -> Batch:
        batch = Batch(np.zeros((len(records), self.schema.width)))
        for row, record in enumerate(records):
            with batch.refusing(row):
                picture = self._picture(record)
                if isinstance(record, Mapping) and ID in record:
                    add_ids(batch, [record[ID]], [row])
                if isinstance(picture, bytes | str):
                    batch.files[row] = picture
                else:
                    batch.values[row] = self._pixels(picture)
            if len(batch.errors) > MAX_ERRORS:  # no more would be listed, so the rest are not read
                batch.refuse(range(row + 1, len(records)))
                break
        return batch

    def _picture(self, record: Any) -> Any:
        if not isinstance(record, Mapping):
            return record
        names = record.names if isinstance(record, Repeated) else tuple(record)
        return record[names[self.locate(names, extras=False)[0]]]

    def _pixels(self, nested: Any) -> Values:
        level, shape = [nested.tolist() if isinstance(nested, np.ndarray) else nested], []
        while level and set(map(type, level)) <= {list, tuple} and len(set(map(len, level))) == 1:
            shape.append(len(level[0]))
            level = list(islice(chain.from_iterable(level), self.schema.width))
        if tuple(shape) not in self.schema.layouts:
            wanted = " or ".join(" x ".join(map(str, layout)) for layout in self.schema.layouts)
            found = " x ".join(map(str, shape)) + " values" if shape else shown(nested)
            ragged = " of uneven length" if any(isinstance(each, list) for each in level) else ""
            message = f"must be {wanted} numbers, not {found}{ragged}"
            raise InvalidInput([Finding((), "pixels", "wrong_length", message)])
        values = plain_numbers(level)
        if values is None:
            values = np.array(list(map(number, level)), np.float64)
        finite = np.isfinite(values)
        if not finite.all():
            message = f"must be numbers from 0 to 255, not {shown(level[finite.argmin()])}"
            raise InvalidInput([Finding((), "pixels", "not_a_number", message)])
        return values
