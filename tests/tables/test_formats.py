"""Workbooks, Parquet, JSON and archives."""

import bz2
import datetime
import gzip
import io
import tempfile
import zipfile
from contextlib import ExitStack

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from noskew.errors import InvalidInput, TooLarge
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.reader import open_table

FRAME = pd.DataFrame({"town": ["Paris", "Köln", "Oslo"], "price": [1.5, 20.25, 3.0]})
ROWS = FRAME.values.tolist()
LIMIT = 1 << 20


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), file := io.BytesIO(), store_schema=False)
    return file.getvalue()


def test_a_workbook_is_read_from_its_visible_sheet_with_the_table(read):
    book = openpyxl.Workbook()
    for row in (["town", "price"], ["stale", 0]):
        book.active.append(row)
    book.active.sheet_state = "hidden"
    book.create_sheet("Cover").append(["Price"])
    sheet = book.create_sheet("Data")
    for row in ([], [], ["town", "price", "sold"], ["Paris", 2.0, datetime.date(2024, 1, 7)]):
        sheet.append([None, *row])
    book.active = 2
    found = read(saved(book))
    assert (found.rows, found.lines) == ([["Paris", 2, "2024-01-07"]], [4])
    assert "'Data' is read" in found.notes


def test_parquet_has_no_stored_index_and_no_bytes(read):
    frame = FRAME.assign(town=FRAME.town.str.encode("utf-8")).astype({"price": "float32"})
    found = read(frame.set_axis([3, 7, 8]).to_parquet())
    assert (found.header, found.rows) == (["town", "price"], ROWS)


def test_parquet_dates_are_iso_text_and_long_numbers_stay_whole(read):
    moment = pa.array([datetime.datetime(2024, 1, 7, 8, 30)], pa.timestamp("ns"))
    found = read(as_parquet(day=[datetime.date(2024, 1, 7)], time=moment, price=[10**17 + 1]))
    assert found.rows == [["2024-01-07", "2024-01-07 08:30:00", "100000000000000001"]]


def test_a_folder_of_parquet_parts_is_one_table(read, tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["town"], index=False)
    (tmp_path / "_SUCCESS").touch()
    assert sorted(row[::-1] for row in read(tmp_path).rows) == sorted(ROWS)


@pytest.mark.parametrize("style", [{"indent": 2}, {"lines": True}, {}])
def test_json_records_may_span_chunks(read, style):
    frame = pd.concat([FRAME] * 1500)
    assert read(frame.to_json(orient="records", **style)).rows == ROWS * 1500


def test_a_key_that_a_record_lacks_is_a_missing_value(read):
    assert read('{"price": 1}\n\n{"town": "Oslo"}').rows == [[1, ""], ["", "Oslo"]]


def test_a_zip_may_hold_notes_beside_its_table(read):
    files = {"a/README.txt": "hi", "__MACOSX/a/._t.csv": "x", "a/t.csv": "price\n1\n"}
    assert read(zipped(files)).rows == [["1"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"a.csv": "price\n1\n", "b.csv": "price\n2\n"}), "one table.*'a.csv', 'b.csv'"),
        (gzip.compress(b"price\n1\n" * 99)[:-12], "damaged"),
        (zipped({"xl/workbook.xml": "<"}), "not a workbook"),
        (FRAME.to_parquet()[:-20], "not a Parquet file"),
        ('[{"price": 1},\n{"price": 2}', "cut short at line 2"),
        ('{"price": 1, "price": 2}', "'price' stands twice"),
        ('{"price": 1}\n7', "line 2 is not a JSON object"),
        ('// export\n{"price": 1, "town": "Oslo"}', "line 1 is not a JSON object"),
        (FRAME.to_json(), "orient='records'"),
        ("<!DOCTYPE html><html>", "web page"),
        ("\n , \n", "empty"),
    ],
    ids=range(11),
)
def test_an_unreadable_file_is_refused_for_its_true_reason(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content)


def far_corner():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "price"
    return saved(book)


def repeated_text():
    book = openpyxl.Workbook()
    for _ in range(200):
        book.active.append(["x" * 30_000])
    return saved(book)


def repeated_in_parquet():
    return as_parquet(price=pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 100_000]))


def delta_parquet(texts):
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    parquet.write_table(pa.table({"price": texts}), file := io.BytesIO(), **options)
    return file.getvalue()


def understated_parquet():
    """Its page inflates to 3 MB, though its footer says 1 byte."""
    frame = pd.DataFrame({"price": [1], "note": ["x" * 3_000_000]})
    content = frame.to_parquet(compression="zstd", write_statistics=False)
    size = parquet.read_metadata(io.BytesIO(content)).row_group(0).column(1).total_uncompressed_size
    stated = bytes(
        (2 * size >> shift) & 127 | (128 if shift < 21 else 0) for shift in (0, 7, 14, 21)
    )
    assert content.count(stated) == 1
    return content.replace(stated, b"\x82\x80\x80\x00")


def test_a_parquet_footer_is_not_trusted_for_the_size():
    options = ReadOptions(max_bytes=LIMIT)
    with pytest.raises(TooLarge):  # on opening, and so before the page is inflated
        open_table(io.BytesIO(understated_parquet()), Expected(), options, ExitStack())


def test_delta_encoded_parquet_is_read_under_a_limit_too(read):
    assert read(delta_parquet(["Paris", "Parma"]), max_bytes=LIMIT).rows == [["Paris"], ["Parma"]]


def test_bzip2_is_read_at_any_level(read):
    assert read(bz2.compress(b"price\n7\n", 1)).rows == [["7"]]


BOMBS = {
    "Parquet of one long text, as deltas": lambda: delta_parquet(["x" * 20_000] * 100),
    "gzip": lambda: gzip.compress(b"1\n" * LIMIT),
    "zip": lambda: zipped({"a.csv": "1\n" * LIMIT}),
    "gzip in zip": lambda: zipped({"a.csv.gz": gzip.compress(b"1\n" * LIMIT)}),
    "short rows": lambda: "price" + ",a" * 5000 + "\n1" * 5000,
    "JSON whose keys all differ": lambda: "".join(f'{{"{key}": 1}}' for key in range(5000)),
    "a sheet with a far corner": far_corner,
    "a sheet of one long text": repeated_text,
    "Parquet of nulls": lambda: as_parquet(price=pa.nulls(10**7, pa.int8())),
    "Parquet of one long text": repeated_in_parquet,
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_file_that_inflates_past_the_limit_is_too_large(read, bomb):
    content = BOMBS[bomb]()
    assert len(content) < LIMIT
    with pytest.raises(TooLarge):
        read(content, max_bytes=LIMIT)


def test_with_a_limit_no_temporary_file_is_needed(read, monkeypatch):
    FRAME.to_excel(book := io.BytesIO(), index=False)
    contents = [zipped({"a.xlsx": book.getvalue()}), gzip.compress(FRAME.to_parquet())]
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    for content in contents:
        assert read(content, max_bytes=LIMIT).rows == ROWS
