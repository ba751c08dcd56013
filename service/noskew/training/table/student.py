"""The small network that is served. It learns to answer as a blend of larger models does."""

import numpy as np
import pandas as pd
from keras import layers
from scipy.special import softmax

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import Numbers
from noskew.training.keras_utils import KerasTensor
from noskew.training.table import assembly, losses
from noskew.training.table.bins import Bins
from noskew.training.table.folds import Activations, FoldTrainer
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.stacked_networks import StackedNetworks
from noskew.training.table.synthetic_rows import mixed_rows
from noskew.training.table.target_scale import TargetScale
from noskew.training.table.teachers import Predict
from noskew.training.table.training_loop import ROUNDS, Examples, TrainingLoop

_HIDDEN_UNITS = (128, 96)
_EMBEDDING_SIZE = 4
_BATCH_SIZE = 256
_ROWS_PER_REAL_ROW = 20
_MOST_ROWS = 60_000  # unless the table has more
_MOST_COPIES = 0.25  # the largest share of examples that are real rows with their own targets
_PROGRESS_SHARE = 0.2  # of a training run, for each call of `learn`


class Student:
    def __init__(
        self,
        trainer: FoldTrainer,
        inputs: Activations,
        fields: Numbers,
        bins: Bins | None,
        scale: TargetScale,
    ) -> None:
        self._trainer = trainer
        self._inputs = inputs
        self._fields = fields
        self._bins = bins
        self._scale = scale
        self._random = np.random.default_rng(trainer.seed)
        real_count, input_count = inputs.values.shape
        self._row_count = max(min(_ROWS_PER_REAL_ROW * real_count, _MOST_ROWS), real_count)
        self._settings = Hyperparameters(
            _HIDDEN_UNITS,
            steps=int(np.clip(30 * real_count**0.5, 400, 8000)),
            batch_size=_BATCH_SIZE,
            learning_rate=0.006,
            weight_decay=0.02,
            embedding_size=_EMBEDDING_SIZE,
        )
        output_count = trainer.class_count or 1
        networks = StackedNetworks(1, input_count, output_count, bins, self._settings, self._random)
        loss = losses.for_objective(trainer.objective)
        self._loop = TrainingLoop(networks, self._settings, loss, self._random)

    def learn(self, teacher: Predict, real_rows: Tensor, real_targets: Numbers) -> KerasTensor:
        """Train further, on rows like these. Returns the network's logits, or its prediction."""
        rows = mixed_rows(real_rows, self._fields, self._row_count, self._random)
        targets = teacher(rows)
        if self._trainer.class_count:
            targets = softmax(targets, axis=1)
        # A table that repeats rows will be asked about them again, so as many examples are real.
        is_repeat = pd.DataFrame(np.hstack([real_rows, real_targets])).duplicated()
        copy_count = int(min(is_repeat.mean(), _MOST_COPIES) * len(rows))
        copies = self._random.integers(len(real_rows), size=copy_count)
        rows[:copy_count], targets[:copy_count] = real_rows[copies], real_targets[copies]
        weights = np.ones(len(rows))
        weights[:copy_count] = self._trainer.weights[copies]
        trains_on = np.ones((1, len(rows)), np.bool_)
        examples = Examples(rows, targets.astype(np.float32), trains_on, weights)
        for _ in self._loop.run(examples):
            self._trainer.advance(_PROGRESS_SHARE / ROUNDS)

        scale = self._scale
        if self._trainer.objective.power:  # the network gives the logarithm of target / spread
            scale = TargetScale(center=np.log(scale.spread), spread=1, offset=0)
        output = assembly.averaged_output(
            self._inputs.tensor,
            self._loop.networks.unstack(self._loop.averaged),
            self._settings.activation,
            self._bins,
            scale=scale.spread,
            shift=scale.center,
            output_activation=None if scale.offset is None else "exponential",
        )
        if not scale.offset:
            return output
        return layers.ReLU()(layers.Rescaling(1, -scale.offset)(output))
