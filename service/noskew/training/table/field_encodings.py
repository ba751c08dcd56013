"""Fits the encodings of a table's date and text fields, and expands each field into its numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from noskew.preprocessing.columns import date_encoding, text_encoding
from noskew.preprocessing.columns.date_encoding import DateEncoding
from noskew.preprocessing.columns.parts import part_name
from noskew.preprocessing.columns.text_encoding import TextEncoder, TextEncoding
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.objective import choose_objective
from noskew.training.table import text_scores, vocabulary
from noskew.training.table.target_scale import TargetScale

Encoding = DateEncoding | TextEncoding

_TOPICS = 16
_MOST_TERMS = 40_000  # of one field
_STORED_VALUES = 1_500_000  # of all text fields together, at two bytes each
_FEW_CLASSES = 8  # more get one score each in place of two, and 5 folds in place of 10
_MOST_LEVELS = 50  # of a category in the text's regression


@dataclass(frozen=True)
class InputRoles:
    """What the scaler's outputs are."""

    fields: Numbers  # for each, a number that those of one field share
    binned: list[int]  # the positions of those that a network learns a curve of


@dataclass(frozen=True)
class EncodedFields:
    """`frame` is the data set's, expanded. It is for learning: no row's values saw its own target,
    and none saw a test row's. The `encodings` are for new rows, and have learned from every row.
    """

    encodings: dict[str, Encoding]
    frame: pd.DataFrame

    def owners(self, names: Sequence[str]) -> list[str]:
        """The field that each of these columns was made from."""
        field_of_column = {
            column: field
            for field, encoding in self.encodings.items()
            for column in column_names(field, encoding)
        }
        return [field_of_column.get(name, name) for name in names]

    def input_roles(self, categorical: Sequence[str], field_names: Sequence[str]) -> InputRoles:
        """`field_names` has one for each of the scaler's outputs, whose first are the numbers."""
        field_of_column = {}
        topics = set()
        for field, encoding in self.encodings.items():
            for name, column in zip(encoding.names, column_names(field, encoding), strict=True):
                # A trend stands alone, since later rows have its last value in every season.
                field_of_column[column] = column if name == "trend" else field
                if name.startswith("topic "):
                    topics.add(column)
        numbers = [column for column in self.frame if column not in categorical]
        names = [field_of_column.get(x, x) for x in [*numbers, *field_names[len(numbers) :]]]
        binned = [index for index, column in enumerate(numbers) if column not in topics]
        return InputRoles(pd.factorize(pd.Series(names))[0], binned)


def fit_encodings(dataset: Dataset, seed: int) -> EncodedFields:
    frame = dataset.frame
    encodings: dict[str, Encoding] = {
        name: date_encoding.fit(frame[name].to_numpy(float)) for name in dataset.dates
    }
    if not dataset.texts:
        return EncodedFields(encodings, expand(frame, encodings))
    others = expand(frame.drop(columns=list(dataset.texts)), encodings)
    held_out_scores: dict[str, Numbers] = {}
    for name, (encoding, scores) in _fit_texts(dataset, others, seed).items():
        encodings[name] = encoding
        held_out_scores |= dict(zip(column_names(name, encoding), scores.T, strict=False))
    expanded = expand(frame, encodings)
    for column, values in held_out_scores.items():
        expanded[column] = values.astype(np.float64)
    return EncodedFields(encodings, expanded)


def column_names(field: str, encoding: Encoding) -> list[str]:
    return [part_name(field, name) for name in encoding.names]


def expand(frame: pd.DataFrame, encodings: Mapping[str, Encoding]) -> pd.DataFrame:
    """The frame with each date or text field replaced, in its place, by its columns of numbers."""
    if not encodings:
        return frame
    parts = []
    for name in frame:
        encoding = encodings.get(name)
        if encoding is None:
            parts.append(frame[name])
            continue
        if isinstance(encoding, DateEncoding):
            values = date_encoding.encode(encoding, frame[name].to_numpy(float))
        else:
            values = TextEncoder(encoding).encode(frame[name])
        parts.append(pd.DataFrame(values, frame.index, column_names(name, encoding)))
    return pd.concat(parts, axis=1)


def _fit_texts(
    dataset: Dataset, others: pd.DataFrame, seed: int
) -> dict[str, tuple[TextEncoding, Numbers]]:
    """Each text field's encoding, and the rows' held-out scores, which are its first numbers."""
    random = np.random.default_rng(seed)
    targets = _targets(dataset)
    with_means = targets.shape[1] <= _FEW_CLASSES
    fit_of_row, fits = _fits(dataset, 10 if with_means else 5, random)
    vector_size = targets.shape[1] * (1 + with_means) + _TOPICS
    most_terms = min(_MOST_TERMS, _STORED_VALUES // (vector_size * len(dataset.texts)))
    words = [
        [text_encoding.split_words(text) for text in dataset.frame[name].fillna("")]
        for name in dataset.texts
    ]
    matrices = [vocabulary.term_matrix(texts, most_terms) for texts in words]
    design = text_scores.Design(matrices, _as_numbers(others, dataset))
    ridge_weights = text_scores.ridge_weights(design, targets, fits)

    fitted = {}
    for name, texts, matrix, weights in zip(
        dataset.texts, words, matrices, ridge_weights, strict=True
    ):
        if with_means:
            weights = np.dstack([weights, text_scores.mean_targets(matrix, targets, fits)])
        scores = np.zeros((len(targets), weights.shape[2]))
        for fit, own_weights in enumerate(weights[:-1]):
            scores[fit_of_row == fit] = (matrix @ own_weights)[fit_of_row == fit]
        topics = vocabulary.topics(matrix, _TOPICS, random)
        names = [f"score {index + 1}" for index in range(scores.shape[1])]
        names += [f"topic {index + 1}" for index in range(topics.shape[1])]
        table = np.column_stack([matrix.weights, weights[-1], topics])
        stored = table.astype(text_encoding.STORED_FLOAT).tobytes()
        slots = vocabulary.number_slots(texts)
        fitted[name] = TextEncoding(names, "\n".join(matrix.terms), stored, slots), scores
    return fitted


def _fits(
    dataset: Dataset, fold_count: int, random: np.random.Generator
) -> tuple[Numbers, Numbers]:
    """The fit that scores each row, and the rows that each fit learns from.

    There is one for each fold of the training rows, then one on all of them, which scores the test
    rows, and last the one on every row, which is published.
    """
    row_count = len(dataset.frame)
    groups = np.arange(row_count) if dataset.groups is None else dataset.groups
    distinct, group_of_row = np.unique(groups[dataset.train], return_inverse=True)
    fit_of_row = np.full(row_count, fold_count)
    fit_of_row[dataset.train] = (random.permutation(len(distinct)) % fold_count)[group_of_row]
    fits = (fit_of_row != np.arange(fold_count + 1)[:, None]) & (fit_of_row != fold_count)
    return fit_of_row, np.vstack([fits, np.ones(row_count, bool)])


def _targets(dataset: Dataset) -> Numbers:
    """[rows, targets]: a column for each class, or one for two classes or a regression."""
    truth = dataset.truth
    if dataset.classes:
        one_hot: Numbers = np.eye(len(dataset.classes), dtype=np.float32)[truth]
        return one_hot[:, 1:] if len(dataset.classes) == 2 else one_hot
    # Scores are inputs and not answers, so the median's robust scale suits a mean too.
    objective = choose_objective(truth[dataset.train], "median")
    scaled = TargetScale.fit(truth[dataset.train], objective).to_network(truth)
    low, high = np.quantile(scaled[dataset.train], [0.002, 0.998])
    return scaled.clip(low, high)[:, None].astype(np.float32)


def _as_numbers(frame: pd.DataFrame, dataset: Dataset) -> Numbers:
    """Categories as one-hot columns, and each number as a curve of four pieces over its ranks."""
    parts = [np.zeros((len(frame), 0))]
    for name, column in frame.items():
        if name in dataset.categorical:
            common = column.value_counts().index[:_MOST_LEVELS]
            parts += [(column == level).to_numpy(float)[:, None] for level in common]
        else:
            ranks = column.rank(pct=True).fillna(0.5).to_numpy()
            parts.append((4 * ranks[:, None] - np.arange(4)).clip(0, 1))
    return np.hstack(parts, dtype=np.float32) / 2
