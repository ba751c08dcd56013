"""Decodes a request's image files in threads, within its limits and the worker's memory."""

import hashlib
from contextlib import suppress

from noskew.errors import InvalidInput
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.serving.budget import Reservation
from noskew.serving.limits import over_limit
from noskew.serving.threads import in_thread


def hash_files(batch: Batch) -> None:
    """Keep each image file's SHA-256 as the raw cell of its row."""
    from noskew.preprocessing.pictures.files import from_base64  # Pillow is slow to import

    hashes: list[str | None] = [None] * len(batch.values)
    for row, file in batch.files.items():
        with suppress(InvalidInput):  # decoding will refuse it
            content = batch.files[row] = from_base64(file) if isinstance(file, str) else file
            hashes[row] = hashlib.sha256(content).hexdigest()
    batch.cells[0] = hashes


class PictureDecoder:
    """Serves one request."""

    def __init__(self, predictor: Predictor, reservation: Reservation) -> None:
        self._predictor, self._reservation = predictor, reservation
        self._pixel_count = 0

    async def decode(self, batch: Batch, rows_before: int) -> None:
        """Put the batch's pictures into its values."""
        reservation, limits = self._reservation, self._reservation.limits
        pictures = self._predictor.decode_files(
            batch, limits.max_jpeg_megapixels, limits.max_image_megapixels
        )
        # Each step decodes the picture of the step before, and reads the next one's header.
        picture = await in_thread(next, pictures, None)
        while picture is not None:
            self._pixel_count += picture.pixels
            if self._pixel_count > limits.max_request_megapixels * 1e6:
                message = (
                    f"the pictures have over {limits.max_request_megapixels:g} megapixels together"
                )
                raise over_limit(message, "max_request_megapixels")
            memory = picture.memory
            del picture  # which would keep its pixels in memory during the next step
            reservation.take(memory)
            picture = await in_thread(next, pictures, None)
            reservation.give_back(memory)
        for error in batch.errors:
            if error.code == "too_large":
                message = f"row {rows_before + error.rows[0]}: {error.message}"
                raise over_limit(message, "max_jpeg_megapixels", "max_image_megapixels")
