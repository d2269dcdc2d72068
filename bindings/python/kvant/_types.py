"""Kvant's element types, and NumPy's arrays as the extension's tensors."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidArgumentError

Array = NDArray[Any]

# In the order of `kvant_dtype`.
NAMES = (
    *("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64"),
    *("int4", "uint4", "bool", "float64", "bfloat16", "uint32", "uint64"),
)
# Those that follow them.
BLOCK_NAMES = (
    *("q4_0", "q4_1", "q5_0", "q5_1", "q8_0"),
    *("q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs"),
)
# What holds the values of those that NumPy lacks.
_HOLDERS = {"int4": "int8", "uint4": "uint8", "bfloat16": "float32"}


def type_name(dtype: DTypeLike) -> str:
    name = dtype if isinstance(dtype, str) and dtype in NAMES else np.dtype(dtype).name
    if name not in NAMES:
        raise InvalidArgumentError(f"the type is {name}; expected one of {', '.join(NAMES)}")
    return name


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(_HOLDERS.get(name, name))


def as_integers(values: Any, name: str, what: str) -> Array:
    """A contiguous array of that integer type, if the values are integers and fit."""
    array = np.asarray(values)
    dtype = numpy_type(name)
    if array.size > 0:
        if array.dtype.kind not in "iub":
            raise InvalidArgumentError(f"{what} holds {array.dtype}; expected {name}")
        limits = np.iinfo(dtype)
        shift = 4 if name in _HOLDERS else 0
        lowest, highest = limits.min >> shift, limits.max >> shift
        if int(array.min()) < lowest or int(array.max()) > highest:
            raise InvalidArgumentError(
                f"{what} holds {array.min()} to {array.max()}; {name} holds {lowest} to {highest}"
            )
    return contiguous(array, dtype)


def as_floats(values: Any, what: str, dtype: DTypeLike = np.float32) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise InvalidArgumentError(f"{what} holds {array.dtype}; expected real numbers")
    return contiguous(array, dtype)


def contiguous(array: Any, dtype: DTypeLike) -> Array:
    """In row-major order, aligned, and in the machine's byte order."""
    return np.require(array, dtype, ["C", "A", "E"])


def packed(array: Array, name: str) -> Array:
    """The bytes of a tensor of that type."""
    flat = array.reshape(-1)
    if name in ("int4", "uint4"):
        nibbles = np.append(flat.view(np.uint8) & 15, np.zeros(flat.size % 2, np.uint8))
        return nibbles[0::2] | nibbles[1::2] << 4
    return flat.view(np.uint8) != 0 if name == "bool" else flat


def unpacked(data: bytearray, name: str, shape: tuple[int, ...]) -> Array:
    if name == "bfloat16":
        return (
            (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
        )
    array = np.frombuffer(data, numpy_type(name))
    if name in _HOLDERS:
        array = np.stack([array << 4 >> 4, array >> 4], -1).reshape(-1)[: math.prod(shape)]
    return array.reshape(shape)
