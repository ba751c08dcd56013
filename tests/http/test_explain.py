import numpy as np
import pytest

from support import CAR, HOME, MPG


@pytest.mark.parametrize(
    ("name", "record"),
    [("car-price", CAR), ("auto-mpg", MPG | {"horsepower": None}), ("homes", HOME)],
)
def test_contributions_sum_to_the_prediction(server, name, record):
    found = server.post(f"/models/{name}/explain", json=record).json()
    assert found["prediction"] == server.answer(name, record)["prediction"]
    assert found["baseline"] == pytest.approx(
        server.answer(name, found["reference"])["prediction"], rel=1e-6
    )
    assert found["contributions"].keys() == record.keys()
    assert found["baseline"] + sum(found["contributions"].values()) == pytest.approx(
        found["prediction"], rel=1e-6
    )


def test_a_classifier_explains_the_probability_of_its_answer(server):
    record = {"area": 25, "<img src=x>": "Ås"}
    found, answer = (
        server.post("/models/sizes/explain", json=record).json(),
        server.answer("sizes", record),
    )
    assert (found["class"], found["prediction"]) == ("small", answer["confidence"])
    assert found["contributions"]["area"] == pytest.approx(
        found["prediction"] - found["baseline"], abs=0.05
    )


def test_a_picture_is_explained_by_its_ink(server, seven):
    found = server.post("/models/digits/explain", json={"pixels": (255 - seven).tolist()}).json()
    saliency = np.array(found["saliency"])
    assert (found["prediction"], found["pixels"], saliency.shape) == (7, seven.tolist(), (28, 28))
    assert saliency[seven > 0].mean() > 3 * np.abs(saliency[seven == 0]).mean()


def test_only_one_valid_record_is_explained(server):
    for body in ([CAR, CAR], CAR | {"km": None}, []):
        assert server.post("/models/car-price/explain", json=body).status_code == 422
