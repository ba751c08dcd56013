"""The log never makes the event loop wait."""

import asyncio
import threading

from logged import answered, log_rows
from noskew import registry
from noskew.serving.pacing import Pacer
from noskew.serving.prediction_log import writer
from noskew.serving.prediction_log.folder import LogFolder
from support import CAR, SHIPPED, eventually


def car_rows(count):
    return answered(registry.load(SHIPPED, "car-price", 1), [CAR] * count, list(range(count)))


def log_and_stop(folder, *batches):
    """The event loop turns once after each batch."""
    log = writer.PredictionLog(folder, Pacer())

    async def add_all():
        for rows in batches:
            log.add(rows)
            await asyncio.sleep(0)
        log.close()

    asyncio.run(add_all())
    return log


class StuckFolder(LogFolder):
    def __init__(self, root):
        super().__init__(root, 1 << 30)
        self.is_free = threading.Event()

    def append(self, *arguments):
        self.is_free.wait()
        super().append(*arguments)


def test_a_stuck_disk_drops_and_counts_rows_and_does_not_hold_a_stop(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "_MOST_WAITING_BYTES", 20_000)
    monkeypatch.setattr(writer, "_LONGEST_CLOSE", 0.05)
    folder = StuckFolder(tmp_path)
    log = log_and_stop(folder, *[car_rows(100)] * 50)
    kept = 5000 - log.take_dropped()["car-price"]
    assert 0 < kept < 1000
    assert f"up to {kept} rows are not logged" in caplog.text
    folder.is_free.set()
    eventually(lambda: len(log_rows(tmp_path)) == kept)


def test_rows_that_the_disk_refuses_are_counted(tmp_path):
    (tmp_path / "car-price").write_text("a file where the folder should be")
    log = log_and_stop(LogFolder(tmp_path, 1 << 30), car_rows(10))
    assert log.take_dropped() == {"car-price": 10}


def test_a_large_request_is_encoded_in_turns_and_a_stop_loses_none_of_it(tmp_path):
    large = car_rows(20_000)
    light = answered(large.predictor, [CAR], ["light"])
    log_and_stop(LogFolder(tmp_path, 1 << 30), large, light)
    ids = [row["_id"] for row in log_rows(tmp_path)]
    assert 0 < ids.index("light") < 20_000
    ids.remove("light")
    assert ids == list(map(str, range(20_000)))
