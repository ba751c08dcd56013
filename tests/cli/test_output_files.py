"""What `noskew predict` writes, and that it destroys nothing."""

import io
import subprocess

import openpyxl
import pandas as pd
import pytest

import noskew
from support import CAR, NOSKEW, SHIPPED, environment
from support import noskew as command

CARS = pd.DataFrame([CAR, CAR | {"km": 60000}]).assign(note=["=1+1", "007"])


def shell(line, folder):
    line = line.replace("predict", f"{NOSKEW} predict car-price --models {SHIPPED}")
    return subprocess.run(line, shell=True, cwd=folder, env=environment(), capture_output=True)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv.gz", pd.read_csv),
        ("out.parquet", pd.read_parquet),
        ("out.XLSX", lambda path: pd.read_excel(path, engine="openpyxl", dtype={"note": str})),
    ],
)
def test_the_suffix_chooses_the_format(tmp_path, name, read):
    text = (
        CARS.to_csv(index=False, sep=";").replace("78945", "78.945") + "3;many;1;2;14;177;73;123;x"
    )
    (tmp_path / "in.csv").write_text(text)
    done = command(
        "predict", "car-price", "in.csv", "-o", name, "--models", SHIPPED, cwd=tmp_path, ok=False
    )
    assert "'78.945' in column 'km' is read as 78945" in done.stderr
    scored, expected = read(tmp_path / name), noskew.load("car-price", SHIPPED).predict(CARS)
    assert scored.prediction[:2].tolist() == expected["predictions"]
    assert scored[["lower", "upper"]][:2].values.tolist() == expected["intervals"]
    assert (scored.prediction.isna()[2], "'many'" in scored.error[2]) == (True, True)
    assert scored.note[1] == "007"
    if name != "out.csv.gz":
        assert scored.km[:2].tolist() == [78945, 60000]
    if name == "out.XLSX":
        formula = openpyxl.load_workbook(io.BytesIO((tmp_path / name).read_bytes())).active["I2"]
        assert (formula.value, formula.data_type) == ("=1+1", "s")


def test_parquet_keeps_its_types(tmp_path):
    frame = CARS.assign(sold=pd.to_datetime(["2024-01-07", "2024-02-08"]))
    frame.to_parquet(tmp_path / "in.parquet")
    assert shell("predict in.parquet -o out.parquet", tmp_path).returncode == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[list(frame)], frame)


@pytest.mark.parametrize("stream", ["/dev/stdout", "/dev/fd/1", "-"])
def test_appending_through_a_stream_keeps_what_was_there(tmp_path, stream):
    CARS.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "all.csv").write_text("earlier\n")
    assert shell(f"cat in.csv | predict - -o {stream} >> all.csv", tmp_path).returncode == 0
    lines = (tmp_path / "all.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("earlier", 4)


@pytest.mark.parametrize("line", ["predict - -o in.csv < in.csv", "predict in.csv >> in.csv"])
def test_an_input_behind_a_redirection_is_never_overwritten(tmp_path, line):
    (tmp_path / "in.csv").write_text(text := CARS.to_csv(index=False))
    assert b"one of the inputs" in shell(line, tmp_path).stderr
    assert (tmp_path / "in.csv").read_text() == text


def test_lenient_scores_what_training_never_saw(tmp_path):
    CARS.assign(km=[None, 60000]).to_csv(tmp_path / "in.csv", index=False)
    assert b"missing_value" in shell("predict in.csv", tmp_path).stdout
    done = shell("predict in.csv --lenient", tmp_path)
    scored = pd.read_csv(io.BytesIO(done.stdout))
    assert (done.returncode, scored.prediction.notna().all()) == (0, True)
    assert scored.warnings.notna().tolist() == [True, False]
