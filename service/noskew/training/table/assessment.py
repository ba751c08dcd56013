"""Scores a trained model beside the baselines and the live version, and publishes it."""

from dataclasses import dataclass

from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.progress import say
from noskew.training import baselines, evaluation, report
from noskew.training.data.dataset import Dataset
from noskew.training.draft import Draft
from noskew.training.evaluation import Numbers
from noskew.training.table.folds import Fit
from noskew.training.table.live_comparison import compare_with_live

_CROSS_VALIDATED_ROWS = 2000  # up to this size, the test rows are too few to compare models on


@dataclass(frozen=True)
class Trained:
    """What the trainer knows of a model."""

    dataset: Dataset
    inputs: Numbers  # the network's inputs for every row of the dataset
    learned: Numbers  # the rows of `fit.out_of_fold`: the training rows, and any test rows last
    folds: Numbers  # of those rows
    fit: Fit
    answers: Answers  # to the test rows, by a model that has not seen them
    seconds: float  # that the fit took, by the wall clock


def assess_and_publish(draft: Draft, trained: Trained, live: Predictor | None) -> int:
    """Returns the version. A model that is much worse than the `live` one is not published."""
    dataset, inputs, answers = trained.dataset, trained.inputs, trained.answers
    truth, test_truth = dataset.truth[dataset.train], dataset.truth[dataset.test]
    class_count = len(dataset.classes)
    measure = "error rate" if class_count else "MAE"
    if live:
        compare_with_live(live, dataset, answers, measure)

    test_outputs = {"network": answers.outputs}
    test_outputs |= baselines.fit_and_predict(
        inputs[dataset.train], truth, class_count, inputs[dataset.test]
    )
    test_errors = {name: evaluation.error(test_truth, each) for name, each in test_outputs.items()}
    comparison = {f"test {measure}": test_errors}
    if len(truth) <= _CROSS_VALIDATED_ROWS:
        targets = dataset.truth[trained.learned]
        comparison[f"cross-validated {measure}"] = {
            "network": evaluation.error(targets, trained.fit.out_of_fold),
            **baselines.cross_validate(
                inputs[trained.learned], targets, class_count, trained.folds
            ),
        }
    for title, errors in comparison.items():
        say(f"{title}: " + ", ".join(f"{name} {error:.5g}" for name, error in errors.items()))
    margin = 0.02 if class_count else 0
    if min(test_errors.values()) < 0.8 * test_errors["network"] - margin:
        say("warning: a baseline does clearly better than the network on the test rows")

    draft.record_predictions(answers)
    draft.update_manifest(metrics=evaluation.metrics(test_truth, answers), comparison=comparison)
    with_target = dataset.frame.iloc[dataset.train].copy()
    with_target[dataset.target] = truth
    scored = test_truth, answers
    page = report.page(draft.job.name, draft.manifest, trained.fit.curves, scored, with_target)
    return draft.publish(page)
