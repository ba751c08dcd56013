"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import Any

from noskew import __version__
from noskew.tables.notation import MARKS
from noskew.tables.options import column_list

_MODELS = "the models folder (default: $NOSKEW_MODELS, or ./models)"
_TABLES = "CSV or other text, xlsx, xls, Parquet or JSON, also in gzip or zip"
_STAGE = "publish without going live; `noskew label NAME default VERSION` promotes it"
_PICKLES = (
    "A pickle or joblib file runs code when it is opened: give only files that you made yourself."
)


def parser() -> argparse.ArgumentParser:
    about = "Train small Keras models and serve them over HTTP."
    parser = argparse.ArgumentParser("noskew", description=about)
    parser.add_argument("--version", action="version", version=f"noskew {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (
        _add_serve,
        _add_train,
        _add_import,
        _add_predict,
        _add_version_commands,
        _add_compare,
        _add_history,
    ):
        add(commands)
    return parser


def _command(
    commands: Any, name: str, function: str, about: str, epilog: str | None = None
) -> Callable[..., Any]:
    """Returns what adds an option. `function` is a module of this package and a name in it."""
    command: argparse.ArgumentParser = commands.add_parser(
        name, help=about, description=about, epilog=epilog
    )
    command.set_defaults(command=function)
    command.add_argument("--models", metavar="DIR", help=_MODELS)
    return command.add_argument


def _reading_options(option: Callable[..., Any]) -> None:
    option("--encoding", metavar="NAME", help="such as cp1250 (default: by the file's content)")
    option("--decimal", choices=MARKS, metavar=".|,", help="the decimal mark (default: likewise)")
    option("--columns", type=column_list, metavar="A,B,...", help="for a file without a header")


def _add_serve(commands: Any) -> None:
    option = _command(
        commands,
        "serve",
        "serve:serve",
        "Serve every model in the folder.",
        "More settings: docs/operations.md",
    )
    option("--host", help="default: 127.0.0.1; any other address needs NOSKEW_API_KEY or --no-auth")
    option("--port", type=int, help="default: 8000")
    option("--workers", type=int, metavar="N", help="default: the cgroup's CPU limit, or else 1")
    option("--no-auth", action="store_const", const=True, help="serve other machines without a key")
    option("--access-log", action="store_const", const=True, help="log every request")
    option("--log", metavar="DIR", help="keep every row and its answer here, for `noskew history`")


def _add_train(commands: Any) -> None:
    option = _command(commands, "train", "learn:train", "Train a model on a table, and publish it.")
    option("file", help=_TABLES)
    option("--target", required=True, metavar="COLUMN", help="the column to predict")
    option("--name", required=True, help="the model's name")
    option(
        "--task", choices=["regression", "classification"], help="default: by the target's values"
    )
    option("--seed", type=int, default=0, metavar="N")
    option("--drop", action="append", default=[], metavar="COLUMN", help="leave a column out")
    option(
        "--categorical",
        action="append",
        default=[],
        metavar="COLUMN",
        help="read a column as categories",
    )
    option(
        "--numeric",
        action="append",
        default=[],
        metavar="COLUMN",
        help="read a column as numbers, and its words as missing values",
    )
    for flag, kind in (("--text", "names or free text"), ("--date", "dates or times")):
        option(flag, action="append", default=[], metavar="COLUMN", help=f"read a column as {kind}")
    option("--predict", choices=["mean", "median"], help="default: mean, or as the live version")
    option("--weight", metavar="COLUMN", help="each row's weight")
    option("--time", metavar="COLUMN|none", help="what orders the rows: the latest are the test")
    option("--group", metavar="COLUMN|none", help="such as a patient: the test is on new ones")
    option("--test", metavar="FILE", help="the rows to score on")
    option("--positive", metavar="CLASS", help="of two classes (default: the rarer)")
    option("--threshold", type=float, metavar="P", help="answer that class from this probability")
    option("--stage", action="store_true", help=_STAGE)
    option(
        "--force", action="store_true", help="publish even if it changes the fields, or is worse"
    )
    _reading_options(option)


def _add_import(commands: Any) -> None:
    option = _command(
        commands,
        "import",
        "learn:import_model",
        "Publish a model that was trained elsewhere.",
        _PICKLES,
    )
    option(
        "model",
        help="a pickle, an .onnx, .keras or .h5 file, a booster's own file, or a SavedModel folder",
    )
    option("--name", required=True, help="the model's name")
    option("--scaler", metavar="FILE|none", help='joblib, pickle, JSON {"mean", "std"}, or none')
    option(
        "--features",
        type=column_list,
        metavar="A,B,...",
        help="the fields in order, if the scaler does not name them",
    )
    option(
        "--encoder",
        action="append",
        default=[],
        metavar="COLUMN=FILE",
        help="a column's Label- or OneHotEncoder",
    )
    option(
        "--pixels",
        choices=["unit", "signed", "raw", "l2"],
        help="0..1, -1..1, 0..255, or keras.utils.normalize",
    )
    option(
        "--resize",
        choices=["nearest", "bilinear", "antialiased"],
        help="as in training (default: as Keras's image_dataset_from_directory)",
    )
    option(
        "--digits",
        action="store_true",
        help="it reads MNIST digits: check --pixels, and find digits in photos",
    )
    option(
        "--output-kind",
        choices=["regression", "probabilities", "logits"],
        help="where the last layer does not tell",
    )
    option(
        "--classes",
        type=column_list,
        metavar="A,B,...",
        help="the labels, in the order of the outputs",
    )
    option("--check", metavar="FILE", help="labelled rows, for metrics, ranges and intervals")
    option(
        "--target",
        metavar="COLUMN",
        help="the label column of --check, if more than one is left over",
    )
    option("--stage", action="store_true", help=_STAGE)
    _reading_options(option)


def _add_predict(commands: Any) -> None:
    option = _command(commands, "predict", "predict:predict", "Score tables or pictures.")
    option("name", help="the model's name")
    option("files", nargs="+", metavar="FILE", help=f"{_TABLES}; or pictures")
    option(
        "--output", "-o", metavar="FILE", help="CSV, .xlsx or .parquet (default: standard output)"
    )
    option("--version", help="a number or a label (default: the live version)")
    option(
        "--lenient",
        action="store_true",
        help="only warn of missing values and categories that training never saw",
    )
    _reading_options(option)


def _add_compare(commands: Any) -> None:
    option = _command(commands, "compare", "compare:compare", "Score two versions on one file.")
    option("name", help="the model's name")
    option("versions", nargs=2, metavar="VERSION", help="a number or a label")
    option("file", help=_TABLES)
    _reading_options(option)


def _add_history(commands: Any) -> None:
    about = "Find logged predictions, and score them against their outcomes."
    option = _command(commands, "history", "history:history", about)
    option("name", help="the model's name")
    option("--log", required=True, metavar="DIR", help="the folder of `noskew serve --log`")
    option("--id", help="a record's _id, or a request's id")
    option("--outcomes", metavar="FILE", help="a table of _id and the target's true value")
    option("--output", "-o", metavar="FILE", help="write a table that `noskew train` takes")
    _reading_options(option)


def _percentage(text: str) -> float:
    return float(text.removesuffix("%"))


def _add_version_commands(commands: Any) -> None:
    _command(
        commands,
        "list",
        "versions:list_models",
        "Show every version, and why a bad one is not served.",
    )

    option = _command(
        commands,
        "label",
        "label:label",
        "Name a version. `default` pins the live one; `shadow` and `canary` run one beside it.",
    )
    option("name", help="the model's name")
    option("label")
    option("version", type=int, nargs="?")
    option("--share", type=_percentage, metavar="PERCENT", help="of the traffic, for `canary`")
    option("--remove", action="store_true")

    option = _command(
        commands,
        "prune",
        "versions:prune",
        "Delete old versions, sparing the live and the labelled ones.",
    )
    option("name", help="the model's name")
    option(
        "--keep",
        type=int,
        required=True,
        metavar="N",
        help="how many of the newest good versions stay",
    )
