"""The fast lane decodes similar requests in one call, which costs less than a call for each."""

from collections import defaultdict, deque

from noskew.http.apis.endpoint import Endpoint
from noskew.http.decoding.fast import Decoded
from noskew.http.replies import ReplyEncoder
from noskew.http.server.lane_request import LaneRequest
from noskew.preprocessing.batch import Batch

Bundle = list[LaneRequest]  # with the same URL and format headers


def bundles_of(requests: list[LaneRequest]) -> deque[Bundle]:
    if len(requests) == 1:
        return deque([requests])
    similar: dict[object, list[LaneRequest]] = defaultdict(list)
    for request in requests:
        similar[request.endpoint, request.head.url, request.head.format_headers].append(request)
    bundles: deque[Bundle] = deque()
    for same in similar.values():
        longest = max([request.head.body_length for request in same])
        size = max(1, same[0].endpoint.decoder.bundle_bytes // longest)
        bundles += [same[start : start + size] for start in range(0, len(same), size)]
    return bundles


def decode(bundle: Bundle) -> list[tuple[list[LaneRequest], Decoded, ReplyEncoder]]:
    """The requests and their rows, for each form of reply. Defers those that are not plain."""
    requests = [request for request in bundle if request.is_in_lane()]
    if not requests:
        return []
    endpoint, headers = requests[0].endpoint, dict(requests[0].head.format_headers)
    bodies = [request.data[request.body_start :] for request in requests]
    found = _try_decode(endpoint, bodies, headers)
    if found:
        return [(requests, *found)]

    by_encoder: dict[ReplyEncoder, dict[LaneRequest, Batch]] = defaultdict(dict)
    for request, body in zip(requests, bodies, strict=True):
        found = _try_decode(endpoint, [body], headers) if len(requests) > 1 else None
        if found:
            decoded, encoder = found
            by_encoder[encoder][request] = decoded.batch
        else:
            request.defer()
    return [
        (list(batches), Decoded.joined(list(batches.values())), encoder)
        for encoder, batches in by_encoder.items()
    ]


def _try_decode(
    endpoint: Endpoint, bodies: list[bytes], headers: dict[bytes, bytes]
) -> tuple[Decoded, ReplyEncoder] | None:
    try:
        return endpoint.try_decode(bodies, headers)
    except Exception:  # FastAPI will meet the same fault, and will log and answer it
        return None
