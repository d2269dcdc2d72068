"""Just enough of kvant.h for the checks in this folder."""

import ctypes as c
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

DTYPES = ["float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64"]
DTYPES += ["int4", "uint4"]


class Shape(c.Structure):
    _fields_ = [("rank", c.c_size_t), ("dims", c.POINTER(c.c_int64))]


class Quantization(c.Structure):
    _fields_ = [
        ("scheme", c.c_int32),
        ("axis", c.c_int32),
        ("block_size", c.c_int64),
        ("count", c.c_size_t),
        ("scales", c.POINTER(c.c_float)),
        ("zero_points", c.POINTER(c.c_int32)),
    ]


class FakeRanges(c.Structure):
    _fields_ = [
        ("struct_size", c.c_size_t),
        ("count", c.c_size_t),
        ("min", c.POINTER(c.c_float)),
        ("max", c.POINTER(c.c_float)),
        ("axis", c.c_int32),
        ("bits", c.c_int32),
        ("form", c.c_int32),
    ]


def c_array(kind: type[Any], values: Sequence[object]) -> c.Array[Any]:
    return (kind * len(values))(*values)


def c_shape(dims: Sequence[int]) -> Shape:
    return Shape(len(dims), c_array(c.c_int64, dims))


def unpack_nibbles(packed: np.ndarray, count: int, signed: bool) -> np.ndarray:
    codes = np.stack([packed & 15, packed >> 4], -1).astype(np.int8).ravel()[:count]
    return (codes ^ 8) - 8 if signed else codes


class Library:
    """Tensors are never freed: the checks are short."""

    def __init__(self, path: str) -> None:
        self.raw = c.CDLL(path)
        self.raw.kvant_last_error.restype = c.c_char_p
        self.raw.kvant_tensor_shape.restype = Shape
        self.raw.kvant_tensor_quantization.restype = Quantization
        self.raw.kvant_tensor_bytes.restype = c.c_size_t
        self.raw.kvant_tensor_data.restype = c.c_void_p

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.raw, f"kvant_{name}")(*arguments) != 0:
            raise AssertionError(self.raw.kvant_last_error().decode())

    def make(self, name: str, *arguments: object) -> c.c_void_p:
        result = c.c_void_p()
        self.call(name, *arguments, c.byref(result))
        return result

    def tensor(
        self, values: ArrayLike, dtype: str = "float32", shape: Sequence[int] = (-1,)
    ) -> c.c_void_p:
        array = np.array(values, dtype).reshape(shape)
        arguments = (c_shape(array.shape), array.tobytes(), c.c_size_t(array.nbytes), None)
        return self.make("tensor_create", DTYPES.index(dtype), *arguments)

    def elements(self, tensor: c.c_void_p) -> np.ndarray:
        shape = self.raw.kvant_tensor_shape(tensor)
        dims = shape.dims[: shape.rank]
        dtype = DTYPES[self.raw.kvant_tensor_dtype(tensor)]
        data = c.string_at(self.raw.kvant_tensor_data(tensor), self.raw.kvant_tensor_bytes(tensor))
        if dtype in ("int4", "uint4"):
            packed = np.frombuffer(data, np.uint8)
            return unpack_nibbles(packed, int(np.prod(dims)), dtype == "int4").reshape(dims)
        return np.frombuffer(data, dtype).reshape(dims)
