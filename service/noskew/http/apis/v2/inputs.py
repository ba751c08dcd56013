"""The input tensors of the Open Inference Protocol, in JSON and in the binary extension."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from noskew.errors import InvalidInput, listing, shown
from noskew.http.decoding.rows import Flat, flatten, members
from noskew.preprocessing.columns.record_ids import ID
from noskew.serving.budget import Reservation

NUMERIC = {
    f"{kind}{bits}": np.dtype(f"<{code}{bits // 8}")
    for kind, code in (("INT", "i"), ("UINT", "u"), ("FP", "f"))
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("FP", 8)
}
_SIZES = {name: dtype.itemsize for name, dtype in NUMERIC.items()} | {
    "BF16": 2,
    "BOOL": 1,
    "BYTES": 0,
}
STRING_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class InputTensor:
    name: str
    datatype: str
    shape: tuple[int, ...]
    data: Any  # from jsontext.outline
    binary_size: int | None

    @classmethod
    def read(cls, value: Any) -> "InputTensor":
        found = members(value, "each input")
        name, datatype, shape = found.get("name"), found.get("datatype"), found.get("shape")
        if not isinstance(name, str):
            raise InvalidInput("each input needs a 'name'")
        if not isinstance(datatype, str) or datatype not in _SIZES:
            raise InvalidInput(f"input {shown(name)}: 'datatype' must be one of {listing(_SIZES)}")
        if not (isinstance(shape, list) and 0 < len(shape) < 6 and all(map(_is_size, shape))):
            raise InvalidInput(f"input {shown(name)}: 'shape' must be a list of sizes")
        size = parameters(found).get("binary_data_size")
        if (size is None) == ("data" not in found) or not (size is None or _is_size(size)):
            raise InvalidInput(
                f"input {shown(name)} needs either 'data' or the parameter 'binary_data_size'"
            )
        if size is not None and datatype != "BYTES" and size != math.prod(shape) * _SIZES[datatype]:
            raise InvalidInput(
                f"input {shown(name)}: {shown(size)} bytes do not make {datatype} of {shown(shape)}"
            )
        return cls(name, datatype, tuple(shape), found.get("data"), size)

    @property
    def is_column(self) -> bool:
        return self.shape[1:] in ((), (1,))

    def fits(self, nesting: tuple[int, ...]) -> bool:
        """Data may be nested as the shape says, or be flat."""
        return nesting in (self.shape, (math.prod(self.shape),))

    async def elements(self, block: memoryview, as_text: bool, reservation: Reservation) -> Flat:
        """From `data` or else from the block. Binary BYTES are decoded if `as_text`."""
        if self.binary_size is None:
            flat, nesting = await flatten(self.data, reservation, exact=self.name == ID)
            if not self.fits(nesting):
                raise InvalidInput(
                    f"input {shown(self.name)}: "
                    f"data of shape {list(nesting)} is not {list(self.shape)}"
                )
            return flat
        if self.datatype in NUMERIC:
            return np.frombuffer(block, NUMERIC[self.datatype])
        if self.datatype == "BF16":
            reservation.take(4 * len(block))
            return (np.frombuffer(block, "<u2").astype(np.uint32) << 16).view(np.float32)
        reservation.take(64 * math.prod(self.shape))
        if self.datatype == "BOOL":
            return list(map(bool, block))
        return await self._strings(block, as_text, reservation)

    async def _strings(
        self, block: memoryview, as_text: bool, reservation: Reservation
    ) -> list[Any]:
        found: list[Any] = []
        end = 0
        try:
            for index in range(math.prod(self.shape)):
                (length,) = STRING_LENGTH.unpack_from(block, end)
                start = end + STRING_LENGTH.size
                end = start + length
                found.append(str(block[start:end], "utf-8") if as_text else bytes(block[start:end]))
                if index % 8192 == 8191:
                    await reservation.pace()
        except (struct.error, UnicodeError):
            end = -1
        if end != len(block):
            raise InvalidInput(
                f"input {shown(self.name)}: "
                f"the bytes are not {list(self.shape)} UTF-8 strings or files"
            )
        return found


def _is_size(value: object) -> bool:
    return type(value) is int and value >= 0


def parameters(owner: dict[str, Any]) -> dict[str, Any]:
    return members(owner.get("parameters") or {}, "'parameters'")
