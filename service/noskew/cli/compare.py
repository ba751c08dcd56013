"""noskew compare"""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from noskew.cli.aligned import print_aligned
from noskew.errors import Finding, InvalidInput, NoskewError, TooLarge, describe, entries, shown
from noskew.predictor import scores
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import Measure, Numbers, number_text
from noskew.predictor.table_input import TableInput
from noskew.predictor.truth import (
    BLOCK_CHARACTERS,
    TruthColumn,
    class_name,
    find_column,
    predict_the_same,
)
from noskew.preprocessing.batch import UNSEEN
from noskew.progress import say
from noskew.registry import open_model
from noskew.schema import category_key
from noskew.tables.options import ReadOptions
from noskew.tables.survey import number_formats
from noskew.tables.table import Table
from noskew.training.job import file_sha256

_ROWS_SHOWN = 10
_FEWEST_ROWS = 30  # with fewer, the interval is too rough for a verdict

Rows = NDArray[np.intp]


@dataclass
class _Scored:
    """One version's answers to every row of the file."""

    predictor: Predictor
    table: Table
    outputs: Numbers
    predictions: Numbers  # values, or the positions of classes
    is_refused: NDArray[np.bool_]
    truth: Numbers | None  # as TruthColumn gives it
    notes: list[str]

    @property
    def title(self) -> str:
        return f"version {self.predictor.version}"

    @property
    def class_keys(self) -> list[str]:
        """Two versions may order their classes differently, or spell them so."""
        names = list(map(class_name, self.predictor.manifest.classes))
        keys = list(map(category_key, names))
        return keys if len(set(keys)) == len(keys) else names

    def answer_text(self, row: int) -> str:
        classes, prediction = self.predictor.manifest.classes, self.predictions[row]
        if classes:
            return f"{shown(classes[prediction])} ({self.outputs[row, prediction]:.1%})"
        return number_text(prediction)


def compare(
    name: str, versions: list[str], file: str, models: str | None, reading: ReadOptions
) -> None:
    predictors = [open_model(name, models, version) for version in versions]
    _require_comparable(*predictors)
    path = Path(file)
    if file == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise NoskewError("each version reads the file for itself, so it cannot be a pipe")
    with ExitStack() as stack:
        first, second = (_score(predictor, path, reading, stack) for predictor in predictors)
        if len(first.outputs) != len(second.outputs):
            raise NoskewError(f"{file}: the two versions find its header on different lines")
        for note in dict.fromkeys(first.notes + second.notes):
            say(f"{file}: {note}")
        rows = np.flatnonzero(~(first.is_refused | second.is_refused))
        if not len(rows):
            raise NoskewError(f"{file} has no row that both versions can answer")
        print(f"{name}: {first.title} and {second.title} on {len(rows):,} rows")
        _warn_of_training_file(predictors, path)
        _print_scores(first, second, rows)
        _print_differences(first, second, rows)


def _require_comparable(first: Predictor, second: Predictor) -> None:
    if first.version == second.version:
        raise NoskewError(f"both are version {first.version}: name two different versions")
    manifests = first.manifest, second.manifest
    if not predict_the_same(*manifests):
        targets = " and ".join(
            f"{shown(each.target)} ({each.target_unit or each.task})" for each in manifests
        )
        raise NoskewError(f"the versions cannot be compared, since they predict {targets}")


def _score(predictor: Predictor, path: Path, reading: ReadOptions, stack: ExitStack) -> _Scored:
    outputs, predictions = [], []
    errors: list[Finding] = []
    count = 0
    try:
        source = TableInput(predictor, path, reading, stack)
        for block in source.blocks(BLOCK_CHARACTERS):
            answers = predictor.predict(block.batch)
            outputs.append(answers.outputs)
            predictions.append(answers.predictions())
            errors += [error.moved(count) for error in answers.errors]
            count += len(answers.outputs)
        if not count:
            raise InvalidInput("there are no rows under the header")
        truth, truth_notes = _read_truth(predictor, source.table)
    except (InvalidInput, TooLarge) as error:
        raise NoskewError(f"{path}, for version {predictor.version}: {error}") from None
    is_refused = np.zeros(count, np.bool_)
    for finding in errors:
        is_refused[list(finding.rows)] = True
    notes = source.notes + truth_notes
    if errors:
        cause = describe(entries(errors, 1)[0] | {"row": None})
        refused = f"version {predictor.version} refuses {is_refused.sum():,} rows"
        notes.append(f"{refused}, which are left out for both; the first: {cause}")
    joined = np.concatenate(outputs), np.concatenate(predictions)
    return _Scored(predictor, source.table, *joined, is_refused, truth, notes)


def _read_truth(predictor: Predictor, table: Table) -> tuple[Numbers | None, list[str]]:
    place = find_column(table.header, predictor.manifest.target)
    if place is None:
        return None, []
    column = TruthColumn(predictor.manifest, table, place)
    values = [column.read(block.columns[place]) for block in table.blocks(BLOCK_CHARACTERS)]
    return np.concatenate(values), column.notes


def _read_weights(scored: _Scored) -> Numbers | None:
    """A version that was trained with row weights is scored with them, if the file has them."""
    table, name = scored.table, scored.predictor.manifest.weight
    place = find_column(table.header, name) if name else None
    if place is None:
        return None
    numbers = number_formats(table, {place: None})[place]
    if numbers.doubt:
        raise NoskewError(numbers.doubt)
    say(f"the rows are weighted by {shown(name)}, as in the training of {scored.title}")
    blocks = table.blocks(BLOCK_CHARACTERS)
    return np.concatenate([numbers.read(block.columns[place])[0] for block in blocks])


def _warn_of_training_file(predictors: list[Predictor], path: Path) -> None:
    checksum = file_sha256(path)
    for predictor in predictors:
        if predictor.manifest.data_sha256 == checksum:
            print(
                f"warning: version {predictor.version} was made from this very file, which "
                "flatters it; compare on rows that neither version has seen"
            )


def _print_scores(first: _Scored, second: _Scored, rows: Rows) -> None:
    manifest, both = first.predictor.manifest, (first, second)
    if first.truth is None or second.truth is None or np.isnan(first.truth[rows]).all():
        print(f"The file has no values of {shown(manifest.target)}, so neither can be scored.")
        return
    truths = [first.truth, second.truth]
    rows = rows[~np.isnan(first.truth[rows] + second.truth[rows])]
    weights = _read_weights(second)
    if weights is not None:
        rows = rows[weights[rows] > 0]
        weights = weights[rows]
    if not len(rows):
        raise NoskewError("no row has both a true value and a weight above 0")
    # By the name that is printed: the measure, and each version's losses. The first one decides.
    losses: dict[str, tuple[Measure, list[Numbers]]] = {}
    if manifest.classes:
        if not any((truth[rows] == UNSEEN).any() for truth in truths):
            positions = [truth[rows].astype(np.intp) for truth in truths]
            losses["log loss"] = "log loss", _losses("log loss", positions, both, rows)
        pairs = zip(both, truths, strict=True)
        losses["error rate"] = "MAE", [1.0 * (x.predictions[rows] != y[rows]) for x, y in pairs]
    else:
        measures: list[Measure] = ["MAE", "RMSE"]
        if second.predictor.manifest.predicts == "mean":
            measures.reverse()
        for measure in measures:
            losses[measure] = measure, _losses(measure, [x[rows] for x in truths], both, rows)

    table = [[f"{len(rows):,} rows", first.title, second.title, "difference", "95% interval", ""]]
    for label, (measure, (first_losses, second_losses)) in losses.items():
        change = scores.paired_difference(measure, second_losses, first_losses, weights)
        numbers = [scores.score(measure, each, weights) for each in (first_losses, second_losses)]
        interval = f"{number_text(change.low)} to {number_text(change.high)}"
        verdict = "may be chance"
        if len(rows) < _FEWEST_ROWS:
            verdict = "too few rows to tell"
        elif change.high < 0 or change.low > 0:
            verdict = f"{(second if change.high < 0 else first).title} is better"
        table.append([label, *map(number_text, [*numbers, change.value]), interval, verdict])
    print()
    print_aligned(table)


def _losses(
    measure: Measure, truths: list[Numbers], both: tuple[_Scored, _Scored], rows: Rows
) -> list[Numbers]:
    pairs = zip(truths, both, strict=True)
    return [scores.row_losses(measure, truth, scored.outputs[rows]) for truth, scored in pairs]


def _print_differences(first: _Scored, second: _Scored, rows: Rows) -> None:
    if first.predictor.manifest.classes:
        keys = list(dict.fromkeys(first.class_keys + second.class_keys))
        changes, answered = np.zeros((len(rows), len(keys)), np.float32), []
        for sign, scored in ((-1, first), (1, second)):
            places = np.array([keys.index(key) for key in scored.class_keys])
            changes[:, places] += sign * scored.outputs[rows]
            answered.append(places[scored.predictions[rows]])
        disagrees = answered[0] != answered[1]
        # Rows with another class come first, and then those where most probability has moved.
        distances = disagrees + np.abs(changes).sum(axis=1) / 2
        summary = f"They answer {disagrees.sum():,} rows ({disagrees.mean():.1%}) differently."
    else:
        distances = np.abs(second.predictions[rows] - first.predictions[rows])
        summary = f"Their answers differ by {number_text(float(distances.mean()))} on average."
    farthest = np.argsort(-distances, kind="stable")[:_ROWS_SHOWN]
    farthest = farthest[distances[farthest] > 0]
    if not len(farthest):
        print("\nTheir answers are the same on every row.")
        return
    print(f"\n{summary} They differ most on:\n")
    print_aligned(_row_table(first, second, rows[farthest].tolist()))


def _row_table(first: _Scored, second: _Scored, rows: list[int]) -> list[list[str]]:
    """Each row's place in the file, its id and true value if it has them, and both answers."""
    table, target = first.table, first.predictor.manifest.target
    places = [table.header.index("_id")] if "_id" in table.header else []
    target_place = find_column(table.header, target)
    places += [] if target_place is None else [target_place]
    cells, start = {}, 0
    for block in table.blocks(BLOCK_CHARACTERS):
        for row in rows:
            if start <= row < start + len(block.positions):
                found = [_cell_text(block.columns[place][row - start]) for place in places]
                cells[row] = [str(block.positions[row - start]), *found]
        start += len(block.positions)
    names = [_cell_text(table.header[place]) for place in places]
    lines = [[*cells[row], first.answer_text(row), second.answer_text(row)] for row in rows]
    return [[table.unit, *names, first.title, second.title], *lines]


def _cell_text(cell: object) -> str:
    return shown(str(cell))[1:-1]
