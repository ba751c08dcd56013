"""Made-up rows near the real ones, on which a teacher can show a student what it has learned."""

import numpy as np

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import Numbers

_BLOCK_ROWS = 512
_CANDIDATES = (1, 8, 64, 256)  # a row's partner is the nearest of this many random rows
_MOST_MIXED = 0.6  # the largest share of a row's fields that come from its partner
_BETWEEN_SHARE = 0.5  # of the mixed fields lie between the two rows' values, where that can be
_FEWEST_VALUES = 12  # a field with fewer has nothing between them


def mixed_rows(inputs: Tensor, fields: Numbers, count: int, random: np.random.Generator) -> Tensor:
    """Real rows, in each of which some fields are moved to, or towards, those of another row.

    `fields` numbers the field of each input. The inputs of one field move together, so a category
    stays one-hot, and a text's numbers stay those of a text.
    """
    field_count = fields.max() + 1
    is_continuous = np.zeros(field_count, bool)
    is_continuous[fields[[len(np.unique(x)) >= _FEWEST_VALUES for x in inputs.T]]] = True
    blocks = []
    for _ in range(0, count, _BLOCK_ROWS):
        rows = inputs[random.integers(len(inputs), size=_BLOCK_ROWS)]
        candidates = inputs[random.integers(len(inputs), size=random.choice(_CANDIDATES))]
        distances = np.square(candidates).sum(axis=1) - 2 * rows @ candidates.T
        partners = candidates[distances.argmin(axis=1)]

        shape = _BLOCK_ROWS, field_count
        is_mixed = random.random(shape) < random.uniform(0, _MOST_MIXED, (_BLOCK_ROWS, 1))
        is_between = is_continuous & (random.random(shape) < _BETWEEN_SHARE)
        shares = is_mixed * np.where(is_between, random.random(shape), 1)
        blocks.append(rows + shares[:, fields].astype(np.float32) * (partners - rows))
    return np.concatenate(blocks)[:count]
