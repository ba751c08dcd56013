"""The options of `noskew import`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from noskew.schema import Label, PixelScaling, Resize
from noskew.tables.options import ReadOptions
from noskew.training.data.dataset import plain

OutputKind = Literal["regression", "probabilities", "logits"]


@dataclass(frozen=True)
class ImportOptions:
    model: str
    scaler: str | None = None
    features: list[str] | None = None
    encoder: list[str] = field(default_factory=list)
    pixels: PixelScaling | None = None
    resize: Resize | None = None
    digits: bool = False
    output_kind: OutputKind | None = None
    classes: list[str] | None = None
    check: str | None = None
    target: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def description(self) -> str:
        """For the card."""
        return f"Imported from {Path(self.model).name.encode(errors='replace').decode()}."

    def target_name(self, has_classes: bool) -> str:
        return self.target or ("label" if has_classes else "target")

    def labels(self, target_encoder: Any) -> list[Label]:
        """The classes that the target's LabelEncoder or --classes names, if either does."""
        if hasattr(target_encoder, "classes_"):
            return [plain(label) for label in target_encoder.classes_.tolist()]
        texts = self.classes or []
        are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in texts)
        return [int(text) if are_integers else text for text in texts]
