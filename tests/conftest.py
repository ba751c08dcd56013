import fcntl
import os
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from noskew import load
from support import SHIPPED, Server, homes, noskew

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The shipped models, with `homes` and `sizes` trained by the command, for all processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "models"
    with folder.with_name("models.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "sizes").exists():
            for name in ("auto-mpg", "boston", "car-price", "digits", "digits-dense"):
                shutil.copytree(SHIPPED / name / "1", folder / name / "1", dirs_exist_ok=True)
            frame = homes()
            frame.to_csv(folder / "homes.csv", index=False)
            done = noskew(
                "train",
                folder / "homes.csv",
                "--target",
                "price",
                "--name",
                "homes",
                "--drop",
                "sold",
                "--models",
                folder,
            )
            (folder / "homes.log").write_text(done.stderr)
            frame["size"] = np.select(
                [frame.area < 70, frame.area < 140], ["small", "=mid 100%"], "<i>large</i>"
            )
            frame[["area", "town", "size"]].head(400).rename(
                columns={"town": "<img src=x>"}
            ).to_csv(folder / "sizes.csv", index=False)
            done = noskew(
                "train",
                folder / "sizes.csv",
                "--target",
                "size",
                "--name",
                "sizes",
                "--models",
                folder,
            )
            (folder / "sizes.log").write_text(done.stderr)
    return folder


@pytest.fixture(scope="session")
def server(models):
    with Server(models) as running:
        yield running


@pytest.fixture(scope="session")
def seven():
    return np.reshape(load("digits", SHIPPED).card["example"]["pixels"], (28, 28))
