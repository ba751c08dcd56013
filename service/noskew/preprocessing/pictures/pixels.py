"""The rules on pixel values, and the scaling used in training, over whole arrays."""

import numpy as np

from noskew.errors import Finding
from noskew.preprocessing.batch import Batch, Prepared, Tensor, note
from noskew.schema import Image

_LEAST_CONTRAST = 16  # a picture with less is blank
_DARK_BORDER = 20  # a digit's border is lighter than this only if its background is not black


class PixelRules:
    def __init__(self, image: Image) -> None:
        self._image = image
        border = np.ones((image.height, image.width, image.channels), np.bool_)
        border[1:-1, 1:-1] = False
        self._border = border.ravel()
        # One matrix product with these weights gives each picture's mean, and its border's.
        weights = [np.ones(image.size) / image.size, self._border / border.sum()]
        self._mean_weights = np.stack(weights, 1, dtype=np.float32)

    def prepare(self, batch: Batch) -> Prepared:
        """Check the pictures, and scale them."""
        pixels, means, errors = self.clean(batch)
        return Prepared(self.scale(pixels), means, errors, [])

    def clean(self, batch: Batch) -> tuple[Tensor, Tensor, list[Finding]]:
        """The pixels that the network is to see (0 to 255), each picture's mean, and the errors."""
        errors: list[Finding] = []
        with np.errstate(over="ignore"):
            pixels = batch.values.astype(np.float32)
        low, high = np.minimum.reduce(pixels, 1), np.maximum.reduce(pixels, 1)
        in_range = (low >= 0) & (high <= 255)
        has_contrast = high >= low + _LEAST_CONTRAST
        if np.count_nonzero(in_range & has_contrast) < len(pixels):
            pixels[~in_range] = low[~in_range] = high[~in_range] = 0
            scaled = (high <= 1) & (high > low)
            blank = in_range & ~has_contrast & ~scaled
            was_read = np.True_ if batch.refused is None else ~batch.refused.any(axis=1)
            for faulty, code, message in (
                (~in_range, "pixels_out_of_range", "must be numbers from 0 to 255"),
                (scaled, "already_scaled", "look scaled to 0..1 already; send 0 to 255"),
                (blank, "blank", "the picture is blank"),
            ):
                note(errors, np.flatnonzero(faulty & was_read), "pixels", code, message)
        means = pixels @ self._mean_weights
        if self._image.digits:
            unlike_mnist = (means[:, 1] > _DARK_BORDER) | (high < 128)
            if np.count_nonzero(unlike_mnist):
                pixels[unlike_mnist] = self._light_on_black(pixels[unlike_mnist])
                means = pixels @ self._mean_weights
        return pixels, means[:, :1], errors

    def _light_on_black(self, pixels: Tensor) -> Tensor:
        low, high = pixels.min(axis=1, keepdims=True), pixels.max(axis=1, keepdims=True)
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
