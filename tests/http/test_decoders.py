"""Whatever a fast decoder accepts, the general one reads to the same values."""

import asyncio
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from listings import LISTING, tensors, trained
from noskew import registry
from noskew.errors import InvalidInput, NoskewError
from noskew.http.apis.endpoint import Payload, only_batch
from noskew.http.apis.native import endpoints as native
from noskew.http.apis.native.schemas import PredictQuery
from noskew.http.apis.tfserving import endpoints as tfserving
from noskew.http.apis.v2 import endpoint as v2
from noskew.http.decoding import jsontext
from noskew.http.decoding.rows import RowDecoder
from noskew.serving.budget import Reservation, WorkerBudget
from noskew.serving.deployment import Deployment
from noskew.serving.limits import Limits
from noskew.serving.model import ServedModel
from noskew.serving.pacing import Pacer
from noskew.serving.record import RequestRecord
from support import HOME, MPG

TOKENS = [
    "null",
    "true",
    '"1"',
    '"Ås"',
    "NaN",
    "1e999",
    "-0",
    "1e39",
    "01",
    "[1]",
    "[]",
    "{}",
    "9" * 25,
    "0.1",
    "2",
    ",",
    ":",
    "[",
    "]",
    '"',
    "\\",
    " ",
    "}",
    '"weight":1,',
    '"area":1,',
    "\ufeff",
    '"data":[],',
    "-7e307",
    '"id":"b",',
    '"WEIGHT":1,',
    '"\\u003a"',
]


@st.composite
def damaged(draw, texts, tokens=TOKENS):
    """One of the texts, with up to two stretches replaced."""
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(0, 2))):
        joints = [
            at
            for at in range(len(text) + 1)
            if not (0 < at < len(text) and text[at - 1 : at + 1].isalnum())
        ]
        start = draw(st.integers(0, len(joints) - 1))
        end = min(start + draw(st.integers(0, 2)), len(joints) - 1)
        text = text[: joints[start]] + draw(st.sampled_from([*tokens, ""])) + text[joints[end] :]
    return text


def bodies(record, kind):
    row = record["pixels"] if "pixels" in record else list(record.values())
    many = 2 if "pixels" in record else 30
    batches = [[record], [record] * 3, [row], [row] * many]
    columns = [{key: [value] * 2 for key, value in record.items()}]
    if "pixels" in record:
        batches.append([np.reshape(row, (28, 28, 1)).tolist()])
    else:
        gappy = "horsepower" if "horsepower" in record else "age"
        ignored = (
            {"name": "a: b", "mpg": None}
            if "horsepower" in record
            else {"country": "12:30", "price": 1}
        )
        as_clients_send_it = ignored | {
            key.upper(): value for key, value in reversed(record.items())
        }
        batches.append([as_clients_send_it] * 2)
        batches.append([row, list((record | {gappy: None}).values())] * 15)
        columns.append(dict(reversed((columns[0] | {gappy: [None, 9]}).items())))
        columns.append(
            {key: [value] if isinstance(value, str) else [[value]] for key, value in record.items()}
        )
    if kind is v2.Infer:
        tensor = {"name": "x", "shape": [2, len(row)], "datatype": "FP32"}
        return [
            {"id": "a", "inputs": [tensor | {"data": data}]} for data in (row * 2, [row] * 2)
        ] + [
            {
                "inputs": [
                    {"name": k, "data": x, "shape": np.shape(x), "datatype": "FP64"}
                    for k, x in each.items()
                ]
            }
            for each in columns
        ]
    if kind is native.Predict:
        return [record, batches[-2][0] if "pixels" not in record else record, *batches]
    return [{key: x} for x in batches for key in ("instances", "inputs")] + [
        {"inputs": x} for x in columns
    ]


def reservation(**limits):
    return Reservation(WorkerBudget(Limits(), Pacer()), Limits(**limits))


async def outcome(reply):
    try:
        return await reply
    except NoskewError as error:
        return sorted((each["row"], each["field"], each["code"]) for each in error.entries)


async def decodes_fast(predictor, kind, body, headers):
    """Whether the fast decoder takes the body; if it does, its reply must be the general one's."""
    endpoint = kind(Deployment(ServedModel(predictor, Limits())))
    payload = Payload(body, headers, PredictQuery(), reservation(), RequestRecord([], "", "", 0))
    found = endpoint.try_decode([body], headers)
    if found:
        decoded, encoder = found
        fast = await outcome(endpoint.reply_to_rows(only_batch(decoded.batch), encoder, payload))
        assert fast == await outcome(endpoint.handle(payload))
    return bool(found)


@pytest.mark.parametrize("kind", [native.Predict, tfserving.Predict, v2.Infer])
@pytest.mark.parametrize("name", ["auto-mpg", "homes", "digits"])
def test_fast_and_general_replies_agree(models, seven, name, kind):
    record = {"auto-mpg": MPG, "homes": HOME, "digits": {"pixels": seven.ravel().tolist()}}[name]
    predictor = registry.load(models, name, 1)
    texts = [json.dumps(body, ensure_ascii=False) for body in bodies(record, kind)]

    @settings(max_examples=500)
    @given(damaged(texts))
    def check(text):
        asyncio.run(decodes_fast(predictor, kind, text.encode(), {}))

    check()
    deferred = [
        text for text in texts if not asyncio.run(decodes_fast(predictor, kind, text.encode(), {}))
    ]
    # Rows of text fit no numeric tensor, and /v1 defers a picture under a name.
    assert len(deferred) == {("homes", v2.Infer): 2, ("digits", tfserving.Predict): 1}.get(
        (name, kind), 0
    )


async def replies_if_decoded_together(predictor, kind, texts):
    endpoint = kind(Deployment(ServedModel(predictor, Limits())))
    found = endpoint.try_decode([text.encode() for text in texts], {})
    if found is None:
        return None
    decoded, encoder = found
    replies, start = [], 0
    for count in decoded.row_counts:
        rows = only_batch(decoded.batch.section(start, count))
        payload = Payload(b"", {}, PredictQuery(), reservation(), RequestRecord([], "", "", 0))
        replies.append(await outcome(endpoint.reply_to_rows(rows, encoder, payload)))
        start += count
    return replies


@pytest.mark.parametrize("kind", [native.Predict, tfserving.Predict])
@pytest.mark.parametrize("name", ["auto-mpg", "homes", "digits"])
def test_bodies_that_are_decoded_together_get_the_replies_of_each_alone(models, seven, name, kind):
    record = {"auto-mpg": MPG, "homes": HOME, "digits": {"pixels": seven.ravel().tolist()}}[name]
    predictor = registry.load(models, name, 1)
    texts = [json.dumps(body) for body in bodies(record, kind)]

    def replies(texts):
        return asyncio.run(replies_if_decoded_together(predictor, kind, texts))

    def is_taken(texts):
        together = replies(texts)
        assert together is None or [[reply] for reply in together] == [replies([x]) for x in texts]
        return together is not None

    @settings(max_examples=100)
    @given(st.sampled_from(texts), st.data())
    def check(text, data):
        is_taken([text, data.draw(damaged([text])), text])

    check()
    taken = [pair for pair in product(texts, texts) if is_taken(pair)]
    assert any(first != second for first, second in taken)


@pytest.mark.parametrize("whole", [True, False])
def test_fast_and_general_binary_tensors_agree(models, whole):
    predictor, table = (
        registry.load(models, "auto-mpg", 1),
        np.array([list(MPG.values())] * 3, float),
    )
    tensors = {"x": table} if whole else dict(reversed(list(zip(MPG, table.T, strict=True))))
    inputs = [
        {
            "name": key,
            "shape": x.shape,
            "datatype": "FP64",
            "parameters": {"binary_data_size": x.nbytes},
        }
        for key, x in tensors.items()
    ]
    head, values = (
        json.dumps({"id": "a-1", "inputs": inputs}),
        np.concatenate(list(tensors.values())).ravel(),
    )

    def takes(head, data):
        headers = {v2.HEADER_LENGTH: b"%d" % len(head.encode())}
        return asyncio.run(decodes_fast(predictor, v2.Infer, head.encode() + data, headers))

    @settings(max_examples=300)
    @given(
        damaged([head], [*TOKENS, "INT64", "BYTES"]),
        st.integers(0, 20),
        st.floats(),
        st.sampled_from([0, 0, 8, -8]),
    )
    def check(head, at, value, extra):
        data = np.where(np.arange(len(values)) == at, value, values).tobytes()
        takes(head, data[:extra] if extra < 0 else data + bytes(extra))

    check()
    assert takes(head, values.tobytes())


@pytest.mark.parametrize("name", ["auto-mpg", "homes"])
def test_guessing_where_records_end_changes_no_verdict(models, name):
    predictor, record = (
        registry.load(models, name, 1),
        MPG if name == "auto-mpg" else HOME | {"town": "],},"},
    )

    async def answer(body, try_fast):
        decoder, memory = RowDecoder(predictor.reader), reservation()
        try:
            batches = [
                each async for each in decoder.array(jsontext.trim(body), memory, None, try_fast)
            ]
        except InvalidInput:
            return None
        return (
            None
            if any(x.errors for x in batches)
            else np.concatenate([x.values for x in batches]).tolist()
        )

    @settings(max_examples=200)
    @given(
        damaged([json.dumps([each] * 12) for each in (record, list(record.values()))]),
        st.integers(60, 400),
    )
    def check(text, size):
        if text.startswith("["):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(jsontext, "WHOLE_BYTES", size)
                np.testing.assert_equal(
                    *(asyncio.run(answer(text.encode(), try_fast)) for try_fast in (True, False))
                )

    check()


JSON = st.recursive(
    st.none() | st.integers() | st.text('[]{},:"\\é', max_size=12),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.text('a,"\\', max_size=3), inner, max_size=3)
    ),
    max_leaves=14,
)


@settings(max_examples=400)
@given(st.lists(JSON, max_size=8), st.integers(2, 30), st.data())
def test_cutting_changes_no_verdict(values, size, data):
    text = data.draw(damaged([json.dumps(values)])).encode()

    async def in_pieces():
        memory = reservation(max_json_depth=100)
        cut = [piece async for piece in jsontext.pieces(jsontext.trim(text), memory)]
        return [
            value
            for piece in cut
            for value in jsontext.parse(jsontext.bracketed(piece), memory.limits)
        ]

    def verdict(parse):
        try:
            return json.dumps(parse())
        except (InvalidInput, ValueError):
            return None

    if jsontext.first_byte(text) == b"[":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jsontext, "PIECE_BYTES", size)
            assert verdict(lambda: asyncio.run(in_pieces())) == verdict(lambda: json.loads(text))


@pytest.mark.parametrize("kind", [native.Predict, tfserving.Predict, v2.Infer])
def test_the_fast_decoder_takes_a_listing_and_agrees_with_the_general_one(models, kind):
    other = LISTING | {"name": 'a "b": {c},', "listed": None}
    bodies = {
        native.Predict: [LISTING, other | {"driven": 7}, [LISTING, other], [[*LISTING.values()]]],
        tfserving.Predict: [{"instances": [LISTING]}, {"instances": [LISTING, other]}],
        v2.Infer: [tensors([LISTING]), tensors([LISTING] * 2)],
    }
    texts = list(map(json.dumps, bodies[kind]))
    predictor = registry.load(trained(models), "listings", 1)
    assert all(asyncio.run(decodes_fast(predictor, kind, text.encode(), {})) for text in texts)

    @settings(max_examples=150)
    @given(damaged(texts, [*TOKENS, '"5 km"', "20240301", '"2024-03-01T08:00Z"', "kmpl"]))
    def check(text):
        asyncio.run(decodes_fast(predictor, kind, text.encode(), {}))

    check()


def test_long_texts_are_read_in_slices(models):
    decoder = RowDecoder(registry.load(trained(models), "listings", 1).reader)
    records = [LISTING | {"name": f"{row} " + "word " * 2000} for row in range(20)]
    columns = [[record[name] for record in records] for name in LISTING]
    assert decoder.fast.arrays([json.dumps(records).encode()]) is None

    async def sizes(batches):
        return [len(batch.values) async for batch in batches]

    for batches in (decoder.array(records, reservation()), decoder.columns(columns)):
        assert asyncio.run(sizes(batches)) == [4] * 5
