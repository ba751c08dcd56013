"""Fits one network with given hyperparameters, as the recipes do."""

import numpy as np

from noskew.training.evaluation import LearningCurve
from noskew.training.table import assembly, losses
from noskew.training.table.distillation import with_synthetic_rows
from noskew.training.table.folds import Activations, Fit, FoldTrainer
from noskew.training.table.hyperparameters import SingleNetwork
from noskew.training.table.training_loop import Examples


def fit_single_network(trainer: FoldTrainer, network: SingleNetwork) -> Fit:
    """The folds' members choose the step to stop at, and measure the errors.

    One more member trains on every row, and only that one is published.
    """
    mean = float(trainer.truth.mean())
    std = float(trainer.truth.std())
    targets = (trainer.truth[:, None] - mean) / std
    trains_on = np.vstack([trainer.trains_on, np.ones(len(targets), np.bool_)])
    if network.distill:
        examples = with_synthetic_rows(trainer.inputs, targets, trains_on, trainer.seed)
    else:
        examples = Examples(trainer.inputs, targets.astype(np.float32), trains_on)
    loss = losses.pseudo_huber(network.huber_delta)
    ensemble = trainer.train(examples, network.hyperparameters, loss, progress_share=0.7)
    output = assembly.averaged_output(
        trainer.keras_input,
        ensemble.members[-1:],
        network.hyperparameters.activation,
        scale=std,
        shift=mean,
    )
    return Fit(
        output,
        scored_output=output,
        out_of_fold=trainer.out_of_fold(ensemble, trainer.inputs) * std + mean,
        hidden_inputs=Activations(trainer.keras_input, trainer.inputs),
        curves=[LearningCurve("Network", "step", ensemble.history)],
        notes=[],
        objective=trainer.objective,
        truth=trainer.truth,
    )
