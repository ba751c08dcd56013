"""Scores a trained model beside the baselines and the live version, and publishes it."""

from dataclasses import replace

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, shown
from noskew.predictor.answers import Answers, Labels
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import number_text
from noskew.progress import say
from noskew.training import evaluation, report
from noskew.training.data.dataset import Dataset
from noskew.training.draft import Draft
from noskew.training.table import held_out
from noskew.training.table.compared_rows import measure_of
from noskew.training.table.comparison import compare_with_baselines, print_comparison
from noskew.training.table.live_comparison import objection
from noskew.training.table.threshold import decide_threshold
from noskew.training.table.trained import Trained


def assess_and_publish(draft: Draft, trained: Trained, live: Predictor | None) -> int:
    """Returns the version. A model that should not replace the `live` one is at most staged."""
    dataset, outputs = trained.dataset, trained.held_out_outputs()
    threshold, reason = decide_threshold(dataset, outputs)
    draft.update_manifest(
        positive=dataset.positive,
        threshold=threshold,
        threshold_given=dataset.threshold is not None,
        held_out=held_out.record(dataset, trained.learned, outputs, measure_of(draft.manifest)),
    )
    _note(draft, reason)
    problem = objection(live, draft.predictor(), dataset, outputs) if live else None
    if problem and not draft.job.stage:
        raise NoskewError(f"not published: {problem}; --force publishes it")
    if problem:
        _note(draft, f"warning: {problem}")

    answers = replace(trained.answers, labels=Labels(draft.manifest))
    metrics = _test_metrics(draft.manifest, dataset, answers)
    comparison, notes = compare_with_baselines(draft.manifest, trained, metrics)
    print_comparison(comparison)
    _print_details(draft.manifest, metrics)
    for note in notes:
        _note(draft, note)
    draft.record_predictions(answers)
    draft.update_manifest(
        metrics=metrics | draft.manifest.metrics, comparison=comparison | draft.manifest.comparison
    )

    with_target = dataset.frame.iloc[dataset.train].copy()
    with_target[dataset.target] = dataset.truth[dataset.train]
    scored = dataset.truth[dataset.test], answers
    page = report.page(draft.job.name, draft.manifest, trained.fit.curves, scored, with_target)
    return draft.publish(page)


def _note(draft: Draft, text: str | None) -> None:
    if text:
        say(text)
        draft.update_manifest(notes=[*draft.manifest.notes, text])


def _test_metrics(manifest: Manifest, dataset: Dataset, answers: Answers) -> dict[str, float]:
    weights = None if dataset.weights is None else dataset.weights[dataset.test]
    positive = evaluation.positive_class(manifest)
    metrics = evaluation.metrics(dataset.truth[dataset.test], answers, weights, positive)
    return {"mae": metrics["mae"]} | metrics if measure_of(manifest) == "MAE" else metrics


def _print_details(manifest: Manifest, metrics: dict[str, float]) -> None:
    if manifest.positive is not None:
        say(f"precision and recall are of the class {shown(manifest.positive)}")
    elif manifest.classes:
        recalls = evaluation.recalls(metrics).items()
        say("test recall: " + ", ".join(f"{shown(name)} {value:.3g}" for name, value in recalls))
    else:
        predicted, actual = (number_text(metrics[f"{x}_total"]) for x in ("predicted", "actual"))
        say(f"test total: predicted {predicted}, actual {actual}")
