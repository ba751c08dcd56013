"""The files of a multipart body, kept in memory."""

from collections.abc import AsyncGenerator

from python_multipart.exceptions import FormParserError
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from noskew.errors import InvalidInput, TooLarge
from noskew.http.decoding.jsontext import PIECE
from noskew.http.scoring import Request

MAX_FILES = 10_000


async def files(request: Request) -> list[bytes]:
    body, headers, lease = request

    async def chunks() -> AsyncGenerator[bytes, None]:
        for start in range(0, len(body), PIECE):
            await lease.capacity.pace()
            yield bytes(body[start : start + PIECE])

    parser = MultiPartParser(Headers(raw=list(headers.items())), chunks(), max_files=MAX_FILES)
    parser.spool_max_size = len(body) + 1  # the root file system may be read-only
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        if "Too many" in str(error):
            raise TooLarge(str(error)) from None
        raise InvalidInput(f"the multipart body is malformed: {str(error)[:200]}", "invalid_multipart") from None
    found = [await part.read() for _, part in form.multi_items() if not isinstance(part, str)]
    await form.close()
    # The parser drops a last part that never ends, which would silently lose a file.
    if not found or not body[-64:].rstrip().endswith(b"--"):
        raise InvalidInput("the multipart body holds no file, or is cut short", "invalid_multipart")
    return found
