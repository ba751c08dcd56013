"""What the error replies of all three APIs have in common."""

import orjson

from noskew.errors import NoskewError, NotFound, TooLarge
from noskew.http.replies import JSON, Header, Reply
from noskew.serving.budget import Busy


class Refusal(NoskewError):
    """A request that is turned away for a reason that only HTTP has."""

    def __init__(self, status: int, message: str, *headers: Header) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class NoRoute(Refusal):
    """No route has this path, or the route takes only the `allowed` methods."""

    def __init__(self, method: str, path: str, allowed: str | None) -> None:
        if allowed:
            super().__init__(405, f"this route takes {allowed}", (b"allow", allowed.encode()))
        else:
            super().__init__(404, "there is no such route; /docs lists them")
        self.request_line = f"{method} {path[:200]}"


def plain_error(error: NoskewError, key: str) -> Reply:
    """The usual status for the error, and its message as the one member of a JSON object."""
    message = str(error).encode(errors="replace").decode()  # JSON has no room for a lone surrogate
    body = orjson.dumps({key: message})
    if isinstance(error, Refusal):
        return Reply(error.status, (JSON, *error.headers), body)
    if isinstance(error, Busy):
        return Reply(503, (JSON, (b"retry-after", b"1")), body)
    if isinstance(error, NotFound):
        return Reply(404, (JSON,), body)
    return Reply(413 if isinstance(error, TooLarge) else 400, (JSON,), body)
