"""The native API's JSON reply, from a template that is made once for each version."""

from collections.abc import Sequence

import orjson

from noskew.errors import Entry
from noskew.http.replies import JSON, Reply, ReplyEncoder, RowTags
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
    opening = b'{"model":%b,"version":' % orjson.dumps(predictor.name)
    rest = b"," + (for_many if many else for_one) + b',"warnings":%b}'
    template = b"%b%d%b" % (opening, predictor.version, rest)
    names_each_probability = bool(manifest.classes) and not many

    def assemble(
        texts: Sequence[bytes], row_count: int, warnings: list[Entry], tags: RowTags | None
    ) -> Reply:
        if names_each_probability:
            texts = [*texts[:2], *texts[2].split(b",")]
        values = (*texts, orjson.dumps(warnings) if warnings else b"[]")
        if tags is None:
            return Reply(200, _HEADERS, template % values)
        version = tags.version or predictor.version
        members = tags.members() if many else tags.member_of_one()
        return Reply(200, _HEADERS, b"%b%d%b%b" % (opening, version, members, rest % values))

    return ReplyEncoder(parts, assemble)
