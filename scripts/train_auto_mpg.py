"""Train `auto-mpg` on Auto MPG."""

import pandas as pd

from noskew.cli.main import run
from noskew.training.data import dataset
from noskew.training.job import Job, download, file_sha256, recipe_options
from noskew.training.table.committee import Shape
from noskew.training.table.learner import Network
from noskew.training.table.trainer import train_table

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/auto-mpg/auto-mpg.data"
SHA256 = "48b830e11feee5572525f8f1691ddb9d38d3d7b7063edcd8fca672c2a5e17d8d"
COLUMNS = ["mpg", "cylinders", "displacement", "horsepower", "weight", "acceleration", "model_year", "origin"]
NETWORK = Network(Shape((64, 64), 2000, rate=0.01, decay=0.3, noise=0.1, activation="silu"), robustness=0.1)


def main() -> None:
    options = recipe_options(__doc__, "auto-mpg.data, or a headed CSV of it (default: download it)").parse_args()
    path = options.data or download(URL, SHA256)
    if path.suffix == ".data":
        frame = pd.read_csv(path, sep=r"\s+", names=[*COLUMNS, "name"], na_values="?")[COLUMNS]
    else:
        frame = dataset.numeric_frame(path, COLUMNS)
    job = Job(
        "auto-mpg",
        options.models,
        options.seed,
        file_sha256(path),
        "A 1970 to 1982 car's miles per gallon in town. Origin is 1 for the USA, 2 for Europe and 3 for Japan.",
        "Data: Auto MPG, R. Quinlan 1993, UCI Machine Learning Repository, doi:10.24432/C5859H, CC BY 4.0.",
    )
    train_table(job, dataset.shuffled(frame, "mpg", ["name"], categorical=["origin"]), NETWORK)


if __name__ == "__main__":
    run(main)
