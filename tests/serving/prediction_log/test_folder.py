"""The log's files: whole lines, a limited size, and nothing else touched."""

import json
import resource
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logged import log_files, log_rows
from noskew.serving.prediction_log.folder import LogFolder, _paged

MIB = 1 << 20


def line(number, length=300):
    return json.dumps({"n": number, "text": "x" * length}).encode() + b"\n"


@settings(max_examples=60)
@given(st.lists(st.lists(st.integers(0, 4070), min_size=1, max_size=8), max_size=4))
def test_a_file_that_ends_at_any_page_has_whole_lines(writes):
    content, expected = b"", []
    for lengths in writes:
        content += _paged(b"".join(line(0, length) for length in lengths), len(content))
        expected += lengths
    for end in [*range(0, len(content), 4096), len(content)]:
        found = [len(json.loads(x)["text"]) for x in content[:end].splitlines() if x.strip()]
        assert found == expected[: len(found)]
    assert found == expected


def test_writers_share_the_limit_and_delete_only_the_oldest_of_their_own_files(tmp_path):
    log = tmp_path / "log"
    (log / "a").mkdir(parents=True)
    own_name = "2020-01-01T000000Z-v1-0123456789abcdef.jsonl"
    others = [log / "a" / "mine.jsonl", log / "a" / f"{own_name}.bak", log / own_name]
    for path in others:
        path.write_bytes(line(-1))
    (log / "a" / own_name).symlink_to(others[0])
    others.append(log / "a" / own_name)

    writers = [LogFolder(log, MIB) for _ in range(5)]
    for number in range(1500):
        writers[number % 5].append("ab"[number % 2], 1, line(number, 1500))
        if number % 25 == 0:
            assert sum(path.stat().st_size for path in log_files(log)) <= MIB
    assert all(path.exists() for path in others)
    kept = {row["n"] for row in log_rows(log)}
    assert kept >= set(range(1300, 1500)) and 0 not in kept
    modes = {stat.S_IMODE(path.stat().st_mode) for path in set(log_files(log)) - set(others)}
    assert modes == {0o600} and stat.S_IMODE((log / "b").stat().st_mode) == 0o700


def test_a_write_that_fills_the_disk_leaves_no_trace(tmp_path):
    folder, limits = LogFolder(tmp_path, 100 * MIB), resource.getrlimit(resource.RLIMIT_FSIZE)
    folder.append("a", 1, line(1))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for model in "ab":
            with pytest.raises(OSError, match="too large"):
                folder.append(model, 1, line(2) * 9)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    folder.append("a", 1, line(3))
    assert [row["n"] for row in log_rows(tmp_path)] == [1, 3]
    assert len(log_files(tmp_path)) == 1


def test_the_next_writer_cuts_off_a_long_line_that_a_kill_has_torn(tmp_path):
    LogFolder(tmp_path, 100 * MIB).append("a", 1, line(1) + line(2, 10_000))
    [path] = log_files(tmp_path)
    path.write_bytes(path.read_bytes()[:8192])
    LogFolder(tmp_path, 100 * MIB).mend()
    assert path.read_bytes().split() == line(1).split()
