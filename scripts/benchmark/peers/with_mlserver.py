"""An MLServer runtime."""

import gc

import numpy as np
import orjson
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import MLServerError
from mlserver.types import InferenceRequest, InferenceResponse
from scaled import KEY, Model, is_key


class Runtime(MLModel):
    async def load(self) -> bool:
        self.model = Model(self.name)
        gc.freeze()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        tensor = payload.inputs[0]
        if KEY:
            # Of the headers of a batch's requests, MLServer shows only one request's.
            if not is_key(payload.parameters.headers.get("x-api-key", "")):
                raise MLServerError("wrong key", 401)
            rows = [self.model.row_of(orjson.loads(text)) for text in tensor.data.root]
        else:
            rows = np.array(tensor.data.root, np.float32).reshape(tensor.shape)
        output = NumpyCodec.encode_output("prediction", self.model(rows))
        return InferenceResponse(model_name=self.name, outputs=[output])
