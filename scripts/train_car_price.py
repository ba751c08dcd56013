"""Train `car-price` on the second-hand cars of Kaggle's train.csv."""

from noskew import recipes

KAGGLE = (
    "https://www.kaggle.com/datasets/mayankpatel14/second-hand-used-cars-data-set-linear-regression"
)
FIELDS = ["years", "km", "rating", "condition", "economy", "top_speed", "hp", "torque"]
LEFT_OUT = ["v.id", "on road old", "on road now"]
# The price is close to linear in a few of the fields, so the network is small,
# and its gates switch the other fields off.
NETWORK = recipes.SingleNetwork(
    recipes.Hyperparameters(
        hidden_units=(16,),
        steps=1000,
        batch_size=256,
        weight_decay=0.1,
        gate_l1=0.02,
        activation="elu",
    ),
    huber_delta=1.0,
)


def main() -> None:
    options = recipes.recipe_options(__doc__, "train.csv").parse_args()
    if options.data is None:
        raise recipes.NoskewError(
            f"Kaggle needs a login: get train.csv from {KAGGLE}, and pass it with --data"
        )
    job = recipes.Job(
        name="car-price",
        models=options.models,
        seed=options.seed,
        data_sha256=recipes.file_sha256(options.data),
        description="The current price of a second-hand car.",
        credit=f"Data: Mayank Patel, {KAGGLE}; no licence is stated.",
        notes=[
            "The data looks generated (round ranges, uncorrelated fields), "
            "so this model does not price real cars."
        ],
    )
    frame = recipes.numeric_frame(options.data, [*FIELDS, "current_price"])
    recipes.train_table(job, recipes.shuffled(frame, "current_price", ignored=LEFT_OUT), NETWORK)


if __name__ == "__main__":
    recipes.run(main)
