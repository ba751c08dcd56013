"""Which requests the fast lane decodes in one call, and which it then answers as one."""

import asyncio
import json
from types import SimpleNamespace

from listings import LISTING, trained
from noskew import registry
from noskew.http.apis.native.endpoints import Predict
from noskew.http.server.lane_bundles import bundles_of, decode
from noskew.http.server.lane_heads import Head
from noskew.http.server.lane_request import LaneRequest
from noskew.serving.deployment import Deployment
from noskew.serving.limits import Limits
from noskew.serving.model import ServedModel
from support import MPG, SHIPPED


def in_lane(predictor, documents, deferred):
    async def make_endpoint():
        return Predict(Deployment(ServedModel(predictor, Limits())))

    endpoint, requests = asyncio.run(make_endpoint()), []
    for document in documents:
        body = json.dumps(document).encode()
        connection = SimpleNamespace(pass_to_app=deferred.append)
        head = Head(b"/", {}, len(body), True, ())
        connection.lane_request = LaneRequest(connection, head, endpoint, b"", 0, body, 0)
        requests.append(connection.lane_request)
    return requests


def test_records_of_other_spellings_stay_together_and_only_a_bad_one_is_deferred():
    records = [MPG | {"weight": 2000 + number} for number in range(10)]
    records[1::2] = [{key.upper(): x for key, x in record.items()} for record in records[1::2]]
    bad, deferred = MPG | {"weight": "much"}, []
    (bundle,) = bundles_of(
        in_lane(registry.load(SHIPPED, "auto-mpg", 1), [bad, *records], deferred)
    )
    ((requests, decoded, _),) = decode(bundle)
    assert [json.loads(request.data) for request in requests] == records
    assert decoded.batch.values[:, list(MPG).index("weight")].tolist() == list(range(2000, 2010))
    assert list(map(json.loads, deferred)) == [bad]


def test_bundles_are_small_where_cells_are_costly_to_read(models):
    def sizes(predictor, record):
        return list(map(len, bundles_of(in_lane(predictor, [[record] * 40] * 20, []))))

    assert sizes(registry.load(SHIPPED, "auto-mpg", 1), MPG) == [20]
    assert sizes(registry.load(trained(models), "listings", 1), LISTING) == [1] * 20
