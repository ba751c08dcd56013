"""The rules on pixel values, and the scaling used in training, over whole arrays."""

import numpy as np

from noskew.errors import Finding
from noskew.preprocessing.batch import Prepared, Tensor, Values, note
from noskew.schema import Image

_FAINT = 16  # a picture with less contrast than this is blank
_LIT = 20  # a digit's border is lighter than this only if its background is not black


class PixelRules:
    def __init__(self, image: Image) -> None:
        self._image = image
        border = np.ones((image.height, image.width, image.channels), np.bool_)
        border[1:-1, 1:-1] = False
        self._border = border.ravel()
        self._means = np.stack([np.ones(image.size) / image.size, self._border / border.sum()], 1, dtype=np.float32)

    def prepare(self, values: Values) -> Prepared:
        pixels, means, errors = self.clean(values)
        return Prepared(self.scale(pixels), means, errors, [])

    def clean(self, values: Values) -> tuple[Tensor, Tensor, list[Finding]]:
        """The pixels that the network is to see (0 to 255), each picture's mean, and the refusals."""
        errors: list[Finding] = []
        with np.errstate(over="ignore"):
            pixels = values.astype(np.float32)
        low, high = pixels.min(axis=1), pixels.max(axis=1)
        if not (low.min() >= 0 and high.max() <= 255 and (high - low).min() >= _FAINT):
            outside = ~((low >= 0) & (high <= 255))
            pixels[outside] = low[outside] = high[outside] = 0
            scaled = (high <= 1) & (high > low)
            note(errors, outside, "pixels", "pixels_out_of_range", "must be numbers from 0 to 255")
            note(errors, scaled, "pixels", "already_scaled", "look scaled to 0..1 already; send 0 to 255")
            note(errors, (high - low < _FAINT) & ~outside & ~scaled, "pixels", "blank", "the picture is blank")
        means = pixels @ self._means
        if self._image.digits and (means[:, 1].max() > _LIT or high.min() < 128):
            odd = (means[:, 1] > _LIT) | (high < 128)
            pixels[odd] = self._light_on_black(pixels[odd], low[odd, None], high[odd, None])
            means = pixels @ self._means
        return pixels, means[:, :1], errors

    def _light_on_black(self, pixels: Tensor, low: Tensor, high: Tensor) -> Tensor:
        paper = np.median(pixels[:, self._border], axis=1, keepdims=True)
        ink = np.where(paper - low > high - paper, paper - pixels, pixels - paper).clip(0, None)
        stretched: Tensor = ink * (255 / np.maximum(ink.max(axis=1, keepdims=True), 1))
        return stretched

    def scale(self, pixels: Tensor) -> Tensor:
        """Overwrites `pixels`."""
        pixels = pixels.reshape(-1, *self._image.shape)
        if self._image.scaling == "unit":
            pixels /= 255
        elif self._image.scaling == "signed":
            pixels /= 127.5
            pixels -= 1
        elif self._image.scaling == "l2":  # keras.utils.normalize(x, axis=1)
            norms = np.linalg.norm(pixels, axis=1, keepdims=True)
            pixels /= np.where(norms == 0, 1, norms)
        return pixels
