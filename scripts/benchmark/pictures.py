"""Counts the MNIST test digits that are still read once they are on the pages of tests/pages.py."""

import argparse
import csv
import gzip
import runpy
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from bodies import real_rows
from markdown_table import print_table
from servers import ROOT

import noskew
from noskew.errors import InvalidInput


def count_answers(title: str, files: list[bytes], labels: Iterable[int]) -> list[str]:
    model = noskew.load("digits", ROOT / "models", version=1)
    right = silently_wrong = 0
    for file, label in zip(files, labels, strict=True):
        try:
            answer = model.predict(file)
        except InvalidInput:
            continue
        if answer["prediction"] == label:
            right += 1
        elif not answer["warnings"]:
            silently_wrong += 1
    return [title, f"{len(files):,}", f"{right:,}", f"{silently_wrong:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--count", type=int, default=100, help="digits per variation")
    options = parser.parse_args()

    folder = options.data / "practice-digits"
    listed = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    files = [(folder / each["file"]).read_bytes() for each in listed]
    rows = [count_answers("real files", files, [int(each["label"]) for each in listed])]

    digits = real_rows(options.data)["digits"].reshape(-1, 28, 28)
    label_file = options.data / "mnist" / "t10k-labels-idx1-ubyte.gz"
    labels = np.frombuffer(gzip.decompress(label_file.read_bytes()), np.uint8, offset=8)
    random = np.random.default_rng(0)
    variations = runpy.run_path(str(ROOT / "tests" / "pages.py"))["VARIATIONS"]
    for title, put_on_page in variations.items():
        count = len(digits) if title == "as it is" else options.count
        chosen = random.permutation(len(digits))[:count]
        files = [put_on_page(digit, random) for digit in digits[chosen]]
        rows.append(count_answers(title, files, labels[chosen]))
    print_table(["Pictures", "Files", "Right", "Wrong without a warning"], rows)


if __name__ == "__main__":
    main()
