"""A table, written in any way and cut into any blocks, is the same by every route."""

import csv
import gzip
import io
import zipfile
from contextlib import ExitStack
from unittest import mock

import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import noskew
from noskew import registry
from noskew.cli import predict as command
from noskew.errors import InvalidInput, NoskewError
from noskew.predictor import table_output
from noskew.predictor.table_input import TableInput
from noskew.tables.options import ReadOptions
from noskew.training.data import sources
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from support import CAR, HOME, MPG, homes

CSV = {"content-type": "text/csv", "accept": "text/csv"}
COLUMNS = [*HOME, "price"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def as_xls(frame):
    book = xlwt.Workbook()
    sheet = book.add_sheet("homes")
    for row, values in enumerate([list(frame), *frame.values.tolist()]):
        for at, value in enumerate(values):
            sheet.write(row, at, value if value == value else "")
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_xlsx(frame):
    frame.to_excel(file := io.BytesIO(), index=False, startrow=2, engine="openpyxl")
    return file.getvalue()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("homes", content)
    return file.getvalue()


TYPED = [
    as_xls,
    as_xlsx,
    lambda frame: frame.to_parquet(),
    lambda frame: frame.to_json(orient="records", lines=True).encode(),
    lambda frame: frame.to_json(orient="records", indent=1).encode(),
]


@st.composite
def as_text(draw, frame):
    """The file, and the options that it needs."""
    separator = draw(st.sampled_from(",;\t| "))
    has_header = draw(st.sampled_from([True, True, False]))
    text = frame.to_csv(
        index=False,
        header=has_header,
        sep=separator,
        decimal=draw(st.sampled_from(".,")),
        na_rep=draw(st.sampled_from(["?", "NA"] + [""] * (separator != " "))),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    lines = text.splitlines()
    if has_header:
        lines.insert(draw(st.integers(2, len(frame))), draw(st.sampled_from(["", lines[0]])))
        lines[:0] = draw(st.sampled_from([[], ["Homes sold", ""]]))
    lines += draw(st.sampled_from([[], [""], ["", "Source: own survey"]]))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines)
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return text.encode(encoding), {} if has_header else {"columns": ",".join(COLUMNS)}


def by_every_route(server, models, folder, name, content, query, size):
    """What the command writes, the server answers and training reads; or each one's refusal."""
    path, output = folder / "in", folder / "out.csv"
    path.write_bytes(content)
    columns = query["columns"].split(",") if "columns" in query else None
    options = ReadOptions(query.get("encoding"), query.get("decimal"), columns)
    try:
        with mock.patch.object(command, "_BLOCK_CHARACTERS", size):
            command.predict(name, [str(path)], str(models), str(output), None, False, options)
        written = rows_of(output.read_bytes().decode())
    except NoskewError as error:
        written = str(error)
    try:
        with mock.patch.object(sources, "_BLOCK_CHARACTERS", size):
            learned = read_dataset(path, TrainOptions("price"), options).frame
    except NoskewError as error:
        learned = str(error)
    reply = server.post(
        f"/models/{name}/predict",
        params=query,
        files={"file": content},
        headers={"accept": "text/csv"},
    )
    answered = rows_of(reply.text) if reply.status_code == 200 else reply.json()["detail"][0]["msg"]
    return written, answered, learned


def test_a_table_gives_the_same_answers_by_every_route(server, models, tmp_path):
    model = noskew.load("homes", models)

    @settings(max_examples=80)
    @given(st.data(), st.integers(0, 5), st.integers(1, 6000))
    def check(data, seed, size):
        frame = homes(90, seed)[COLUMNS].iloc[6:].reset_index(drop=True)
        typed = st.sampled_from(TYPED).map(lambda save: (save(frame), {}))
        content, query = data.draw(st.one_of(as_text(frame), as_text(frame), typed))
        content = data.draw(st.sampled_from([bytes, bytes, gzip.compress, zipped]))(content)
        written, answered, learned = by_every_route(
            server, models, tmp_path, "homes", content, query, size
        )
        expected = model.predict(frame)["predictions"]
        assert [float(row["prediction"]) for row in written] == expected
        assert answered == written
        pd.testing.assert_frame_equal(
            learned, frame[list(HOME)], check_dtype=False, check_exact=True
        )

    check()


def test_a_damaged_table_gets_the_same_refusal_by_every_route(server, models, tmp_path):
    lines = homes(60)[COLUMNS].to_csv(index=False).encode().splitlines()
    damages = [lambda x: b'"' + x, lambda x: x + b"\xe9", lambda x: x + b",", lambda x: b"1," + x]

    @settings(max_examples=30)
    @given(st.sampled_from(damages), st.integers(1, 60), st.integers(1, 3000))
    def check(damage, at, size):
        content = b"\n".join([*lines[:at], damage(lines[at]), *lines[at + 1 :]])
        written, answered, learned = by_every_route(
            server, models, tmp_path, "homes", content, {}, size
        )
        if isinstance(written, list):  # one row is refused, and keeps its place
            assert answered == written
            written = answered = written[at - 1]["error"]
        for refusal in (written, answered, learned):
            assert f"line {at + 1}" in refusal

    check()


def test_a_late_cell_gives_one_reading_by_every_route(server, models, tmp_path):
    row = "\t".join(map(str, CAR.values())).replace("78945", "78.945")
    text = "\n".join(["\t".join(CAR), *[row] * 3000, row.replace("\t14\t", "\t14,5\t")])
    written, answered, _ = by_every_route(
        server, models, tmp_path, "car-price", text.encode(), {}, 1 << 18
    )
    expected = server.answer("car-price", [CAR, CAR | {"economy": 14.5}])["predictions"]
    assert [float(row["prediction"]) for row in written] == [expected[0]] * 3000 + expected[1:]
    assert answered == written


def test_over_http_a_message_names_the_query_parameter(server):
    def post(content, query="", content_type="text/csv"):
        headers = {"content-type": content_type}
        return server.post(f"/models/car-price/predict{query}", content=content, headers=headers)

    expected = server.answer("car-price", [CAR])
    row = ",".join(map(str, CAR.values()))
    assert "?columns=" in post(row).text
    assert post(row, "?columns=" + ",".join(CAR)).json() == expected
    polish = f"[id],{','.join(CAR)}\nŁąka,{row}".encode("cp1250")
    assert "?encoding=cp1250" in post(polish).text
    by_query = post(polish, "?encoding=cp1250").json()
    assert by_query["predictions"] == expected["predictions"]
    assert post(polish, content_type="text/csv; charset=windows-1250").json() == by_query
    mixed = f"{';'.join(CAR)}\n" + "3;78.945;1;2;14.5;177;73;123\n" * 2
    assert "?decimal=," in post(mixed).text
    assert post(mixed, "?decimal=.").status_code == 200
    assert (
        post(gzip.compress(b"1\n" * (20 << 20)), content_type="application/gzip").status_code == 413
    )


TOKENS = [
    *("", "nan", "inf", "1e999", "NA", "1_0", " ", '"', '""', ",", "\n", "\r\n", "=1", "-x", "-1"),
    *(
        "0x1",
        "#",
        "１",
        "\x0c",
        "5%",
        "null",
        "],[",
        "[",
        "-0",
        ".",
        '"7"',
        "-",
        "1 2",
        "05",
        "\n\n",
    ),
]


@pytest.mark.parametrize("swap", [{}, {",": ";", ".": ","}, {",": "\t"}])
@pytest.mark.parametrize(
    ("name", "head", "rows"),
    [
        (
            "homes",
            "area,rooms,age,town,plot,garage,note\n80.5,3,20.5,Ås,007,None,x\n",
            '70,2,,"Köln",7,Single,"a, ""b"""\n"90.25",4,3.5,Paris,012,,-1\n',
        ),
        (
            "auto-mpg",
            f"id,{','.join(MPG)}\n1,4,120.5,90.5,2400,16,78,3\n",
            "-2,4,99,88.25,2000,16,70,1\n3,8,3e2,150,4000,11.5,70,2\n,4,99,,2000,16,70,1\n",
        ),
    ],
    ids=["homes", "auto-mpg"],
)
def test_the_shortcut_agrees_with_the_csv_module(models, name, head, rows, swap):
    predictor = registry.load(models, name, 1)
    kinds = set()

    def scored(text, size, has_shortcut):
        file = io.BytesIO(text.translate(str.maketrans(swap)).encode())
        try:
            table = TableInput(predictor, file, ReadOptions(), ExitStack())
            if not has_shortcut:
                table._selection = lambda: None
            blocks = list(table.blocks(size))
        except InvalidInput as error:
            return str(error)
        kinds.update(type(block.rows).__name__ for block in blocks)
        written = [table_output.csv_rows(x.lines, predictor.predict(x.batch)) for x in blocks]
        return list(csv.reader(io.StringIO(b"".join(written).decode(), newline="")))

    edit = st.tuples(st.integers(0, len(rows)), st.integers(0, 3), st.sampled_from(TOKENS))

    @settings(max_examples=250)
    @given(st.lists(edit, max_size=2), st.sampled_from([1, 40, 1000]))
    def check(edits, size):
        text = rows
        for start, length, token in edits:
            text = text[:start] + token + text[start + length :]
        assert scored(head + text, size, True) == scored(head + text, 1000, False)

    check()
    assert kinds == {"Block", "PlainBlock"}
