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
        low, high = np.minimum.reduce(pixels, 1), np.maximum.reduce(pixels, 1)
        inside = (low >= 0) & (high <= 255)
        if np.count_nonzero(inside & (high >= low + _FAINT)) < len(pixels):
            pixels[~inside] = low[~inside] = high[~inside] = 0
            scaled = (high <= 1) & (high > low)
            blank = (high < low + _FAINT) & inside & ~scaled
            note(errors, np.flatnonzero(~inside), "pixels", "pixels_out_of_range", "must be numbers from 0 to 255")
            note(
                errors, np.flatnonzero(scaled), "pixels", "already_scaled", "look scaled to 0..1 already; send 0 to 255"
            )
            note(errors, np.flatnonzero(blank), "pixels", "blank", "the picture is blank")
        means = pixels @ self._means
        if self._image.digits and np.count_nonzero(odd := (means[:, 1] > _LIT) | (high < 128)):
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
