"""Runs requests' rows through a predictor without holding up the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from noskew.errors import MAX_WARNINGS, Entry, Finding, InvalidInput, TooLarge, entries
from noskew.http.decoding.body import SMALL, Bytes, Lease
from noskew.http.decoding.fast import Packed
from noskew.http.decoding.rows import ROWS_AT_ONCE, Rows, check_rows
from noskew.http.eager import Line
from noskew.http.failures import Reply
from noskew.http.traffic import Traffic
from noskew.predictor.answers import Answers, Part, within
from noskew.predictor.drift import Recent
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import EMPTY

T = TypeVar("T")
_THREADS = ThreadPoolExecutor(3, "noskew-work")  # for work that lets go of the GIL
_REPLY_COPIES = 3
_FEW_ROWS = 256  # from a careful decoder, that are merged too
_LIGHT = 0.001  # the most seconds that a request may take of the network without waiting in line
_FIRST_GUESS = 2e-5  # seconds a row
_TELLING_ROWS = 16  # in a smaller call, the fixed cost hides the cost of a row
_MOST_MERGED = 1 << 17  # values, past which a turn takes no further request


class Form(NamedTuple):
    """How to reply: the parts needed, and the function that makes a reply of them, the row count and warnings."""

    parts: tuple[Part, ...]
    finish: Callable[[Sequence[bytes], int, list[Entry]], Reply]


class Request(NamedTuple):
    body: Bytes
    headers: dict[bytes, bytes]
    lease: Lease


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


class _Turn(Line):
    """The rows of one turn of the loop, and the requests that wait for them."""

    outcome: Answers | Exception

    def __init__(self) -> None:
        super().__init__()
        self.values: list[Packed] = []
        self.rows = 0


class Scorer:
    """One version of one model, in one worker."""

    def __init__(self, predictor: Predictor, traffic: Traffic) -> None:
        self.predictor, self._traffic = predictor, traffic
        self.rows = Rows(predictor.reader)
        self._row_bytes, self._most_merged = 8 * self.rows.width, _MOST_MERGED // self.rows.width
        self.recent = Recent(len(predictor.manifest.features))
        self._loop = asyncio.get_running_loop()
        self._turn: _Turn | None = None
        self._expect(_FIRST_GUESS)

    def _expect(self, row_seconds: float) -> None:
        self._row_seconds = row_seconds
        self.light_bytes = min(SMALL, 2 * self.rows.width * _LIGHT / row_seconds)  # as text, a value has two or more

    def predict(self, batch: Batch) -> Answers:
        """Each row stands or falls by itself."""
        answers = self.predictor.predict(batch)
        self._loop.call_soon(self._count, answers)  # once the reply is on its way
        return answers

    async def answer(self, batch: Batch, rows_before: int, lease: Lease) -> Answers:
        """All rows, or InvalidInput."""
        if not rows_before and len(batch.values) <= _FEW_ROWS and not (batch.errors or batch.warnings):
            turn, start = self._join(batch.values.tobytes(), len(batch.values), lease)
            await turn
            return self._share(turn, start, len(batch.values))
        answers = self.predictor.predict(batch).checked(rows_before)
        self._loop.call_soon(self._count, answers)
        return answers

    def _count(self, answers: Answers) -> None:
        observed, refused = answers.observed, answers.refused()
        if refused:
            observed = np.delete(observed, list(refused), axis=0)
        self.recent.add(observed)
        self._traffic.count("rows", self.predictor.name, "", len(observed))
        for warning in answers.warnings:
            count = len(set(warning.rows) - refused if refused else warning.rows)
            self._traffic.count("warnings", self.predictor.name, warning.code, count)

    async def merge(self, packed: Packed, form: Form, lease: Lease) -> Reply:
        """Answer a request together with the others of this turn of the loop. No timer is waited on."""
        count = len(packed) // self._row_bytes
        if count > 1:
            if count > ROWS_AT_ONCE:
                return await self.in_slices(self.rows.sliced(self.rows.unpack(packed)), form, lease)
            check_rows(count, lease)
        turn, start = self._join(packed, count, lease)
        await turn
        answers = turn.outcome
        single_rows = turn.rows == len(turn.values)  # whose texts are written at one go, and then split
        if single_rows and isinstance(answers, Answers) and not answers.errors:
            texts: Sequence[bytes] = answers.rows(form.parts)[start]
            warnings = within(answers.warnings, start, 1) if answers.warnings else None
        else:
            answers = self._share(turn, start, count)
            texts, warnings = [part.whole(answers) for part in form.parts], answers.warnings
        return form.finish(texts, count, entries(warnings, MAX_WARNINGS) if warnings else [])

    def _join(self, packed: Packed, count: int, lease: Lease) -> tuple[_Turn, int]:
        """The turn to await, and where the rows start in it."""
        if (turn := self._turn) is None or turn.rows > self._most_merged:
            turn = self._turn = _Turn()
            self._loop.call_soon(self._flush, turn)
        turn.values.append(packed)
        turn.rows += count
        lease.capacity.owed += count * self._row_seconds
        return turn, turn.rows - count

    def _share(self, turn: _Turn, start: int, count: int) -> Answers:
        if isinstance(turn.outcome, Exception):
            raise turn.outcome
        own = turn.outcome.section(start, count).checked()
        if turn.outcome.errors:
            self._count(own)
        return own

    def _flush(self, turn: _Turn) -> None:
        if turn is self._turn:
            self._turn = None
        began = perf_counter()
        try:
            values = turn.values[0] if len(turn.values) == 1 else b"".join(turn.values)
            turn.outcome = answers = self.predictor.predict(self.rows.unpack(values))
            row_seconds = (perf_counter() - began) / turn.rows
            if turn.rows >= _TELLING_ROWS or row_seconds < self._row_seconds:
                self._expect(row_seconds)
            if not answers.errors:  # or else each request that stands counts its own rows
                self._loop.call_soon(self._count, answers)
        except Exception as error:  # a fault of ours, which each request is to report rather than hang
            turn.outcome = error
        while turn.waiters:
            turn.release()

    async def decoded(self, batches: AsyncIterator[Batch], lease: Lease) -> AsyncIterator[tuple[int, Batch]]:
        """Each batch with its image files decoded, and the number of rows before it."""
        done = pixels = 0
        async for batch in batches:
            check_rows(done + len(batch.values), lease)
            if batch.errors:
                batch.refuse(list(batch.files))
            for row in [] if batch.errors else list(batch.files):
                with batch.refusing(row):
                    pixels += await self._decode(batch, row, lease)
                if pixels > (limit := lease.settings.max_request_megapixels) * 1e6:
                    raise TooLarge(f"the request's pictures have more than {limit:g} megapixels together")
                if batch.errors and batch.errors[-1].code == "too_large":
                    raise TooLarge(f"row {done + row}: {batch.errors[-1].message}")
            batch.files.clear()
            if done:
                await lease.capacity.pace()
            yield done, batch
            done += len(batch.values)
        if not done:
            raise InvalidInput(EMPTY, "empty")

    async def _decode(self, batch: Batch, row: int, lease: Lease) -> int:
        from noskew.preprocessing.pictures.images import Picture  # Pillow loads with the first picture

        limits = lease.settings.max_jpeg_megapixels, lease.settings.max_image_megapixels
        picture = await in_thread(Picture, batch.files.pop(row), *limits)
        lease.take(picture.memory)
        try:
            await in_thread(picture.decode, self.predictor.manifest.image, batch, row)
        finally:
            lease.give(picture.memory)
        return picture.pixels

    async def in_slices(self, batches: AsyncIterator[Batch], form: Form, lease: Lease) -> Reply:
        pieces: list[list[bytes]] = []
        warnings: list[Finding] = []
        count = warned = omitted = 0
        async for done, batch in self.decoded(batches, lease):
            answers = await self.answer(batch, done, lease)
            fresh = sum(len(warning.rows) for warning in answers.warnings)
            if warned < MAX_WARNINGS:
                warnings += [warning.moved(done) for warning in answers.warnings]
                warned += fresh
            else:
                omitted += fresh
            pieces.append([part.whole(answers) for part in form.parts])
            lease.take(_REPLY_COPIES * sum(map(len, pieces[-1])))
            count = done + len(batch.values)
        texts = [part.joint.join([piece[at] for piece in pieces]) for at, part in enumerate(form.parts)]
        return form.finish(texts, count, entries(warnings, MAX_WARNINGS, omitted))

    async def explain(self, batches: AsyncIterator[Batch], lease: Lease) -> bytes:
        from noskew.predictor.explain import explain

        async for done, batch in self.decoded(batches, lease):
            if done or len(batch.values) > 1:
                raise InvalidInput("explain takes one record at a time", "too_many")
            only = batch
        return await in_thread(explain, self.predictor, only)


class Endpoint:
    """One route of one API for one version: a decoder and an encoder around the scorer."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.rows, self.predictor = scorer, scorer.rows, scorer.predictor

    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> tuple[Packed, Form] | None:
        """Accept a small, plain body, or leave it to `careful`."""
        return None

    async def careful(self, request: Request) -> Reply:
        raise NotImplementedError
