import base64
import csv
import gzip
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

import noskew
import pages
from noskew.training.digits import sketches
from pages import encoded, inked, stroke
from support import DATA, SHIPPED, real_data
from support import noskew as command


@pytest.fixture(scope="module")
def digits():
    return noskew.load("digits", SHIPPED)


@pytest.fixture(scope="module")
def drawn():
    return sketches.digits(6, np.random.default_rng(2027))


@pytest.mark.parametrize("variation", pages.VARIATIONS)
def test_digits_as_people_draw_them(digits, drawn, variation):
    random = np.random.default_rng(0)
    files = [pages.VARIATIONS[variation](picture, random) for picture in drawn[0]]
    assert digits.predict(files)["predictions"] == drawn[1].tolist()


def test_all_exif_orientations(digits, seven):
    assert (
        digits.predict([pages.oriented(seven, turn) for turn in range(1, 9)])["predictions"]
        == [7] * 8
    )


def test_a_small_digit_in_a_large_photo(digits, seven):
    assert (
        digits.predict(encoded(inked(stroke(seven, 120, (4000, 3000), (50, 2800))), "JPEG"))[
            "prediction"
        ]
        == 7
    )


def test_every_way_to_send_a_file(server, seven):
    file = encoded(inked(stroke(seven)))
    text, url = base64.b64encode(file).decode(), "/models/digits/predict"
    expected = server.post(url, content=file).json()
    assert (expected["prediction"], expected["warnings"]) == (7, [])
    assert server.post(url, files={"file": file}).json() == expected
    for image in (text, base64.encodebytes(file).decode(), f"data:image/png;base64,{text}"):
        assert server.answer("digits", {"image": image}) == expected
    assert (
        server.post(url, files=[("a", file), ("a", file)]).json()["confidences"]
        == [expected["confidence"]] * 2
    )
    assert server.answer("digits", [{"image": text}, seven.tolist()])["predictions"] == [7, 7]


def test_the_command_line_keeps_a_bad_file_in_its_place(tmp_path, seven):
    (tmp_path / "=7.png").write_bytes(encoded(inked(stroke(seven))))
    (tmp_path / "text.png").write_text("hello")
    done = command(
        "predict",
        "digits",
        "text.png",
        "=7.png",
        "gone.png",
        "--models",
        SHIPPED,
        ok=False,
        cwd=tmp_path,
    )
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert list(rows[0])[:5] == ["file", "prediction", "confidence", "warnings", "error"]
    assert [(x["file"], x["prediction"], x["error"].split(":")[0]) for x in rows] == [
        ("text.png", "", "not_an_image"),
        ("'=7.png", "7", ""),
        ("gone.png", "", "unreadable"),
    ]


def test_blank_pages_are_refused(server):
    random, white = np.random.default_rng(0), Image.new("RGB", (400, 400), "white")
    blanks = [
        white,
        Image.new("RGBA", (99, 99)),
        Image.new("L", (1, 1)),
        pages.shaded(white, random, 0.5),
        pages.ruled(random, "blue", True, 3),
    ]
    for blank in [
        *blanks,
        pages.shaded(white, random, 0.02),
        pages.specked(white.copy(), random, 20, 3),
    ]:
        assert server.refusal("digits", encoded(blank))[0]["type"] == "blank"


def test_what_is_not_one_digit_gets_no_bare_answer(server, drawn):
    random = np.random.default_rng(0)
    pictures = [
        Image.fromarray(random.integers(0, 256, (side, side), np.uint8)) for side in (28, 200)
    ]
    for gap in (0, 3, 12):
        row = [each[:, each.max(axis=0) > 0] for each in drawn[0][:2]]
        pictures.append(
            Image.fromarray(
                np.pad(np.hstack([row[0], np.zeros((28, gap)), row[1]]), 4).astype(np.uint8)
            )
        )
    for _ in range(10):
        scribble = Image.new("L", (300, 300), 255)
        pictures.append(scribble)
        ImageDraw.Draw(scribble).line(random.uniform(30, 270, 40).tolist(), 0, 5)
    for picture in pictures:
        reply = server.post("/models/digits/predict", content=encoded(picture))
        if reply.status_code == 422:
            assert reply.json()["detail"][0]["type"] in ("blank", "several_digits")
        else:
            assert reply.json()["warnings"]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF"])
def test_truncated_files_are_refused(server, seven, kind):
    file = encoded(inked(stroke(seven)), kind)
    assert server.refusal("digits", file[: len(file) // 2])[0]["type"] in (
        "damaged_image",
        "not_an_image",
    )


def test_other_files_are_refused(server):
    assert server.refusal("digits", b"%PDF-1.7")[0]["type"] == "not_an_image"
    assert server.refusal("digits", {"image": "not base64!"})[0]["type"] == "not_base64"


@pytest.mark.parametrize("side", [4001, 60_000])
def test_too_many_pixels_are_refused_from_the_header(server, side):
    file = bytearray(encoded(Image.new("L", (8, 8))))
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    reply = server.post("/models/digits/predict", content=bytes(file))
    assert (reply.status_code, "pixels" in reply.text) == (413, True)


@real_data
def test_real_drawings(digits):
    folder = DATA / "practice-digits"
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    assert digits.predict([folder / row["file"] for row in rows])["predictions"] == [
        int(row["label"]) for row in rows
    ]


@pytest.fixture(scope="module")
def mnist():
    """The test set's pixels and labels."""
    paths = sorted((DATA / "mnist").glob("t10k-*"))
    pixel_bytes, label_bytes = (gzip.decompress(path.read_bytes()) for path in paths)
    pixels = np.frombuffer(pixel_bytes, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels, np.frombuffer(label_bytes, np.uint8, offset=8)


def expected_calibration_error(confidences, is_right):
    """Over 15 bins of equal width: how far the mean confidence is from the accuracy."""
    bins = np.digitize(confidences, np.linspace(0, 1, 16)[1:-1])
    error = 0
    for number in np.unique(bins):
        rows = bins == number
        error += rows.mean() * abs(confidences[rows].mean() - is_right[rows].mean())
    return error


@real_data
@pytest.mark.parametrize(("name", "least_accuracy"), [("digits", 0.996), ("digits-dense", 0.99)])
def test_the_digit_models_are_accurate_and_calibrated_as_their_cards_say(
    mnist, name, least_accuracy
):
    pixels, labels = mnist
    model = noskew.load(name, SHIPPED)
    served = model.predict(pixels)
    is_right = np.equal(served["predictions"], labels)
    calibration_error = expected_calibration_error(np.array(served["confidences"]), is_right)
    assert is_right.mean() >= least_accuracy
    assert calibration_error < 0.003
    assert model.card["metrics"]["accuracy"] == is_right.mean()
    assert model.card["metrics"]["calibration_error"] == pytest.approx(calibration_error, abs=1e-4)


@real_data
def test_mnist_is_read_from_files_almost_as_well_as_from_pixels(digits, mnist):
    pixels, labels = (each[::4] for each in mnist)
    files = [encoded(Image.fromarray(picture)) for picture in pixels]
    from_pixels = np.equal(digits.predict(pixels)["predictions"], labels).mean()
    from_files = np.equal(digits.predict(files)["predictions"], labels).mean()
    assert from_files >= from_pixels - 0.002
