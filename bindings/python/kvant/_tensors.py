"""Quantized tensors, and files of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import Path, c_name, c_text, choice, settings_tuple, within
from ._errors import InvalidArgumentError
from ._types import (
    BLOCK_NAMES,
    NAMES,
    Array,
    as_floats,
    as_integers,
    contiguous,
    packed,
    type_name,
    unpacked,
)

_PER_TENSOR, _PER_AXIS, _PER_BLOCK = 1, 2, 3


@dataclass(frozen=True, init=False, eq=False)
class Quantization:
    """real = scale * (code - zero_point)

    There is one scale for the tensor; or with `axis`, one for each place along it; or with
    `block_size` too, one for each block, laid out like the tensor with that axis divided.
    """

    scale: Array
    zero_point: Array
    axis: int | None
    block_size: int | None

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        axis: int | None = None,
        block_size: int | None = None,
    ) -> None:
        scales = as_floats(scale, "the scale").copy()
        zero_points = as_integers(zero_point, "int32", "the zero point")
        if axis is None:
            if scales.size != 1 or block_size is not None:
                raise InvalidArgumentError("several scales, or blocks, need an axis")
            scales = scales.reshape(())
        if zero_points.size not in (1, scales.size):
            raise InvalidArgumentError(
                f"there are {scales.size} scales but {zero_points.size} zero points"
            )
        vars(self).update(
            scale=scales,
            zero_point=np.resize(zero_points, scales.shape)
            if zero_points.size > 1
            else np.full(scales.shape, zero_points.sum(), np.int32),
            axis=None if axis is None else within("the axis", axis, -8, 7),
            block_size=None if block_size is None else within("block_size", block_size, 1, 2**31),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and all(
            np.array_equal(value, vars(other)[key]) for key, value in vars(self).items()
        )


def resolved_axis(axis: int, rank: int) -> int:
    if rank == 0:
        raise InvalidArgumentError("a scalar has no axis")
    return within("the axis", axis, -rank, rank - 1) % rank


def _blocks_shape(shape: tuple[int, ...], axis: int, block_size: int) -> tuple[int, ...]:
    return (*shape[:axis], -(-shape[axis] // block_size), *shape[axis + 1 :])


def quantization_tuple(given: Quantization | None, shape: tuple[int, ...]) -> Any:
    if given is None:
        return None
    if given.axis is None:
        return _PER_TENSOR, 0, 0, given.scale, given.zero_point
    axis = resolved_axis(given.axis, len(shape))
    if given.block_size is None:
        return _PER_AXIS, axis, 0, given.scale, given.zero_point
    wanted = _blocks_shape(shape, axis, given.block_size)
    if given.scale.ndim > 1 and given.scale.shape != wanted:
        raise InvalidArgumentError(
            f"the scales have the shape {given.scale.shape}; expected {wanted}"
        )
    return _PER_BLOCK, axis, given.block_size, given.scale, given.zero_point


def quantization_from(parts: Any, shape: tuple[int, ...]) -> Quantization | None:
    if parts is None:
        return None
    scheme, axis, block_size, scale_bytes, zero_point_bytes = parts
    scales, zero_points = (
        np.frombuffer(scale_bytes, np.float32),
        np.frombuffer(zero_point_bytes, np.int32),
    )
    if scheme == _PER_BLOCK:
        return Quantization(
            scales.reshape(_blocks_shape(shape, axis, block_size)), zero_points, axis, block_size
        )
    return Quantization(scales, zero_points, axis if scheme == _PER_AXIS else None)


class QuantizedTensor:
    """Integer codes, and the real numbers that they stand for.

    `dtype` is that of `codes` unless it is given. int4 and uint4 codes take a byte each here, and
    are packed in files.
    """

    codes: Array
    dtype: str
    quantization: Quantization

    def __init__(
        self,
        codes: ArrayLike,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        axis: int | None = None,
        block_size: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.dtype = type_name(np.asarray(codes).dtype if dtype is None else dtype)
        if "int" not in self.dtype:
            raise InvalidArgumentError(f"the codes are {self.dtype}; expected integers")
        self.codes = as_integers(codes, self.dtype, "the array of codes")
        axis = None if axis is None else resolved_axis(axis, self.codes.ndim)
        self.quantization = Quantization(scale, zero_point, axis, block_size)
        _native.check_tensor(tensor_tuple(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def scale(self) -> Array:
        return self.quantization.scale

    @property
    def zero_point(self) -> Array:
        return self.quantization.zero_point

    def dequantize(self) -> Array:
        """The real numbers, as float32."""
        settings = settings_tuple({"backend": "cpu", "threads": 1})
        return array_from(_native.requantize(tensor_tuple(self), 0, None, settings))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the real numbers of a QuantizedTensor are always a copy")
        return self.dequantize().astype(dtype or np.float32, copy=False)

    def __repr__(self) -> str:
        return f"QuantizedTensor({self.dtype}{list(self.shape)}, {self.quantization})"


class BlockTensor(QuantizedTensor):
    """A tensor of one of GGUF's block types, such as "q4_k".

    `codes` holds the file's bytes. The scales are among them, so it has no `quantization`.
    """

    def __init__(self, blocks: ArrayLike, dtype: str, shape: Sequence[int]) -> None:
        self.codes = as_integers(blocks, "uint8", "the array of blocks").reshape(-1)
        self.dtype, self._shape = dtype, tuple(shape)
        _native.check_tensor(tensor_tuple(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def __repr__(self) -> str:
        return f"BlockTensor({self.dtype}{list(self.shape)})"


Tensor = ArrayLike | QuantizedTensor


def tensor_tuple(tensor: Tensor) -> Any:
    if isinstance(tensor, BlockTensor):
        number = len(NAMES) + choice("the type", tensor.dtype, BLOCK_NAMES)
        return number, tensor.shape, contiguous(tensor.codes, np.uint8), None
    if isinstance(tensor, QuantizedTensor):
        name = tensor.dtype
        array = as_integers(tensor.codes, name, "the array of codes")
        parameters = quantization_tuple(tensor.quantization, array.shape)
    else:
        array = np.asarray(tensor)
        name, parameters = type_name(array.dtype), None
        array = contiguous(array, array.dtype.newbyteorder("="))
    return NAMES.index(name), array.shape, packed(array, name), parameters


def array_from(parts: Any) -> Array:
    """The elements of one of the extension's tensors, which may be codes."""
    dtype, shape, data, _ = parts
    return unpacked(data, NAMES[dtype], shape)


def quantized_from(parts: Any) -> QuantizedTensor:
    tensor = QuantizedTensor.__new__(QuantizedTensor)
    tensor.codes, tensor.dtype = array_from(parts), NAMES[parts[0]]
    parameters = quantization_from(parts[3], parts[1])
    assert parameters is not None
    tensor.quantization = parameters
    return tensor


def save(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Writes a .kvant file. If that fails, an earlier file at `path` stays whole."""
    _native.save_tensors(
        c_text(path), {c_name(name): tensor_tuple(x) for name, x in tensors.items()}
    )


def _stored_from(parts: Any) -> Array | QuantizedTensor:
    dtype, shape, data, parameters = parts
    if dtype >= len(NAMES):
        return BlockTensor(np.frombuffer(data, np.uint8), BLOCK_NAMES[dtype - len(NAMES)], shape)
    return array_from(parts) if parameters is None else quantized_from(parts)


def load(path: Path) -> dict[str, Array | QuantizedTensor]:
    """Reads a .kvant, safetensors or GGUF file. bfloat16 comes as float32."""
    return {name: _stored_from(parts) for name, parts in _native.load_tensors(c_text(path)).items()}
