"""Train `car-price` on the second-hand cars of Kaggle's train.csv."""

from noskew.cli.main import run
from noskew.errors import NoskewError
from noskew.training.data import dataset
from noskew.training.job import Job, file_sha256, recipe_options
from noskew.training.table.committee import Shape
from noskew.training.table.learner import Network
from noskew.training.table.trainer import train_table

KAGGLE = "https://www.kaggle.com/datasets/mayankpatel14/second-hand-used-cars-data-set-linear-regression"
FIELDS = ["years", "km", "rating", "condition", "economy", "top_speed", "hp", "torque"]
LEFT_OUT = ["v.id", "on road old", "on road now"]
# The price is close to linear in a few of the fields, so the network is small and shuts the others out.
NETWORK = Network(Shape((16,), 1000, 256, decay=0.1, sparsity=0.02, activation="elu"), robustness=1.0)


def main() -> None:
    options = recipe_options(__doc__, "train.csv").parse_args()
    if options.data is None:
        raise NoskewError(f"Kaggle needs a login: get train.csv from {KAGGLE}, and pass it with --data")
    job = Job(
        "car-price",
        options.models,
        options.seed,
        file_sha256(options.data),
        "The current price of a second-hand car.",
        f"Data: Mayank Patel, {KAGGLE}; no licence is stated.",
        ["The data looks generated (round ranges, uncorrelated fields), so this model does not price real cars."],
    )
    frame = dataset.numeric_frame(options.data, [*FIELDS, "current_price"])
    train_table(job, dataset.shuffled(frame, "current_price", LEFT_OUT), NETWORK)


if __name__ == "__main__":
    run(main)
