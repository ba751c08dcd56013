"""Counts how many MNIST test digits are still read once they are put on the pages of tests/pages.py."""

import argparse
import csv
import gzip
import runpy
from pathlib import Path

import numpy as np
from compare import real_rows, table
from servers import ROOT

from noskew import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--count", type=int, default=100, help="digits per variation")
    options = parser.parse_args()
    predictor, random = registry.load(ROOT / "models", "digits", 1), np.random.default_rng(0)

    def row(title: str, files: list[bytes], labels: np.ndarray) -> list[str]:
        answers = predictor.predict(predictor.reader.records(files))
        flagged = {at for finding in answers.errors + answers.warnings for at in finding.rows}
        wrong = set(np.flatnonzero(answers.outputs.argmax(axis=1) != labels).tolist()) | answers.refused()
        return [title, *(f"{count:,}" for count in (len(files), len(files) - len(wrong), len(wrong - flagged)))]

    folder = options.data / "practice-digits"
    listed = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    files = [(folder / each["file"]).read_bytes() for each in listed]
    rows = [row("real files", files, np.array([int(each["label"]) for each in listed]))]
    digits = real_rows(options.data)["digits"].reshape(-1, 28, 28)
    labels = np.frombuffer(
        gzip.decompress((options.data / "mnist/t10k-labels-idx1-ubyte.gz").read_bytes())[8:], np.uint8
    )
    for title, page in runpy.run_path(str(ROOT / "tests" / "pages.py"))["VARIATIONS"].items():
        chosen = random.permutation(len(digits))[: None if title == "as it is" else options.count]
        rows.append(row(title, [page(digit, random) for digit in digits[chosen]], labels[chosen]))
    table(["Pictures", "Files", "Right", "Wrong without a warning"], rows)


if __name__ == "__main__":
    main()
