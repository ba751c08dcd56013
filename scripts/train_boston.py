"""Train `boston` on Boston housing."""

import numpy as np
import pandas as pd

from noskew.cli.main import run
from noskew.training.data import dataset
from noskew.training.job import Job, download, file_sha256, recipe_options
from noskew.training.table.committee import Shape
from noskew.training.table.learner import Network
from noskew.training.table.trainer import train_table

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/boston_housing.npz"
SHA256 = "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5"
COLUMNS = ["crim", "zn", "indus", "chas", "nox", "rm", "age", "dis", "rad", "tax", "ptratio", "b", "lstat", "medv"]
NETWORK = Network(Shape((64, 64), 2000, 400, rate=0.01, decay=0.2, noise=0.08), robustness=0.3, taught=True)
CAUTION = (
    "The field b is derived from the share of Black residents, on the authors' assumption that race affects prices. "
    "For that reason scikit-learn withdrew this data set and Keras discourages it. Use this model as an example only."
)


def main() -> None:
    options = recipe_options(__doc__, "boston_housing.npz, or the same rows as CSV (default: download it)").parse_args()
    path = options.data or download(URL, SHA256)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            frame = pd.DataFrame(np.column_stack([arrays["x"], arrays["y"]]), columns=COLUMNS)
    else:
        frame = dataset.numeric_frame(path, COLUMNS)
    job = Job(
        "boston",
        options.models,
        options.seed,
        file_sha256(path),
        "The median value of homes in a Boston tract in the 1970s, in thousands of dollars.",
        "Data: Harrison and Rubinfeld 1978, by way of StatLib; no licence is stated.",
        [CAUTION],
    )
    train_table(job, dataset.shuffled(frame, "medv"), NETWORK)


if __name__ == "__main__":
    run(main)
