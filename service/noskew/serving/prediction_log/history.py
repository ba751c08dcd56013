"""Joins one model's logged predictions with their outcomes, in DuckDB.

No statement holds a user's text: ids and paths are parameters, and the fields stay JSON.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from noskew.errors import NoskewError, shown
from noskew.predictor.predictor import Predictor
from noskew.predictor.truth import class_reader

_MEMORY = "1GB"  # what does not fit goes to the temporary folder
_MOST_THREADS = 4
_FILES_AT_ONCE = 100
_LONGEST_LINE = 40 << 20
_ROWS_AT_ONCE = 10_000

# A program that held ids as floats has saved 7 as 7.0.
_PLAIN_ID = r"""
    CREATE MACRO plain_id(id) AS nullif(CASE
        WHEN ends_with(id, '.0') THEN regexp_replace(trim(id), '^(-?\d+)\.0$', '\1')
        WHEN starts_with(id, ' ') OR ends_with(id, ' ') THEN trim(id)
        ELSE id END, '')
"""
_READ_LOG = """
    INSERT INTO predictions
    SELECT plain_id(_id), time, version, role, prediction, lower, upper, {fields}
    FROM read_json(
        $paths, format = 'newline_delimited', ignore_errors = true,
        maximum_object_size = $longest_line, columns = {{
            time: 'TIMESTAMP', request_id: 'VARCHAR', _id: 'VARCHAR', version: 'BIGINT',
            role: 'VARCHAR', fields: 'JSON', prediction: '{answer}', lower: 'DOUBLE',
            upper: 'DOUBLE', confidence: 'DOUBLE'
        }}
    )
    WHERE time IS NOT NULL AND (confidence IS NOT NULL) = $is_classifier
        AND ($id IS NULL OR _id = $id OR request_id = $id)
"""
# An id whose rows disagree has no truth.
_READ_OUTCOMES = """
    CREATE OR REPLACE TABLE outcomes AS
    SELECT plain_id(id) AS id, count(*) AS rows, count(truth) AS values,
        CASE WHEN min(truth) = max(truth) THEN min(truth) END AS truth
    FROM read_json(
        $path, format = 'newline_delimited', columns = {{id: 'VARCHAR', truth: '{answer}'}}
    )
    GROUP BY 1
"""
_LATEST = "row_number() OVER (PARTITION BY {key} ORDER BY time DESC, predictions.rowid DESC) = 1"
_BY_WEEK = """
    WITH judged AS (
        SELECT version, role, time, {error} AS error,
            {is_covered} AS is_covered, {latest} AS is_latest
        FROM predictions JOIN outcomes USING (id)
        WHERE truth IS NOT NULL
    ), scores AS (
        SELECT version, role, date_trunc('week', time)::DATE AS week,
            count(*) FILTER (is_latest) AS outcomes, count(*) FILTER (NOT is_latest) AS earlier,
            avg(error) FILTER (is_latest) AS error,
            avg(is_covered::INTEGER) FILTER (is_latest) AS coverage
        FROM judged GROUP BY version, role, ROLLUP (week)
    ), counts AS (
        SELECT version, role, date_trunc('week', time)::DATE AS week, count(*) AS predictions
        FROM predictions GROUP BY version, role, ROLLUP (week)
    )
    SELECT counts.*, coalesce(outcomes, 0), coalesce(earlier, 0), error, coverage
    FROM counts LEFT JOIN scores ON counts.version = scores.version AND counts.role = scores.role
        AND counts.week IS NOT DISTINCT FROM scores.week
    ORDER BY counts.version, counts.role, counts.week NULLS LAST
"""
_TRAINING_ROWS = """
    WITH latest AS (
        SELECT predictions.rowid AS row, truth FROM predictions LEFT JOIN outcomes USING (id)
        WHERE role != 'shadow' AND (truth IS NOT NULL OR NOT $needs_truth)
        QUALIFY id IS NULL OR {latest}
    )
    SELECT id, fields, truth FROM predictions JOIN latest ON predictions.rowid = row
    ORDER BY time, row
"""
_UNMATCHED = "outcomes ANTI JOIN predictions USING (id) WHERE truth IS NOT NULL AND id IS NOT NULL"


TrainingRow = tuple[str | None, str, float | str | None]  # an id, the fields as JSON, the truth


class Week(NamedTuple):
    """What one version answered in one role and week."""

    version: int
    role: str
    monday: date | None  # None for all weeks together
    predictions: int
    outcomes: int  # the ids that have one
    earlier: int  # predictions that have an outcome, but are not the latest for their id
    error: float | None  # the mean absolute error, or the error rate
    coverage: float | None


@contextmanager
def open_history(live: Predictor) -> Iterator["History"]:
    try:
        import duckdb
    except ModuleNotFoundError:
        remedy = "this needs noskew's extra `history` (pip install '.[history]')"
        raise NoskewError(f"duckdb is not installed: {remedy}") from None
    with tempfile.TemporaryDirectory(prefix="noskew-history-") as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": _MEMORY,
            "threads": min(_MOST_THREADS, os.cpu_count() or 1),
            "temp_directory": scratch,
        }
        try:
            with duckdb.connect(config=config) as database:
                yield History(database, live)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise NoskewError(
                f"the join failed, with scratch files in {scratch}: {error}"
            ) from None


class History:
    def __init__(self, database: Any, live: Predictor) -> None:
        self._execute, self._live = database.execute, live
        self._is_classifier = bool(live.manifest.classes)
        self._answer = "VARCHAR" if self._is_classifier else "DOUBLE"
        self._execute("SET enable_progress_bar = false")
        self._execute(_PLAIN_ID)
        self._execute(f"""
            CREATE TABLE predictions (
                id VARCHAR, time TIMESTAMP, version BIGINT, role VARCHAR,
                prediction {self._answer}, lower DOUBLE, upper DOUBLE, fields VARCHAR
            );
            CREATE TABLE outcomes (id VARCHAR, truth {self._answer})
        """)

    def read_log(self, paths: Sequence[str], only_id: str | None, with_fields: bool) -> None:
        """DuckDB gets open files: a server may delete them meanwhile, and a path is no pattern."""
        statement = _READ_LOG.format(
            answer=self._answer, fields="fields" if with_fields else "NULL"
        )
        for start in range(0, len(paths), _FILES_AT_ONCE):
            with ExitStack() as stack:
                opened = []
                for path in paths[start : start + _FILES_AT_ONCE]:
                    with suppress(FileNotFoundError):
                        opened.append(f"/dev/fd/{stack.enter_context(open(path, 'rb')).fileno()}")
                parameters = {
                    "paths": opened,
                    "longest_line": _LONGEST_LINE,
                    "is_classifier": self._is_classifier,
                    "id": only_id,
                }
                if opened:
                    self._execute(statement, parameters)
        if self._is_classifier:
            self._respell_classes()

    def _respell_classes(self) -> None:
        """Outcomes are in the live version's spelling, and another version may have its own."""
        reader, spellings = class_reader(self._live.manifest), self._live.labels.text
        for (logged,) in self._execute("SELECT DISTINCT prediction FROM predictions").fetchall():
            position = reader.read_cell(logged)
            if position >= 0 and spellings[int(position)] != logged:
                statement = "UPDATE predictions SET prediction = ? WHERE prediction = ?"
                self._execute(statement, [spellings[int(position)], logged])

    def read_outcomes(self, path: Path) -> None:
        """A file that `outcomes.convert` wrote."""
        self._execute(_READ_OUTCOMES.format(answer=self._answer), {"path": str(path)})

    def outcome_notes(self) -> list[str]:
        """What became of the outcomes that are not simply joined."""
        blank, repeated, conflicting, conflict = self._execute("""
            SELECT sum(CASE WHEN id IS NULL THEN rows ELSE rows - values END),
                count(id) FILTER (values > 1 AND truth IS NOT NULL),
                count(id) FILTER (values > 1 AND truth IS NULL),
                min(id) FILTER (values > 1 AND truth IS NULL)
            FROM outcomes
        """).fetchone()
        notes = []
        if blank:
            notes.append(f"{blank:,} rows have no id or no value, and are left out")
        if repeated:
            notes.append(f"{repeated:,} ids are repeated with the same value, and count once")
        if conflicting:
            ids = f"{conflicting:,} ids, such as {shown(conflict)},"
            notes.append(f"{ids} are repeated with different values, and are left out")
        return notes

    def unmatched_notes(self) -> list[str]:
        count, example = self._execute(f"SELECT count(*), min(id) FROM {_UNMATCHED}").fetchone()
        if not count:
            return []
        notes = [f"{count:,} ids, such as {shown(example)}, match no logged prediction"]
        padded_count, pair = self._execute(f"""
            SELECT count(DISTINCT unmatched.id), min([unmatched.id, predictions.id])
            FROM (SELECT id FROM {_UNMATCHED}) AS unmatched
            JOIN predictions ON ltrim(unmatched.id, '0') = ltrim(predictions.id, '0')
        """).fetchone()
        if padded_count:
            notes.append(
                f"{padded_count:,} of those differ from a logged id only by leading zeros, as "
                f"{shown(pair[0])} does from {shown(pair[1])}; ids are text, so save them as text"
            )
        return notes

    def has_ids(self) -> bool:
        return bool(self._execute("SELECT count(id) FROM predictions").fetchone()[0])

    def weeks(self) -> list[Week]:
        """An id that one version answered several times in one role counts once, by the latest."""
        error, is_covered = "abs(prediction - truth)", "truth BETWEEN lower AND upper"
        if self._is_classifier:
            error, is_covered = "(prediction != truth)::INTEGER", "NULL"
        latest = _LATEST.format(key="id, version, role")
        statement = _BY_WEEK.format(error=error, is_covered=is_covered, latest=latest)
        return [Week(*row) for row in self._execute(statement).fetchall()]

    def training_rows(self, needs_truth: bool) -> Iterator[list[TrainingRow]]:
        """Blocks of rows in the order of time. Of an id, only the latest prediction is taken."""
        statement = _TRAINING_ROWS.format(latest=_LATEST.format(key="id"))
        result = self._execute(statement, {"needs_truth": needs_truth})
        return iter(lambda: result.fetchmany(_ROWS_AT_ONCE), [])
