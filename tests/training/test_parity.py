import keras
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.preprocessing import StandardScaler

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError
from noskew.training.job import Job
from noskew.training.keras_draft import keras_draft
from noskew.training.translate import translate


def test_a_manifest_that_scales_unlike_the_scaler_fails_the_parity_check(tmp_path):
    rows = pd.DataFrame({"x": np.arange(20.0)})
    scaler = StandardScaler().fit(rows)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    features, (scaling,) = translate(scaler, ["x"])
    manifest = Manifest(task="regression", target="y", features=features, inputs=[scaling])
    draft = keras_draft(Job("m", tmp_path), manifest, model, scaler)
    np.testing.assert_allclose(draft.check_parity(rows).outputs, scaler.transform(rows), atol=1e-6)

    draft.update_manifest(inputs=[replace(scaling, scale=rows.x.std(ddof=1))])
    with pytest.raises(NoskewError, match="parity check failed"):
        draft.check_parity(rows)
