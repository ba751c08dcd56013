"""What a text column's encoding takes from the texts alone: its terms, topics and number slots."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noskew.preprocessing.columns import text_encoding
from noskew.preprocessing.columns.text_encoding import NumberSlot
from noskew.training.evaluation import Numbers

FEWEST_ROWS = 4  # a term that fewer rows hold is not stored, since it may identify someone
_PIECE_WEIGHT = 0.4  # a word has about ten pieces, which would otherwise drown it
_CHUNK_ROWS = 4096
_MOST_SLOTS = 6
_SLOT_SHARE = 0.05  # of the rows must hold a number in the same place
_SLOT_SAMPLE = 5000


@dataclass(frozen=True)
class TermMatrix:
    """The texts' weighted terms, [rows, terms], as `TextEncoder` sums them.

    It is kept as the product of two matrices, which hold several times fewer values than it does.
    """

    terms: list[str]
    weights: Numbers
    tokens_of_rows: sparse.csr_array
    terms_of_tokens: sparse.csr_array

    def __matmul__(self, vectors: Numbers) -> Numbers:
        product: Numbers = self.tokens_of_rows @ (self.terms_of_tokens @ vectors)
        return product

    def transposed_times(self, values: Numbers) -> Numbers:
        product: Numbers = self.terms_of_tokens.T @ (self.tokens_of_rows.T @ values)
        return product


def term_matrix(texts: Sequence[list[str]], most_terms: int) -> TermMatrix:
    """Each text is a list of words. Terms are weighted by their inverse document frequency."""
    tokens, tokens_of_rows = _count(map(text_encoding.tokens_of, texts))
    terms, terms_of_tokens = _count(map(text_encoding.terms_of, tokens))
    rows_per_term = np.zeros(len(terms), np.int64)
    for start in range(0, len(texts), _CHUNK_ROWS):
        chunk = tokens_of_rows[start : start + _CHUNK_ROWS] @ terms_of_tokens
        rows_per_term += np.bincount(chunk.indices, minlength=len(terms))
    commonest = np.argsort(-rows_per_term, kind="stable")[:most_terms]
    kept = commonest[rows_per_term[commonest] >= FEWEST_ROWS]
    terms = [terms[index] for index in kept]

    is_piece = np.array([term.startswith(text_encoding.PIECE_MARK) for term in terms], bool)
    weights = (1 + np.log(len(texts) / rows_per_term[kept])) * np.where(is_piece, _PIECE_WEIGHT, 1)
    weights = weights.astype(text_encoding.STORED_FLOAT).astype(np.float32)
    terms_of_tokens = terms_of_tokens[:, kept]
    squares = terms_of_tokens @ weights**2
    used = np.flatnonzero(squares)
    lengths = np.sqrt(tokens_of_rows @ squares).clip(1e-6)
    return TermMatrix(
        terms,
        weights,
        sparse.csr_array(tokens_of_rows[:, used] * (1 / lengths[:, None])),
        sparse.csr_array(terms_of_tokens[used] * weights),
    )


def _count(rows: Iterable[Iterable[str]]) -> tuple[list[str], sparse.csr_array]:
    """The distinct strings, and how often each row holds each of them."""
    columns: dict[str, int] = {}
    indices: list[int] = []
    ends = [0]
    for row in rows:
        indices += [columns.setdefault(string, len(columns)) for string in row]
        ends.append(len(indices))
    ones = np.ones(len(indices), np.float32)
    arrays = ones, np.array(indices, np.int32), np.array(ends, np.int32)
    return list(columns), sparse.csr_array(arrays, (len(ends) - 1, len(columns)))


def topics(matrix: TermMatrix, count: int, random: np.random.Generator) -> Numbers:
    """[terms, at most `count`]: the directions in which the texts differ most (randomised SVD)."""
    basis = random.standard_normal((len(matrix.terms), count + 8), np.float32)
    for _ in range(4):
        projected = matrix @ basis
        basis, _ = np.linalg.qr(matrix.transposed_times(projected - projected.mean(axis=0)))
    projected = matrix @ basis
    _, sizes, rotation = np.linalg.svd(projected - projected.mean(axis=0), full_matrices=False)
    varies = sizes > 0.01 * np.sqrt(len(projected))
    directions: Numbers = basis @ rotation[varies][:count].T
    return directions


def number_slots(texts: Sequence[list[str]]) -> list[NumberSlot]:
    """The commonest places of numbers, without those that mostly repeat an earlier one."""
    sample = texts[:: 1 + len(texts) // _SLOT_SAMPLE]
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for row, words in enumerate(sample):
        for name, number in text_encoding.numbers_in(words).items():
            found[name][row] = number
    counts = Counter({name: len(numbers) for name, numbers in found.items()})
    fewest = max(2 * FEWEST_ROWS, _SLOT_SHARE * len(sample))
    slots: list[NumberSlot] = []
    for name, count in counts.most_common():
        if count < fewest or len(slots) == _MOST_SLOTS:
            break
        numbers = found[name]
        # Rounded, since the largest may be someone's telephone number.
        low, high = np.quantile(list(numbers.values()), [0.002, 0.998]).round(2).tolist()
        is_repeat = any(
            len(numbers.items() & found[slot.name].items()) > 0.9 * counts[slot.name]
            for slot in slots
        )
        if high > low and not is_repeat:
            slots.append(NumberSlot(name, low, high, absent=low - (high - low) / 4))
    return slots
