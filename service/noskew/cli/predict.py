"""noskew predict"""

import os
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from noskew.cli.scored_file import ScoredFile, scored_file
from noskew.errors import InvalidInput, NoskewError, TooLarge
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.table_input import InputBlock, TableInput
from noskew.progress import progress, say
from noskew.registry import open_model
from noskew.tables.options import ReadOptions
from noskew.tables.table import Block

_BLOCK_CHARACTERS = 1 << 18
_THREADS = 2


def predict(
    name: str,
    files: list[str],
    models: str | None,
    output: str | None,
    version: str | None,
    lenient: bool,
    reading: ReadOptions,
) -> int:
    refuse_to_overwrite(files, output)
    predictor = open_model(name, models, version)
    rows = failed = warned = 0
    with scored_file(predictor, output) as scored:
        if predictor.manifest.image:
            blocks = _pictures(predictor, files, scored)
        else:
            blocks = _tables(predictor, files, reading, lenient, scored)
        for block, answers in _answered(predictor, blocks):
            scored.write(block, answers)
            refused = answers.refused()
            rows += len(answers.outputs)
            failed += len(refused)
            warned += len({row for warning in answers.warnings for row in warning.rows} - refused)
        if not rows:
            raise NoskewError("there are no rows under the header")
    summary = f"{rows - failed:,} of {rows:,} rows scored, {warned:,} with warnings"
    if failed:
        summary += f"; the column `error` says why {failed:,} failed"
    say(f"{name} version {predictor.version}: {summary}")
    return 1 if failed else 0


def refuse_to_overwrite(files: list[str], output: str | None) -> None:
    """Either side may be a standard stream that the shell has pointed at a file."""
    target: str | int = sys.stdout.fileno() if output in (None, "-") else str(output)
    if not os.path.isfile(target):
        return
    for file in files:
        source: str | int = sys.stdin.fileno() if file == "-" else file
        if os.path.exists(source) and os.path.samefile(source, target):
            name = output or "standard output"
            raise NoskewError(f"{name} is one of the inputs, and would be overwritten")


def _answered(
    predictor: Predictor, blocks: Iterator[InputBlock]
) -> Iterator[tuple[InputBlock, Answers]]:
    """The network runs on a few blocks while others are read and written."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[tuple[InputBlock, Future[Answers]]] = deque()
        for block in blocks:
            running.append((block, pool.submit(predictor.predict, block.batch)))
            if len(running) > _THREADS:
                oldest, answers = running.popleft()
                yield oldest, answers.result()
        for block, answers in running:
            yield block, answers.result()


def _pictures(predictor: Predictor, files: list[str], scored: ScoredFile) -> Iterator[InputBlock]:
    scored.start(["file"], {})
    with progress("scoring", len(files)) as advance:
        for file in files:
            batch = predictor.reader.records([b""])
            with batch.refusing(0):
                try:
                    batch.files[0] = Path(file).read_bytes()
                except OSError as error:
                    batch.files.clear()
                    raise InvalidInput(str(error.strerror), "unreadable") from None
            yield InputBlock(batch, Block([[file]], [1]))
            advance(1)


def _tables(
    predictor: Predictor, files: list[str], options: ReadOptions, lenient: bool, scored: ScoredFile
) -> Iterator[InputBlock]:
    header = None
    for name in files:
        source = sys.stdin.buffer if name == "-" else Path(name)
        with ExitStack() as stack:
            try:
                table = TableInput(predictor, source, options, stack, lenient)
                if header is None:
                    header = table.header
                    scored.start(header, table.number_fields)
                elif header != table.header:
                    raise InvalidInput(
                        f"its columns differ from those of {files[0]}: score it apart"
                    )
                yield from _with_progress(table, Path(name).name)
            except (InvalidInput, TooLarge) as error:
                raise NoskewError(f"{name}: {error}") from None
        for note in table.notes:
            say(f"{name}: {note}")


def _with_progress(table: TableInput, title: str) -> Iterator[InputBlock]:
    done = 0.0
    with progress(title, 1) as advance:
        for block in table.blocks(_BLOCK_CHARACTERS):
            yield block
            share = table.table.share_read()
            advance(share - done)
            done = share
