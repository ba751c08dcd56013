"""Reads the heads of requests for the fast lane, and remembers httptools' reading of each."""

import re

import httptools
from msgspec import Struct
from msgspec.structs import replace

from noskew.http.access import REQUEST_ID, Access
from noskew.http.apis.endpoint import FORMAT_HEADERS
from noskew.http.replies import Header
from noskew.http.server.settings import Settings

_LONGEST_BODY = 1 << 18
_MOST_HEADS = 1024
_DEFERRED_HEADERS = {b"transfer-encoding", b"content-encoding", b"expect"}
_REQUEST_ID_LINE = re.compile(rb"\r\n(?i:x-request-id): ?(%b)(?=\r\n)" % REQUEST_ID.pattern)
# Callers and proxies give these a new value in each request.
_TRACE_LINE = re.compile(
    rb"\r\n((?i:traceparent|tracestate|baggage|b3|x-b3-[a-z]+|uber-trace-id|sentry-trace"
    rb"|x-amzn-trace-id|x-cloud-trace-context|x-datadog-[a-z-]+)): ?([!-~]+)(?=\r\n)"
)


class Head(Struct, gc=False):
    """The head of a POST that has a modest body, and access to the models."""

    url: bytes
    headers: dict[bytes, bytes]
    body_length: int
    keep_alive: bool
    format_headers: tuple[Header, ...]  # requests that agree in these are decoded together


class HeadReader:
    """Most clients send the same head again and again, or change only its request id and trace."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self.known: dict[bytes, Head] = {}
        self._access = access
        self._longest_body = min(_LONGEST_BODY, settings.max_body_bytes)
        self._deferred_headers = _DEFERRED_HEADERS | {b"x-request-id"}  # an odd or a second one
        if settings.cors_origins:  # only the CORS middleware answers browsers
            self._deferred_headers.add(b"origin")

    def read(self, text: bytes) -> tuple[Head | None, bytes | None]:
        """The head, or None if the lane must not take the request; and the request's own id."""
        if not text.startswith(b"POST "):
            return None, None
        request_id = None
        id_line = _REQUEST_ID_LINE.search(text)
        if id_line:
            text, request_id = text[: id_line.start()] + text[id_line.end() :], id_line[1]
        return self.known.get(text) or self._read_traced(text), request_id

    def _read_traced(self, text: bytes) -> Head | None:
        """The head is remembered without its trace headers, which only this request's copy has."""
        pieces = _TRACE_LINE.split(text)  # other text, then a name and a value, and so on
        untraced = b"".join(pieces[::3])
        head = self.known.get(untraced) or self._parse(untraced)
        if head is None or len(pieces) == 1:
            return head
        headers = head.headers.copy()
        for at in range(1, len(pieces), 3):
            headers[pieces[at].lower()] = pieces[at + 1]
        return replace(head, headers=headers)

    def _parse(self, text: bytes) -> Head | None:
        parsed = _ParsedHead(text)
        headers = parsed.headers
        if not parsed.is_complete or not self._deferred_headers.isdisjoint(headers):
            return None
        body_length = int(headers.get(b"content-length", 0))
        if not 0 < body_length <= self._longest_body or not self._access.allows(headers):
            return None
        if len(self.known) >= _MOST_HEADS:
            self.known.clear()
        format_headers = tuple((name, headers[name]) for name in FORMAT_HEADERS if name in headers)
        head = Head(parsed.url, headers, body_length, parsed.keep_alive, format_headers)
        self.known[text] = head
        return head


class _ParsedHead:
    """Gathers what httptools finds in one head."""

    def __init__(self, text: bytes) -> None:
        self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self.is_complete = self.keep_alive = False
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(text)
        except httptools.HttpParserUpgrade:
            pass  # an offer of HTTP/2, which is ignored
        except httptools.HttpParserError:
            self.is_complete = False
        del self._parser  # which refers back to this object

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")

    def on_headers_complete(self) -> None:
        self.is_complete = True
        is_http_1_1 = self._parser.get_http_version() == "1.1"
        self.keep_alive = is_http_1_1 and self._parser.should_keep_alive()
