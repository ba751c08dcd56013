import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from noskew.preprocessing.digits.morphology import connected_components


@given(st.integers(0, 10**6), st.floats(0.1, 0.7))
def test_components_are_those_that_scipy_finds(seed, density):
    from scipy import ndimage

    mask = np.random.default_rng(seed).random((17, 23)) < density
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    found = connected_components(mask)
    assert (found.labels == labels).all()
    assert found.boxes.tolist() == [
        [y.start, x.start, y.stop, x.stop] for y, x in ndimage.find_objects(labels)
    ]
