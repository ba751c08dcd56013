"""A regression's conformal intervals, from its out-of-fold residuals."""

from collections.abc import Callable

import numpy as np

from noskew.artifact.manifest import Interval
from noskew.training.calibration import calibrate_interval
from noskew.training.evaluation import Numbers
from noskew.training.keras_utils import KerasTensor, concatenate, dense
from noskew.training.table import assembly, losses
from noskew.training.table.folds import Fit, FoldTrainer
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.training_loop import Examples

_LEAST_GAIN = 0.005  # in loss over a constant spread, for a network to be worth serving

Spread = Callable[[KerasTensor], KerasTensor]  # from a prediction to the factor on its radius


def fit_interval(trainer: FoldTrainer, fit: Fit) -> tuple[Interval | None, Spread | None]:
    """The interval, and the network that scales its radius row by row, if that helps."""
    predictions = fit.out_of_fold[:, 0]
    residuals = np.abs(predictions - trainer.truth)
    spread, spreads = _fit_spread(trainer, fit, residuals)
    rows = slice(trainer.train_count)
    return calibrate_interval(predictions[rows], trainer.truth[rows], spreads[rows]), spread


def _fit_spread(
    trainer: FoldTrainer, fit: Fit, residuals: Numbers
) -> tuple[Spread | None, Numbers]:
    """A small network that predicts a row's absolute error, and its out-of-fold predictions.

    It takes the inputs and the squashed prediction. Where it does not beat a constant, there is no
    network, and every spread is 1.
    """
    center = float(np.median(fit.out_of_fold))
    scale = 0.5 / (float(np.abs(fit.out_of_fold - center).mean()) or 1)
    scaled = (fit.out_of_fold - center) * scale
    softsign = scaled / (1 + np.abs(scaled))
    inputs = np.hstack([fit.hidden_inputs.values, softsign], dtype=np.float32)

    mean_residual = float(residuals.mean()) or 1e-30
    targets = residuals[:, None] / mean_residual + 0.02  # exact rows must not pull it to zero
    hyperparameters = Hyperparameters(
        hidden_units=(3,),
        steps=max(800, 4 * len(residuals) // trainer.batch_size),
        batch_size=2 * trainer.batch_size,
        learning_rate=0.01,
        weight_decay=0.1,
        gate_l1=0.1 * len(residuals) ** -0.5,
        activation="softsign",
    )
    is_training_row = np.arange(len(targets)) < trainer.train_count
    examples = Examples(inputs, targets.astype(np.float32), trainer.trains_on & is_training_row)
    ensemble = trainer.train(examples, hyperparameters, losses.laplace, progress_share=0.2)
    log_spreads = trainer.out_of_fold(ensemble, inputs)
    loss_of_constant = 1 + np.log(targets.mean())
    if float(np.mean(losses.laplace(targets, log_spreads))) > loss_of_constant - _LEAST_GAIN:
        return None, np.ones(len(residuals))

    def spread(prediction: KerasTensor) -> KerasTensor:
        squashed_prediction = dense(prediction, [[scale]], [-center * scale], "softsign")
        return assembly.averaged_output(
            concatenate([fit.hidden_inputs.tensor, squashed_prediction]),
            ensemble.members,
            hyperparameters.activation,
            shift=np.log(mean_residual),
            output_activation="exponential",
        )

    return spread, np.exp(log_spreads[:, 0]) * mean_residual
