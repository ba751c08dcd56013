"""An MLServer runtime."""

import gc

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from scaled import Model


class Runtime(MLModel):
    async def load(self) -> bool:
        self.model = Model(self.name)
        gc.freeze()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        tensor = payload.inputs[0]
        outputs = self.model(np.array(tensor.data.root, np.float32).reshape(tensor.shape))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("prediction", outputs)])
