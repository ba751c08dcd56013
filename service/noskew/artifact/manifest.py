"""manifest.json: everything about a version that is not its network."""

import hashlib
import json
from typing import Any, Literal

import msgspec

from noskew.artifact.graph import Graph
from noskew.errors import BadArtifact, shown
from noskew.schema import Histogram, Label, Record, Schema

FORMAT = 3  # each format only adds fields to the one before, which is read as it stands
MANIFEST, KERAS, SCALER, ONNX, REPORT = (
    "manifest.json",
    "model.keras",
    "scaler.joblib",
    "model.onnx",
    "report.html",
)

Statistic = Literal["mean", "median"]


class Probe(Record, frozen=True):
    """A made-up row, and what the network answered when it was published."""

    values: list[Label | None]
    outputs: list[float]


class Interval(Record, frozen=True):
    """Conformal intervals: prediction ± radius, times the network's second output if it has one.

    With `knots`, which are predictions in rising order, the radius has a factor for each side. It
    is interpolated between those in `below` and `above`.
    """

    coverage: float
    radius: float
    floor: float | None = None
    knots: tuple[float, ...] = ()
    below: tuple[float, ...] = ()
    above: tuple[float, ...] = ()
    # For a target above 0, the lower bound is prediction * exp(-reach / prediction), and never 0.
    logarithmic: bool = False


class Split(Record, frozen=True):
    """Which rows the scores are from: random ones, the latest, new entities', or another file's."""

    kind: Literal["random", "time", "group", "file"]
    time: str | None = None  # the column that orders the rows
    group: str | None = None  # the column whose rows were kept together
    asked: dict[str, str] = {}  # the options --time and --group, which a retrain remembers


class HeldOut(Record, frozen=True):
    """Answers to a sample of the rows that a version learned from, by fits that had not seen them.

    training/table/held_out.py writes and reads it, for the comparison with a retrain.
    """

    fingerprints: bytes
    outputs: bytes
    score: float  # of all those rows, by the measure that fits what the version predicts
    relative_loss: float  # as a share of a constant's
    standard_error: float  # of that share


class Manifest(Schema, frozen=True):
    format: int = FORMAT
    predicts: Statistic | None = None  # of a regression, where that is known
    weight: str | None = None  # the column of row weights
    split: Split | None = None
    graph: Graph | None = None  # without it, the graph's one input and all of its outputs
    interval: Interval | None = None
    # Of two classes, `positive` is answered where its probability reaches the `threshold`.
    positive: Label | None = None
    threshold: float | None = None
    threshold_given: bool = False  # by --threshold, which a retrain remembers
    held_out: HeldOut | None = None
    prediction_histogram: Histogram | None = None  # of values, or of the classes that were answered
    metrics: dict[str, float] = {}
    comparison: dict[str, dict[str, float]] = {}  # measure -> model -> score
    rows: dict[str, int] = {}
    # The ignored columns that the user asked to leave out, which a retrain remembers.
    dropped: list[str] = []
    description: str = ""
    credit: str = ""
    notes: list[str] = []
    created: str = ""
    seed: int | None = None
    libraries: dict[str, str] = {}
    data_sha256: str | None = None
    files: dict[str, str] = {}
    probes: list[Probe] = []
    probe_tolerance: float = 0.0


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, not the bytes, so that a checkout that changes line ends does no harm."""
    return sha256(json.dumps({**document, "checksum": None}, sort_keys=True).encode())


def encode(manifest: Manifest) -> bytes:
    document = {"format": FORMAT, **msgspec.to_builtins(manifest)}
    return (
        msgspec.json.format(
            msgspec.json.encode({**document, "checksum": _checksum(document)}), indent=1
        )
        + b"\n"
    )


def decode(data: bytes) -> Manifest:
    try:
        document = msgspec.json.decode(data, type=dict[str, Any])
        if document.get("format") not in range(1, FORMAT + 1):
            found = shown(document.get("format"))
            raise BadArtifact(
                f"it has format {found}, and this noskew reads up to {FORMAT}: upgrade noskew"
            )
        if document.get("checksum") != _checksum(document):
            raise BadArtifact(f"{MANIFEST} does not match its own checksum")
        return msgspec.convert(document, Manifest)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise BadArtifact(f"{MANIFEST} is damaged: {error}") from None
