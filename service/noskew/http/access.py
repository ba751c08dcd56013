"""Who may ask, and what a request is called. The fast lane and the middleware both use these."""

import hmac
import ipaddress
import itertools
import os
import re
from functools import lru_cache

from noskew.http.failures import Refusal
from noskew.http.server.settings import Settings

Headers = dict[bytes, bytes]  # by lower-case name

# These reveal nothing: the pages are empty shells, which ask for the key.
_OPEN_PATHS = re.compile(r"/|/docs|/static/[\w.-]+|(?:/v2)?/health/(?:live|ready)")
REQUEST_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_PORT = re.compile(r":[0-9]*$")


class Access:
    """Make one in each worker, since its request ids start with a prefix of its own."""

    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key.encode()
        self._local_only = not (settings.api_key or settings.no_auth)
        id_template = os.urandom(6).hex().encode() + b"-%x"
        self.new_request_id = map(id_template.__mod__, itertools.count(1)).__next__

    def allows(self, headers: Headers) -> bool:
        """Whether these headers give access to the models."""
        if self._local_only:
            return _is_this_machine(headers.get(b"host", b"localhost"))
        if not self._key:
            return True
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        by_bearer = hmac.compare_digest(token.strip(), self._key) and scheme.lower() == b"bearer"
        return by_bearer or hmac.compare_digest(headers.get(b"x-api-key", b""), self._key)

    def check(self, path: str, headers: Headers) -> None:
        if self.allows(headers) or _OPEN_PATHS.fullmatch(path):
            return
        if self._local_only:
            raise Refusal(
                403,
                "without a key, the server answers only to the Host localhost or an IP address; "
                "behind a proxy, set NOSKEW_API_KEY or pass --no-auth",
            )
        message = "send the API key as 'Authorization: Bearer <key>' or 'X-API-Key: <key>'"
        raise Refusal(401, message, (b"www-authenticate", b"Bearer"))


def client_request_id(headers: Headers) -> bytes | None:
    """The id that the client or its proxy gave, if it is safe to repeat in a header and a log."""
    given = headers.get(b"x-request-id")
    return given if given and REQUEST_ID.fullmatch(given) else None


@lru_cache(16)
def _is_this_machine(host: bytes) -> bool:
    """A web page can point its own name at 127.0.0.1 (DNS rebinding), but then sends that name."""
    name = _PORT.sub("", host.decode("latin-1")).lower().removesuffix(".")
    if name in ("", "localhost") or name.endswith(".localhost"):
        return True
    try:
        ipaddress.ip_address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        return False
    return True
