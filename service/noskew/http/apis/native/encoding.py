"""The native API's JSON reply, from a template that is made once for each version."""

from collections.abc import Sequence

import orjson

from noskew.errors import Entry
from noskew.http.replies import JSON, Reply, ReplyEncoder
from noskew.predictor.predictor import Predictor
from noskew.predictor.reply_parts import CONFIDENCE, INTERVAL, LABEL, OUTPUTS, VALUE, Part

_HEADERS = (JSON,)


def json_encoder(predictor: Predictor, many: bool) -> ReplyEncoder:
    manifest, labels = predictor.manifest, predictor.labels
    parts: tuple[Part, ...]
    if manifest.classes:
        parts = (LABEL, CONFIDENCE, OUTPUTS)
        classes = b",".join(labels.json).replace(b"%", b"%%")
        by_label = b",".join(key + b":%b" for key in labels.keys)
        for_one = b'"prediction":%b,"confidence":%b,"probabilities":{' + by_label + b"}"
        for_many = (
            b'"predictions":[%b],"confidences":[%b],"classes":['
            + classes
            + b'],"probabilities":[[%b]]'
        )
    elif manifest.interval:
        parts = (VALUE, INTERVAL)
        for_one, for_many = (
            b'"prediction":%b,"interval":[%b]',
            b'"predictions":[%b],"intervals":[[%b]]',
        )
    else:
        parts = (VALUE,)
        for_one, for_many = b'"prediction":%b', b'"predictions":[%b]'
    opening = orjson.dumps({"model": predictor.name, "version": predictor.version})[:-1]
    template = opening + b"," + (for_many if many else for_one) + b',"warnings":%b}'
    names_each_probability = bool(manifest.classes) and not many

    def assemble(texts: Sequence[bytes], row_count: int, warnings: list[Entry]) -> Reply:
        if names_each_probability:
            texts = [*texts[:2], *texts[2].split(b",")]
        return Reply(
            200, _HEADERS, template % (*texts, orjson.dumps(warnings) if warnings else b"[]")
        )

    return ReplyEncoder(parts, assemble)
