"""The files of a multipart body, kept in memory."""

from collections.abc import AsyncGenerator

from python_multipart.exceptions import FormParserError
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from noskew.errors import InvalidInput, TooLarge
from noskew.http.decoding.body import Body
from noskew.serving.budget import Reservation

_MOST_FILES = 10_000
_CHUNK_BYTES = 1 << 16


async def read_files(
    body: Body, headers: dict[bytes, bytes], reservation: Reservation
) -> list[tuple[bytes, str]]:
    """Each file's content and Content-Type."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        for start in range(0, len(body), _CHUNK_BYTES):
            await reservation.pace()
            yield bytes(body[start : start + _CHUNK_BYTES])

    parser = MultiPartParser(Headers(raw=list(headers.items())), chunks(), max_files=_MOST_FILES)
    parser.spool_max_size = len(body) + 1  # the root file system may be read-only
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        if "Too many" in str(error):
            raise TooLarge(str(error)) from None
        raise InvalidInput(
            f"the multipart body is malformed: {str(error)[:200]}", "invalid_multipart"
        ) from None
    parts = [part for _, part in form.multi_items() if not isinstance(part, str)]
    files = [(await part.read(), part.content_type or "") for part in parts]
    await form.close()
    # The parser drops a last part that never ends, which would silently lose a file.
    if not files or not body[-64:].rstrip().endswith(b"--"):
        raise InvalidInput("the multipart body holds no file, or is cut short", "invalid_multipart")
    return files
