"""noskew history"""

import json
import os
import tempfile
from pathlib import Path

from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.cli.aligned import print_aligned
from noskew.cli.predict import refuse_to_overwrite
from noskew.cli.training_table import write_training_table
from noskew.errors import BadArtifact, NoskewError, NotFound, listing, shown
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import number_text
from noskew.predictor.truth import predict_the_same
from noskew.progress import say
from noskew.registry import models_folder, open_model
from noskew.serving.prediction_log import folder, search
from noskew.serving.prediction_log.history import History, Week, open_history
from noskew.serving.prediction_log.outcomes import convert
from noskew.tables.options import ReadOptions

Cards = dict[int, manifests.Manifest]  # by version


def history(
    name: str,
    log: str,
    id: str | None,
    outcomes: str | None,
    output: str | None,
    models: str | None,
    reading: ReadOptions,
) -> None:
    files = _log_files(Path(log), name)
    if id is not None:
        id = id.encode(errors="replace").decode()  # as the log writes what is no Unicode
    if id is not None and not (outcomes or output):
        return _print_rows([file.path for file in files], name, id)
    root = models_folder(models)
    live = open_model(name, root)
    if output:
        refuse_to_overwrite([*filter(None, [outcomes]), *(file.path for file in files)], output)
        if live.manifest.image:
            raise NoskewError("the log has only the hashes of pictures, so there is no table")
    os.umask(0o077)  # the output and the scratch files are as private as the log
    cards = _cards(root / name, {file.version for file in files})
    others = _with_another_target(live, cards)
    paths = [file.path for file in files if file.version not in others]
    with open_history(live) as logged:
        logged.read_log(paths, id, with_fields=bool(output))
        if outcomes:
            _join(logged, live, Path(outcomes), reading, lists_unmatched=id is None)
        weeks = logged.weeks()
        if not weeks:
            raise _no_rows(name, id)
        if outcomes and not any(week.outcomes for week in weeks):
            raise NoskewError(f"{outcomes} has no outcome for any logged prediction")
        if output != "-":
            _print_weeks(weeks, live, cards if outcomes else None)
        if output:
            rows = logged.training_rows(needs_truth=bool(outcomes))
            write_training_table(live, rows, output, has_target=bool(outcomes))


def _log_files(log: Path, name: str) -> list[folder.LogFile]:
    store.check_name(name)
    if not log.is_dir():
        raise NoskewError(f"the log folder {log} does not exist")
    files = folder.files_of(log / name) if (log / name).is_dir() else []
    if not files:
        models = listing(sorted(store.folders(log)))
        raise NotFound(f"{log} has no predictions of {shown(name)} (its folders: {models})")
    return files


def _no_rows(name: str, wanted: str | None) -> NotFound:
    which = "" if wanted is None else f" with the _id or request id {shown(wanted)}"
    return NotFound(f"the log has no prediction of {name}{which}")


def _print_rows(paths: list[str], name: str, wanted: str) -> None:
    rows = search.find(paths, wanted)
    if not rows:
        raise _no_rows(name, wanted)
    for row in rows:
        line = json.dumps(row, ensure_ascii=False)
        print(line if line.isprintable() else json.dumps(row))


def _cards(model: Path, versions: set[int]) -> Cards:
    """A version that was pruned has none, and is scored all the same."""
    cards = {}
    for version in versions:
        try:
            cards[version] = manifests.decode(store.read(model / str(version), manifests.MANIFEST))
        except BadArtifact:
            continue
    return cards


def _with_another_target(live: Predictor, cards: Cards) -> set[int]:
    others = set()
    for version, card in sorted(cards.items()):
        if not predict_the_same(card, live.manifest):
            others.add(version)
            say(f"version {version} is left out: its target is not that of the live version")
    return others


def _join(
    logged: History, live: Predictor, path: Path, reading: ReadOptions, lists_unmatched: bool
) -> None:
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as converted:
        notes = convert(path, live, reading, converted.file)
        converted.flush()
        logged.read_outcomes(Path(converted.name))
    notes += logged.outcome_notes()
    if lists_unmatched and not logged.has_ids():
        raise NoskewError("no logged row has an _id: clients must send one with each record")
    if lists_unmatched:
        notes += logged.unmatched_notes()
    for note in notes:
        say(f"{path}: {note}")


def _print_weeks(weeks: list[Week], live: Predictor, cards: Cards | None) -> None:
    """Without cards, there are no outcomes either."""
    header = ["VERSION", "ROLE", "WEEK", "PREDICTIONS"]
    if cards is not None:
        is_classifier = bool(live.manifest.classes)
        scores = ["ERROR RATE", "CARD"] if is_classifier else ["MAE", "CARD", "COVERAGE", "CARD"]
        header += ["OUTCOMES", *scores]
    answered = [_week_row(week, cards or {}) for week in weeks if week.role != "shadow"]
    shadows = [_week_row(week, cards or {}) for week in weeks if week.role == "shadow"]
    gap = [[""] * len(header)] if answered and shadows else []
    print_aligned([row[: len(header)] for row in (header, *answered, *gap, *shadows)])
    earlier = sum(week.earlier for week in weeks if week.monday is None)
    if earlier:
        say(f"{earlier:,} predictions are not scored, since their version answered the id again")


def _week_row(week: Week, cards: Cards) -> list[str]:
    metrics = cards[week.version].metrics if week.version in cards else {}
    card_error = 1 - metrics["accuracy"] if "accuracy" in metrics else metrics.get("mae")
    errors = ["-" if each is None else number_text(each) for each in (week.error, card_error)]
    shares = (week.coverage, metrics.get("interval_coverage"))
    coverages = ["-" if each is None else f"{each:.1%}" for each in shares]
    counts = [f"{week.predictions:,}", f"{week.outcomes:,}"]
    return [str(week.version), week.role, str(week.monday or "all"), *counts, *errors, *coverages]
