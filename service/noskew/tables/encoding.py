"""Decides a text file's encoding, or stops where its words would be in doubt.

Bytes do not say which code page they are in, so chardet's guess is taken only where it is clear.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import IO

from noskew.errors import InvalidInput, shown
from noskew.tables import western
from noskew.tables.options import ReadOptions, unreadable

_CHUNK = 1 << 20
_SAMPLE_BYTES = 200_000
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_WESTERN = "cp1252"
_CODE_PAGES = (
    *(_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
    *("iso8859-2", "koi8-r", "cp850", "cp866", "mac-roman"),
)
_WORD_BREAKS = re.compile(rb'[\s,;"]+')
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")


def decide_encoding(
    file: IO[bytes], known_words: Sequence[str], options: ReadOptions
) -> tuple[str, str | None]:
    """The encoding, in which all of the file is valid, and a note on it unless it is Unicode."""
    file.seek(0)
    start = file.read(1024)
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    stated = next(marked, None) or _text_codec(options)
    if not stated and len(_CONTROL.findall(start)) > len(start) / 12:
        option = options.spell("encoding", "utf-16-le")
        raise unreadable(f"this is binary data, not a table; if it is UTF-16 text, pass {option}")
    encoding = stated or "utf-8"
    bad_line = _first_bad_line(file, encoding)
    if bad_line is None and encoding.startswith("utf"):
        return encoding, None
    sample = _lines_beyond_ascii(file)
    words = [word for word in dict.fromkeys(_WORD_BREAKS.split(sample)) if not word.isascii()]
    if not stated and not _is_mostly_utf8(words):
        encoding = _code_page(sample, words, known_words, options)
        bad_line = _first_bad_line(file, encoding)
    if bad_line is not None:
        option = options.spell("encoding", "cp1250")
        raise unreadable(
            f"line {bad_line[0]} is not {encoding} text, at {shown(bad_line[1])}: fix it, "
            f"or if the whole file has another encoding, name that, as in {option}"
        )
    example = f", as in {shown(words[0].decode(encoding, 'replace'))}" if words else ""
    return encoding, f"the text is read as {encoding}{example}"


def _text_codec(options: ReadOptions) -> str | None:
    if options.encoding is None:
        return None
    try:
        b"a   ".decode(options.encoding, "replace")  # also refuses codecs such as base64
        name = codecs.lookup(options.encoding).name
    except (LookupError, ValueError):
        name = None
    if name is None or "escape" in name or name == "punycode":
        option = options.spell("encoding", "cp1250")
        raise unreadable(f"{shown(options.encoding)} is no encoding; write it as in {option}")
    # Text that is called Latin-1 is Windows-1252 in practice, as browsers also assume.
    return {"iso8859-1": _WESTERN, "utf-8-sig": "utf-8", "utf-16": "utf-16-le"}.get(name, name)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_CHUNK), b"")


def _first_bad_line(file: IO[bytes], encoding: str) -> tuple[int, str] | None:
    """The line of the first bytes that are invalid in the encoding, and the text around them."""
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in _chunks(file):
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        offset = file.tell() - len(error.object) + error.start
        around = error.object[max(0, error.start - 20) : error.start + 20]
    else:
        return None
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    line = 1
    for chunk in _chunks(file):
        line += decoder.decode(chunk[: max(0, offset)]).count("\n")
        offset -= len(chunk)
    parts = around.decode(encoding, "replace").splitlines()
    return line, next((part for part in parts if "\ufffd" in part), parts[0])


def _lines_beyond_ascii(file: IO[bytes]) -> bytes:
    sample = bytearray()
    for chunk in _chunks(file):
        if not chunk.isascii():
            lines = (chunk + file.readline(_CHUNK)).splitlines()
            sample += b"\n".join(line for line in lines if not line.isascii()) + b"\n"
        if len(sample) > _SAMPLE_BYTES:
            return bytes(sample[: sample.index(b"\n", _SAMPLE_BYTES)])
    return bytes(sample)


def _is_mostly_utf8(words: list[bytes]) -> bool:
    """Text in a code page is seldom valid UTF-8 by chance, so such words show a stray byte."""
    valid = sum(_decoded(word, "utf-8") is not None for word in words)
    return not words or valid >= len(words) / 3


def _decoded(text: bytes, encoding: str) -> str | None:
    try:
        return text.decode(encoding)
    except UnicodeDecodeError:
        return None


def _code_page(
    sample: bytes, words: list[bytes], known_words: Sequence[str], options: ReadOptions
) -> str:
    text = b" ".join(words)
    readings = {page: _decoded(text, page) for page in _CODE_PAGES}
    possible = [page for page in _CODE_PAGES if readings[page] is not None]
    confirmed = _pages_with_known_words(sample, possible, known_words)
    if len({readings[page] for page in confirmed}) == 1:
        return confirmed[0]
    possible = confirmed or possible

    import chardet  # slow to import, and most files are UTF-8

    guesses = chardet.detect_all(
        text,
        ignore_threshold=True,
        include_encodings=possible,
        no_match_encoding=None,
        compat_names=False,
    )
    scores: dict[str | None, float] = {}  # by reading, since many pages agree on a few words
    for guess in guesses:
        scores.setdefault(readings.get(str(guess["encoding"])), guess["confidence"])
    ranked = sorted(possible, key=lambda page: -scores.get(readings[page], 0))
    best = scores.get(readings[ranked[0]], 0)
    as_western = readings[_WESTERN] if _WESTERN in possible else None
    if as_western and western.is_plausible(as_western, scores.get(as_western, 0), best):
        return _WESTERN
    others = [score for reading, score in scores.items() if reading != readings[ranked[0]]]
    if len(words) >= 20 and best > 2 * max(others, default=0):
        return ranked[0]
    raise _in_doubt(words, ranked, options)


def _pages_with_known_words(
    sample: bytes, pages: list[str], known_words: Sequence[str]
) -> list[str]:
    """The code pages in which the sample has the most of the model's own names and categories."""
    telling = [word.lower() for word in known_words if not word.isascii()][:300]
    counts = {}
    for page in pages if telling else ():
        text = sample[:20_000].decode(page, "replace").lower()
        counts[page] = sum(word in text for word in telling)
    most = max(counts.values(), default=0)
    return [page for page, count in counts.items() if count == most > 0]


def _in_doubt(words: list[bytes], ranked: list[str], options: ReadOptions) -> InvalidInput:
    """Show one word in the likeliest code pages, and in the Western one."""
    pages = list(dict.fromkeys([*ranked[:3], *({_WESTERN} & set(ranked))]))
    word = max(words[:200], key=lambda each: len({_decoded(each, page) for page in pages}))
    by_reading: dict[str, str] = {}
    for page in pages:
        reading = word.decode(page, "replace")
        if reading.isprintable() or not by_reading:
            by_reading.setdefault(reading, page)
    choices = [
        f"{options.spell('encoding', page)} reads {shown(reading)}"
        for reading, page in by_reading.items()
    ]
    return unreadable(
        f"the file is not UTF-8, and its encoding is in doubt: {'; '.join(choices)}. "
        "Pass the right one, or save the file as UTF-8"
    )
