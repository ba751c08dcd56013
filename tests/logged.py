"""Fills a prediction log without a server, and runs the commands that read one."""

import json
import os
import time

import pytest

from noskew.cli.main import main
from noskew.serving.answered import AnsweredRows
from noskew.serving.prediction_log.folder import LogFolder
from noskew.serving.prediction_log.lines import encode


def answered(predictor, records, ids=None, role="live", at=None):
    fields = {name: [record[name] for record in records] for name in predictor.reader.names}
    request_ids = [b"request-%d" % row for row in range(len(records))]
    answers = predictor.answer(records)
    return AnsweredRows(
        predictor=predictor,
        role=role,
        time=at or time.time(),
        request_ids=request_ids,
        ids=ids,
        fields=fields,
        answers=answers,
    )


def write_log(root, predictor, records, *arguments, **options):
    """Returns the answers."""
    rows = answered(predictor, records, *arguments, **options)
    lines = encode([rows])
    LogFolder(root, 1 << 30).append(predictor.name, predictor.version, lines)
    return rows.answers


def log_files(root):
    return sorted(root.glob("*/*.jsonl"))


def log_rows(root):
    lines = [line for path in log_files(root) for line in path.read_bytes().splitlines()]
    return [json.loads(line) for line in lines if line.strip()]


def run_command(capsys, *arguments):
    """`noskew` in this process. Returns the words of each line of output, and all that it said."""
    umask = os.umask(0o022)
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    os.umask(umask)
    output, said = capsys.readouterr()
    return [line.split() for line in output.splitlines()], said + (stop.value.code or "")
