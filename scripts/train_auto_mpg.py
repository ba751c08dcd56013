"""Train `auto-mpg` on Auto MPG."""

import pandas as pd

from noskew import recipes

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/auto-mpg/auto-mpg.data"
SHA256 = "48b830e11feee5572525f8f1691ddb9d38d3d7b7063edcd8fca672c2a5e17d8d"
COLUMNS = [
    "mpg",
    "cylinders",
    "displacement",
    "horsepower",
    "weight",
    "acceleration",
    "model_year",
    "origin",
]
NETWORK = recipes.SingleNetwork(
    recipes.Hyperparameters(
        hidden_units=(64, 64),
        steps=2000,
        learning_rate=0.01,
        weight_decay=0.3,
        input_noise=0.1,
        activation="silu",
    ),
    huber_delta=0.1,
)


def main() -> None:
    data_help = "auto-mpg.data, or a headed CSV of it (default: download it)"
    options = recipes.recipe_options(__doc__, data_help).parse_args()
    path = options.data or recipes.download(URL, SHA256)
    if path.suffix == ".data":
        frame = pd.read_csv(path, sep=r"\s+", names=[*COLUMNS, "name"], na_values="?")[COLUMNS]
    else:
        frame = recipes.numeric_frame(path, COLUMNS)
    job = recipes.Job(
        name="auto-mpg",
        models=options.models,
        seed=options.seed,
        data_sha256=recipes.file_sha256(path),
        description="A 1970 to 1982 car's miles per gallon in town. "
        "Origin is 1 for the USA, 2 for Europe and 3 for Japan.",
        credit="Data: Auto MPG, R. Quinlan 1993, UCI Machine Learning Repository, "
        "doi:10.24432/C5859H, CC BY 4.0.",
    )
    dataset = recipes.shuffled(frame, "mpg", ignored=["name"], categorical=["origin"])
    recipes.train_table(job, dataset, NETWORK)


if __name__ == "__main__":
    recipes.run(main)
