"""The settings of a table's network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    """A multilayer perceptron's size, and how it is trained."""

    hidden_units: tuple[int, ...]
    steps: int
    batch_size: int = 64
    learning_rate: float = 0.004
    weight_decay: float = 0.05
    dropout: float = 0.0
    input_noise: float = 0.0  # standard deviation of the noise that is added to scaled inputs
    gate_l1: float = 0.0  # L1 penalty on a gate per input, which switches useless inputs off
    embedding_l1: float = 0.0  # L1 penalty on the embeddings, which leaves a few sharp steps
    embedding_size: int = 0  # per binned input; only the blend bins its inputs
    activation: str = "relu"
    stopping_tolerance: float = 0.0  # the last step within this share of the lowest loss is kept


@dataclass(frozen=True)
class SingleNetwork:
    """One network for a regression, in place of the default blend."""

    hyperparameters: Hyperparameters
    huber_delta: float  # in standard deviations of the target; larger errors count linearly
    distill: bool = False  # a third of what it trains on is synthetic rows, labelled by trees
