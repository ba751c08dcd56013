"""noskew predict"""

import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from noskew.artifact.store import whole_file
from noskew.errors import InvalidInput, NoskewError
from noskew.predictor import sheets
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.sheets import Block
from noskew.progress import progress
from noskew.registry import open_model
from noskew.tables import writer

_BLOCK = 1 << 18
_THREADS = 2


def predict(name: str, files: list[str], models: str | None, output: str | None, version: str | None) -> int:
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".parquet", ".json", ".jsonl"):
        raise NoskewError(f"the output is CSV, so it should not be named {output}")
    if output and os.path.isfile(output) and any(os.path.exists(x) and os.path.samefile(x, output) for x in files):
        raise NoskewError(f"{output} is one of the inputs, and would be overwritten")
    predictor = open_model(name, models, version)
    rows = failed = warned = 0
    with _destination(output) as destination:
        blocks = (_pictures if predictor.manifest.image else _tables)(predictor, files, destination)
        for lines, answers in _answered(predictor, blocks):
            destination.write(sheets.scored(lines, answers))
            refused = answers.refused()
            rows, failed = rows + len(lines), failed + len(refused)
            warned += len({row for warning in answers.warnings for row in warning.rows} - refused)
        if not rows:
            raise NoskewError("there are no rows under the header")
    print(
        f"{name} version {predictor.version}: {rows - failed:,} of {rows:,} rows scored, {warned:,} with warnings"
        + (f"; the column `error` says why {failed:,} failed" if failed else ""),
        file=sys.stderr,
    )
    return 1 if failed else 0


def _answered(predictor: Predictor, blocks: Iterator[Block]) -> Iterator[tuple[list[str], Answers]]:
    """The network runs on a few blocks while others are read and written."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[tuple[list[str], Future[Answers]]] = deque()
        for block in chain(blocks, [None]):
            if block:
                running.append((block.lines, pool.submit(predictor.predict, block.batch)))
            while len(running) > (_THREADS if block else 0):
                lines, answers = running.popleft()
                yield lines, answers.result()


@contextmanager
def _destination(output: str | None) -> Iterator[IO[bytes]]:
    if output in (None, "-"):
        yield sys.stdout.buffer
    elif not (path := Path(output).resolve()).parent.is_dir():
        raise NoskewError(f"the folder of {output} does not exist")
    else:  # a device or a pipe cannot be replaced
        with whole_file(path) if path.is_file() or not os.path.exists(output) else open(output, "wb") as file:
            yield file


def _pictures(predictor: Predictor, files: list[str], destination: IO[bytes]) -> Iterator[Block]:
    destination.write(sheets.header(predictor, ["file"]))
    with progress("scoring", len(files)) as advance:
        for file in files:
            batch = predictor.reader.records([b""])
            with batch.refusing(0):
                try:
                    batch.files[0] = Path(file).read_bytes()
                except OSError as error:
                    batch.files.clear()
                    raise InvalidInput(str(error.strerror), "unreadable") from None
            yield Block(batch, [writer.cell(file)])
            advance(1)


def _tables(predictor: Predictor, files: list[str], destination: IO[bytes]) -> Iterator[Block]:
    header = None
    for name in files:
        with ExitStack() as stack:
            file = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
            if not file.seekable():
                shutil.copyfileobj(file, file := stack.enter_context(tempfile.TemporaryFile()))
            size, done = file.seek(0, os.SEEK_END), file.seek(0)
            try:
                sheet = sheets.Sheet(predictor, file)
                if header is None:
                    destination.write(sheets.header(predictor, header := sheet.header))
                elif header != sheet.header:
                    raise InvalidInput(f"its columns differ from those of {files[0]}: score it apart")
                advance = stack.enter_context(progress(Path(name).name, size))
                for block in sheet.blocks(_BLOCK):
                    yield block
                    advance(file.tell() - done)
                    done = file.tell()
            except InvalidInput as error:
                raise NoskewError(f"{name}: {error}") from None
