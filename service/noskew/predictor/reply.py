"""The reply of the native API, which Python callers get too."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import orjson

from noskew.errors import Entry
from noskew.predictor.answers import CONFIDENCE, INTERVAL, LABEL, OUTPUTS, VALUE, Part
from noskew.predictor.predictor import Predictor


class Layout(NamedTuple):
    """A JSON reply: the parts that it needs, and how they and the warnings are put together."""

    parts: tuple[Part, ...]
    join: Callable[[Sequence[bytes], list[Entry]], bytes]


def layout(predictor: Predictor, many: bool) -> Layout:
    manifest, labels = predictor.manifest, predictor.labels
    parts: tuple[Part, ...]
    if manifest.task == "classification":
        parts = (LABEL, CONFIDENCE, OUTPUTS)
        classes = b",".join(labels.json).replace(b"%", b"%%")
        by_label = b",".join(key + b":%b" for key in labels.keys)
        one = b'"prediction":%b,"confidence":%b,"probabilities":{' + by_label + b"}"
        several = b'"predictions":[%b],"confidences":[%b],"classes":[' + classes + b'],"probabilities":[[%b]]'
    elif manifest.interval:
        parts = (VALUE, INTERVAL)
        one, several = b'"prediction":%b,"interval":[%b]', b'"predictions":[%b],"intervals":[[%b]]'
    else:
        parts = (VALUE,)
        one, several = b'"prediction":%b', b'"predictions":[%b]'
    head = orjson.dumps({"model": predictor.name, "version": predictor.version})[:-1]
    template = head + b"," + (several if many else one) + b',"warnings":%b}'
    by_class = manifest.task == "classification" and not many

    def join(texts: Sequence[bytes], warnings: list[Entry]) -> bytes:
        if by_class:
            texts = [*texts[:2], *texts[2].split(b",")]
        return template % (*texts, orjson.dumps(warnings) if warnings else b"[]")

    return Layout(parts, join)
