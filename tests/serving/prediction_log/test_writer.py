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
    folder, rows = StuckFolder(tmp_path), car_rows(10)
    log = writer.PredictionLog(folder, Pacer())
    for _ in range(100):
        log.add(rows)
    log.close()
    kept = 1000 - log.take_dropped()["car-price"]
    assert 0 < kept < 100
    assert f"up to {kept} rows are not logged" in caplog.text
    folder.is_free.set()
    eventually(lambda: len(log_rows(tmp_path)) == kept)


def test_rows_that_the_disk_refuses_are_counted(tmp_path):
    (tmp_path / "car-price").write_text("a file where the folder should be")
    log = writer.PredictionLog(LogFolder(tmp_path, 1 << 30), Pacer())
    log.add(car_rows(10))
    log.close()
    assert log.take_dropped() == {"car-price": 10}


def test_a_large_request_is_encoded_in_turns_and_a_stop_loses_none_of_it(tmp_path):
    log = writer.PredictionLog(LogFolder(tmp_path, 1 << 30), Pacer())

    async def log_and_stop():
        log.add(car_rows(20_000))
        await asyncio.sleep(0)
        log.add(answered(registry.load(SHIPPED, "car-price", 1), [CAR], ["light"]))
        log.close()

    asyncio.run(log_and_stop())
    ids = [row["_id"] for row in log_rows(tmp_path)]
    assert 0 < ids.index("light") < 20_000
    ids.remove("light")
    assert ids == list(map(str, range(20_000)))
