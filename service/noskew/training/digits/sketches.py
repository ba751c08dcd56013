"""Generated drawings: digits in styles that MNIST has few of, and pictures that are no digit."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.interpolate import make_interp_spline

from noskew.preprocessing.digits.layout import SIDE, mnist_layout

Pixels = NDArray[np.float32]

# A style is strokes separated by "|". A stroke is a smooth curve through points "xy" on a grid from
# 00 (top left) to 99 (bottom right).
STYLES = {
    0: ["40 12 15 28 49 78 85 72 40", "50 21 15 28 59 87 83 61 31", "40 12 16 49 76 72 40"],
    1: [
        "50 59",
        "23 50|50 59",
        "14 42 60|60 69",
        "32 50|50 59|29 89",
        "22 50|50 59|39 79",
        "31 50|50 59",
    ],
    2: [
        "12 30 60 72 55 19|19 89",
        "21 50 72 56 29 18 37 68 89",
        "10 60 72 44 17 29 89",
        "22 40 61 64 19|19 49 88",
    ],
    3: [
        "11 40 71 63 34|34 75 77 49 18",
        "10 70|70 34|34 75 77 49 18",
        "20 60 72 44|44 76 68 49 19",
    ],
    4: [
        "60 16|16 86|60 69",
        "20 15|15 75|70 79",
        "40 16|16 86|63 69",
        "10 13 35 74|70 79",
        "10 14|14 74|70 79",
    ],
    5: [
        "70 20|20 14|14 43 75 77 49 18",
        "80 20|20 24|24 54 76 68 49 19",
        "80 30 12 24 65 77 59 19",
    ],
    6: [
        "60 31 15 28 49 77 65 45 17",
        "71 50 22 16 39 69 87 65 35 16",
        "50 23 17 39 68 66 46 28",
        "30 14 18 49 87 65 46 49",
    ],
    7: [
        "10 80|80 39",
        "10 80|80 39|35 85",
        "12 10|10 80|80 49",
        "10 70|70 64 59|25 85",
        "11 40 70|70 69",
    ],
    8: [
        "71 40 21 33 66 78 49 18 26 63 71",
        "40 21 23 44 63 61 40|44 16 18 49 78 76 44",
        "60 20 13 66 68 39 27 53 80",
    ],
    9: [
        "71 40 11 13 44 72|71 75 68 49 18",
        "71 40 11 13 44 72|70 79",
        "72 44 13 21 50 72 65 39",
        "73 44 13 11 40 71 75 78 59 19",
    ],
}
_CANVAS = 96


def digits(count: int, random: np.random.Generator) -> tuple[Pixels, NDArray[np.int64]]:
    """Digits as a mouse or a European hand draws them, with their labels."""
    labels = random.integers(10, size=count)
    drawings = []
    for label in labels:
        jitter = random.normal(0, 0.33, (10, 10, 2))  # per grid point, so that strokes stay joined
        stretch = np.array([random.uniform(0.55, 1.15), 1])
        strokes = []
        for stroke in str(random.choice(STYLES[int(label)])).split("|"):
            grid = np.array([[int(point[0]), int(point[1])] for point in stroke.split()])
            strokes.append((grid + jitter[grid[:, 0], grid[:, 1]]) * stretch)
        drawings.append(_draw(strokes, random))
    return np.stack(drawings), labels


def non_digits(count: int, real: Pixels, random: np.random.Generator) -> Pixels:
    """Scribbles, noise, blots and rows of digits, on which a network should be unsure."""
    makers = [_scribble, _scribble, _zigzag, _noise]
    pictures = [makers[index % 4](random) for index in range(count * 4 // 5)]
    while len(pictures) < count:
        chosen = real[random.integers(len(real), size=random.integers(2, 4))]
        cropped = [digit[:, digit.max(axis=0) > 128] for digit in chosen]
        pictures.append(mnist_layout(np.hstack(cropped)))
    return np.stack(pictures)


def _scribble(random: np.random.Generator) -> Pixels:
    strokes = int(random.integers(1, 4))
    points = int(random.integers(10, 24)) // strokes + 1
    return _draw(list(random.uniform(0, 9, (strokes, points, 2))), random, widest=8)


def _zigzag(random: np.random.Generator) -> Pixels:
    corners = np.cumsum(random.normal(0, 1, (int(random.integers(12, 30)), 2)), axis=0)
    corners = (corners - corners.min(axis=0)) / np.ptp(corners, axis=0) * 9
    corners = (corners + random.uniform(0, 9, corners.shape)) / 2
    segments = [corners[start : start + 2] for start in range(len(corners) - 1)]
    return _draw(segments, random, widest=6)


def _noise(random: np.random.Generator) -> Pixels:
    grain = int(random.integers(7, SIDE + 1))
    coarse = Image.fromarray(random.random((grain, grain), np.float32))
    field = np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    threshold = np.quantile(field, random.uniform(0, 0.85))
    ink = ((field - threshold) * random.uniform(1, 8)).clip(0, 1)
    return mnist_layout(ink) if random.random() < 0.6 else ink * 255


def _draw(
    strokes: list[NDArray[np.float64]], random: np.random.Generator, widest: int = 12
) -> Pixels:
    image = Image.new("L", (_CANVAS, _CANVAS))
    pen = ImageDraw.Draw(image)
    width = int(random.integers(4, widest + 1))
    for points in strokes:
        steps = np.arange(len(points))
        curve = make_interp_spline(steps, points, k=min(2, len(points) - 1))
        path = curve(np.linspace(0, steps[-1], 6 * len(points))) * 7.5 + 14
        pen.line(path.ravel().tolist(), fill=255, width=width, joint="curve")
        for x, y in path[[0, -1]]:
            pen.circle((x, y), width / 2 - 0.5, fill=255)
    return mnist_layout(np.asarray(image, np.float32) / np.float32(255))
