"""The limits on what one request, and one worker, may take."""

from typing import Annotated

import msgspec

from noskew.errors import MAX_IMAGE_MEGAPIXELS, MAX_JPEG_MEGAPIXELS, TooLarge

Count = Annotated[int, msgspec.Meta(gt=0)]
Amount = Annotated[float, msgspec.Meta(gt=0)]
MIB = 1 << 20


class Limits(msgspec.Struct, frozen=True):
    max_body_bytes: Count = 32 * MIB
    max_rows: Count = 100_000
    max_json_depth: Annotated[int, msgspec.Meta(ge=8, le=500)] = 16
    max_json_elements: Annotated[int, msgspec.Meta(ge=100_000)] = 250_000
    max_jpeg_megapixels: Amount = MAX_JPEG_MEGAPIXELS
    max_image_megapixels: Amount = MAX_IMAGE_MEGAPIXELS
    max_request_megapixels: Amount = 512
    max_inflight_bytes: Count = 416 * MIB

    def check_rows(self, count: int) -> None:
        if count > self.max_rows:
            raise over_limit(f"the request has more than {self.max_rows:,} rows", "max_rows")


def over_limit(message: str, *settings: str) -> TooLarge:
    """The refusal, with the variables that raise the limit."""
    variables = ", ".join(f"NOSKEW_{setting.upper()}" for setting in settings)
    return TooLarge(f"{message} ({variables})")
