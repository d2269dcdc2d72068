"""ONNX Runtime's tensors. They lie in the host's memory, whichever device is named."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, contiguous

# ONNX's number and name, by NumPy's name.
_TYPES = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
}


def type_text(name: str) -> str:
    return f"tensor({_TYPES[name][1] if name in _TYPES else name})"


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    for name, (number, _) in _TYPES.items():
        if number == element_type:
            return np.dtype(name)
    raise RuntimeError(f"NumPy has no type for ONNX's element type {element_type}")


@dataclass(frozen=True)
class OrtDevice:
    name: str = "cpu"
    number: int = 0

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        return self.number


class OrtValue:
    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On "cpu" it shares a contiguous array's memory."""
        array = contiguous(numpy_obj, numpy_obj.dtype.newbyteorder("="))
        return cls(array if device_type == "cpu" else array.copy())

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array = np.asarray(data)
        if array.dtype.name != self._array.dtype.name or array.size != self._array.size:
            raise RuntimeError(
                f"the array is {array.dtype}{list(array.shape)}; "
                f"expected {self._array.dtype}{self.shape()}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_text(self._array.dtype.name)

    def element_type(self) -> int:
        return _TYPES[self._array.dtype.name][0]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False
