"""What the trainer hands over for assessment."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from noskew.predictor.answers import Answers
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.table.folds import Fit


@dataclass(frozen=True)
class Trained:
    dataset: Dataset
    inputs: Numbers  # the network's inputs for every row of the dataset
    learned: Numbers  # the rows of `fit.out_of_fold`: the training rows, and any test rows last
    folds: Numbers  # of those rows
    fit: Fit
    answers: Answers  # to the test rows, by a model that has not seen them
    seconds: float  # that the fit took, by the wall clock

    def out_of_fold(self) -> Numbers:
        """Of the `learned` rows, as values or probabilities."""
        outputs = self.fit.out_of_fold
        return softmax(outputs, axis=1) if self.dataset.classes else outputs

    def held_out_outputs(self) -> Numbers:
        """For every row of the dataset, from a model that has not seen it."""
        outputs = np.zeros((len(self.dataset.truth), self.answers.outputs.shape[1]))
        outputs[self.learned] = self.out_of_fold()
        outputs[self.dataset.test] = self.answers.outputs
        return outputs
