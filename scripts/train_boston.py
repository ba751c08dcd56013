"""Train `boston` on Boston housing."""

import numpy as np
import pandas as pd

from noskew import recipes

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/boston_housing.npz"
SHA256 = "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5"
COLUMNS = [
    "crim",
    "zn",
    "indus",
    "chas",
    "nox",
    "rm",
    "age",
    "dis",
    "rad",
    "tax",
    "ptratio",
    "b",
    "lstat",
    "medv",
]
NETWORK = recipes.SingleNetwork(
    recipes.Hyperparameters(
        hidden_units=(64, 64),
        steps=2000,
        batch_size=400,
        learning_rate=0.01,
        weight_decay=0.2,
        input_noise=0.08,
    ),
    huber_delta=0.3,
    distill=True,
)
CAUTION = (
    "The field b is derived from the share of Black residents, on the authors' assumption that "
    "race affects prices. For that reason scikit-learn withdrew this data set and Keras "
    "discourages it. Use this model as an example only."
)


def main() -> None:
    data_help = "boston_housing.npz, or the same rows as CSV (default: download it)"
    options = recipes.recipe_options(__doc__, data_help).parse_args()
    path = options.data or recipes.download(URL, SHA256)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            frame = pd.DataFrame(np.column_stack([arrays["x"], arrays["y"]]), columns=COLUMNS)
    else:
        frame = recipes.numeric_frame(path, COLUMNS)
    job = recipes.Job(
        name="boston",
        models=options.models,
        seed=options.seed,
        data_sha256=recipes.file_sha256(path),
        description="The median value of homes in a Boston tract in the 1970s, "
        "in thousands of dollars.",
        credit="Data: Harrison and Rubinfeld 1978, by way of StatLib; no licence is stated.",
        notes=[CAUTION],
    )
    recipes.train_table(job, recipes.shuffled(frame, "medv"), NETWORK)


if __name__ == "__main__":
    recipes.run(main)
