"""Builds a network's served graph, and proves it against the original."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, shown
from noskew.preprocessing.batch import Tensor
from noskew.training import parity
from noskew.training.draft import Draft
from noskew.training.importers.networks import onnx_file, outputs, served_graph
from noskew.training.importers.networks.outputs import Output
from noskew.training.importers.networks.saved_network import SavedNetwork
from noskew.training.importers.networks.served_graph import Front
from noskew.training.job import Job


class Proof:
    def __init__(
        self, saved: SavedNetwork, front: Front, output: Output, scale: Callable[[Any], Any]
    ) -> None:
        """`scale` does to raw rows what training did, up to the front."""
        self._saved, self._front, self._output, self._scale = saved, front, output, scale
        self._before_sigmoid = None
        if output.head.replaces_sigmoid:
            served_graph.drop_last_operator(saved.model)
            self._before_sigmoid = replace(saved, run=onnx_file.runner(saved.model))

    def answer_scaled(self, inputs: Tensor) -> Tensor:
        """The network's answers, unchecked, to inputs that may be scaled wrongly."""
        scores = (self._before_sigmoid or self._saved).answer(self._through_front(inputs))[0]
        return outputs.through_head(scores, self._output.head)

    def reference(self, rows: parity.RawRows) -> Tensor:
        """What the original answers, in the form that is served."""
        inputs = self._through_front(self._scale(rows))
        scores, *labels = self._saved.answer(inputs)
        if self._before_sigmoid:
            # The original's saturated sigmoids no longer show their logits, but can confirm them.
            logits = self._before_sigmoid.answer(inputs)[0]
            parity.require_equal(expit(logits), scores, parity.TOLERANCE)
            scores = logits
        answers = outputs.through_head(scores, self._output.head)
        if self._output.classes and not outputs.are_probabilities(answers):
            raise NoskewError(
                "the model's outputs are not probabilities that sum to 1; "
                "--output-kind logits may fit"
            )
        if labels:
            self._check_labels(labels[0][:, 0], answers)
        return answers

    def draft(
        self, job: Job, manifest: Manifest, rows: parity.RawRows, originals: dict[str, bytes]
    ) -> Draft:
        """A draft that has passed the parity check on the rows."""
        saved, model = self._saved, self._saved.model
        spread = _spread(self.reference(rows)) if manifest.image else None
        originals = originals | saved.originals(self._output.head)
        served_graph.add_front(saved, self._front)
        served_graph.add_head(model, self._output.head, self._output.width)

        def checked() -> Draft:
            onnx = model.SerializeToString()
            draft = Draft(job, manifest, onnx, self.reference, originals, saved.libraries)
            draft.check_parity(rows, spread)
            return draft

        batch_size = saved.inputs[0].batch_size
        if batch_size is None:
            return checked()
        # ONNX Runtime raises many kinds if the graph cannot take other batches after all.
        with suppress(Exception), served_graph.batch_size_freed(model, batch_size):
            return checked()
        if batch_size > 1:
            raise NoskewError(
                f"the model answers rightly only to batches of {batch_size}: export it in "
                "evaluation mode, with a batch of 1 or of any size"
            )
        served_graph.run_row_by_row(model)
        return checked()

    def check_files(self, draft: Draft, files: list[bytes], loaded: np.ndarray) -> None:
        """`loaded` has the files' pixels as training's loader gives them."""
        served = draft.predictor().answer(files)
        expected = self.reference(loaded)
        unit = 1 if self._output.classes else _spread(expected)
        parity.require_equal(served.outputs, expected, parity.TOLERANCE * unit)

    def _through_front(self, scaled: Any) -> np.ndarray:
        inputs = np.asarray(scaled.toarray() if hasattr(scaled, "toarray") else scaled)
        if self._front.normalization:
            mean, std = self._front.normalization
            inputs = (inputs - mean) / std
        return inputs.transpose(0, 3, 1, 2) if self._front.channels_first else inputs

    def _check_labels(self, labels: np.ndarray, probabilities: Tensor) -> None:
        """The server answers the likeliest class, so the model's own label must be that one."""
        classes = self._saved.classes or self._output.classes
        for label, row in zip(labels.tolist(), probabilities, strict=True):
            likeliest = np.flatnonzero(row >= row.max() - parity.TOLERANCE).tolist()
            name = label.decode(errors="replace") if isinstance(label, bytes) else label
            is_position = not self._saved.classes and label in likeliest
            if not is_position and str(name) not in [str(classes[place]) for place in likeliest]:
                raise NoskewError(
                    f"the model gives the label {shown(name)} where its likeliest class is "
                    f"{shown(classes[likeliest[0]])}, which noskew would answer; "
                    "if only the names differ, give them in order with --classes"
                )


def _spread(answers: Tensor) -> float:
    """Stands in for the target's standard deviation. Made-up pictures may all get like answers."""
    return float(max(answers.std(), 0.1 * np.abs(answers).mean()))
