"""Probes: made-up rows that are stored with their answers, and replayed when a version loads."""

from typing import Any

from noskew.artifact.manifest import Probe
from noskew.predictor.card import example
from noskew.predictor.predictor import Predictor

_VARIATIONS = 3  # of the example row; the last has a missing value wherever one is allowed


def make_probes(predictor: Predictor) -> list[Probe]:
    rows = _probe_rows(predictor)
    answers = predictor.predict(predictor.reader.records(rows))
    # An imported graph may be undefined for a variation, but the example must have an answer.
    refused = answers.refused()
    if 0 in refused:
        answers.checked()
    outputs = answers.outputs.tolist()
    return [Probe(row, outputs[at]) for at, row in enumerate(rows) if at not in refused]


def _probe_rows(predictor: Predictor) -> list[list[Any]]:
    manifest = predictor.manifest
    if manifest.image:
        return [example(manifest)["pixels"]]
    example_row = list(example(manifest).values())
    rows = [example_row]
    for variation in range(1, _VARIATIONS + 1):
        row: list[Any] = []
        for column, field in enumerate(predictor.reader.types):
            if field.feature.nullable and variation == _VARIATIONS:
                row.append(None)
            else:
                row.append(field.varied_cell(column + variation))
        rows.append(row)
    return rows
