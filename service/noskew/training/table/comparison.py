"""The table of a network's scores beside the baselines': measure, then model, then score."""

from time import monotonic

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.predictor.answers import Labels
from noskew.predictor.scores import Numbers, number_text
from noskew.progress import say
from noskew.training import baselines, evaluation
from noskew.training.baselines import Baselines
from noskew.training.table.compared_rows import measure_of
from noskew.training.table.trained import Trained

Comparison = dict[str, dict[str, float]]

_CROSS_VALIDATED_ROWS = 2000  # up to this size, the test rows are too few to compare models on
_CROSS_VALIDATED = ("rmse", "mae", "log_loss", "error_rate", "auc")
_NOT_COMPARED = ("r2", "predicted_total", "actual_total", "calibration_error")
_COMMONEST = "always the commonest class"


def compare_with_baselines(
    manifest: Manifest, trained: Trained, metrics: dict[str, float]
) -> tuple[Comparison, list[str]]:
    """The table, in the order of the network's `metrics`, and any notes on it."""
    dataset, learned, fit = trained.dataset, trained.learned, trained.fit
    measure, class_count = measure_of(manifest), len(dataset.classes)
    inputs, weights = trained.inputs[learned], dataset.weights
    weights = None if weights is None else weights[learned]
    train = slice(len(dataset.train))
    train_weights = None if weights is None else weights[train]

    started = monotonic()
    fitter = Baselines(fit.objective, class_count, trained.seconds)
    test_inputs = trained.inputs[dataset.test]
    outputs = fitter.outputs(inputs[train], fit.truth[train], train_weights, test_inputs)
    seconds_per_fit = monotonic() - started
    constant_name = _COMMONEST if class_count else "constant"
    constant = baselines.constant(measure, fit.truth[train], train_weights, class_count)
    outputs[constant_name] = constant.repeat(len(dataset.test), axis=0)
    outputs = {"network": trained.answers.outputs} | outputs
    tested = _scores(manifest, trained, dataset.test, outputs, metrics)
    table = {f"test {evaluation.title(name)}": row for name, row in tested.items()}

    # Folds of a time series are blocks of it, whose scores say nothing of the future.
    is_worthwhile = len(dataset.train) <= _CROSS_VALIDATED_ROWS and not dataset.split.time
    fold_count = len(np.unique(trained.folds))
    if is_worthwhile and fitter.seconds_left > 1.5 * fold_count * seconds_per_fit:
        outputs = {"network": trained.out_of_fold()}
        outputs |= fitter.out_of_fold(inputs, fit.truth, weights, trained.folds)
        outputs[constant_name] = constant.repeat(len(learned), axis=0)
        for name, row in _scores(manifest, trained, learned, outputs, metrics).items():
            if name in _CROSS_VALIDATED:
                table[f"cross-validated {evaluation.title(name)}"] = row

    notes = []
    if fitter.fewest_rounds < baselines.ROUNDS:
        notes.append(
            f"the baseline's trees grew for {fitter.fewest_rounds} of {baselines.ROUNDS} rounds, "
            "to take no longer than the network"
        )
    deciding = table[f"test {measure}"]
    if min(deciding.values()) < 0.8 * deciding["network"] - (0.02 if class_count else 0):
        notes.append("warning: a baseline does clearly better than the network on the test rows")
    return table, notes


def _scores(
    manifest: Manifest,
    trained: Trained,
    rows: Numbers,
    outputs: dict[str, Numbers],
    order: dict[str, float],
) -> Comparison:
    dataset, labels = trained.dataset, Labels(manifest)
    truth = dataset.truth[rows]
    weights = None if dataset.weights is None else dataset.weights[rows]
    positive = evaluation.positive_class(manifest)
    by_model = {}
    for model, output in outputs.items():
        output = output.astype(np.float64)
        if not dataset.classes:
            by_model[model] = evaluation.regression_metrics(truth, output, weights)
            continue
        chosen = output.argmax(axis=1) if model == _COMMONEST else labels.choose(output)
        found = evaluation.class_metrics(truth, output, chosen, labels.text, weights, positive)
        by_model[model] = found | {"error_rate": 1 - found["accuracy"]}

    names = ["error_rate" if name == "accuracy" else name for name in order]
    shown = [name for name in names if name in by_model["network"] and _is_compared(name)]
    return {name: {model: found[name] for model, found in by_model.items()} for name in shown}


def _is_compared(metric: str) -> bool:
    is_of_one_class = metric.startswith(evaluation.RECALL)
    return not is_of_one_class and metric not in _NOT_COMPARED


def print_comparison(table: Comparison) -> None:
    for title, row in table.items():
        say(f"{title}: " + ", ".join(f"{model} {number_text(x)}" for model, x in row.items()))
