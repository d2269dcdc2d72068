"""Quantizing tensors, and computing on their codes.

code = clamp(round_half_even(real / scale) + zero_point), with the same bits on every backend.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import Settings, settings_tuple, within
from ._errors import InvalidArgumentError
from ._tensors import (
    Quantization,
    QuantizedTensor,
    Tensor,
    array_from,
    quantization_tuple,
    quantized_from,
    resolved_axis,
    tensor_tuple,
)
from ._types import NAMES, Array, as_floats, type_name

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _operand(x: Tensor) -> Any:
    return tensor_tuple(x if isinstance(x, QuantizedTensor) else as_floats(x, "the tensor"))


def _number(dtype: DTypeLike) -> int:
    return NAMES.index(type_name(dtype))


def choose_quantization(
    min: ArrayLike,
    max: ArrayLike,
    dtype: DTypeLike = "int8",
    *,
    symmetric: bool = False,
    axis: int | None = None,
    block_size: int | None = None,
) -> Quantization:
    """Parameters whose codes cover each range, and hold zero exactly.

    Symmetric ones have zero at the middle code.
    """
    low, high = as_floats(min, "min"), as_floats(max, "max")
    scales, zero_points = _native.choose_parameters(low, high, _number(dtype), symmetric)
    return Quantization(
        np.frombuffer(scales, np.float32).reshape(low.shape),
        np.frombuffer(zero_points, np.int32),
        axis,
        block_size,
    )


def requantize(
    x: Tensor, quantization: Quantization, dtype: DTypeLike = "int8", **settings: "Unpack[Settings]"
) -> QuantizedTensor:
    """Floats, or the real numbers of codes, as codes under these parameters."""
    operand = _operand(x)
    wanted = quantization_tuple(quantization, operand[1])
    return quantized_from(
        _native.requantize(operand, _number(dtype), wanted, settings_tuple(settings))
    )


def _extremes(x: Array, axis: int | None, block_size: int | None) -> tuple[Array, Array]:
    if axis is not None and block_size is not None:
        starts = np.arange(0, x.shape[axis], within("block_size", block_size, 1, 2**31))
        return np.minimum.reduceat(x, starts, axis), np.maximum.reduceat(x, starts, axis)
    others = tuple(other for other in range(x.ndim) if other != axis)
    return x.min(others, initial=0), x.max(others, initial=0)


def _quantize(
    x: Tensor,
    scale: ArrayLike | None,
    zero_point: ArrayLike | None,
    dtype: DTypeLike,
    axis: int | None,
    block_size: int | None,
    symmetric: bool,
    settings: Settings,
) -> QuantizedTensor:
    reals = as_floats(x, "the tensor")
    axis = None if axis is None else resolved_axis(axis, reals.ndim)
    if scale is not None:
        chosen = Quantization(scale, 0 if zero_point is None else zero_point, axis, block_size)
    elif zero_point is not None:
        raise InvalidArgumentError("a zero point is given without a scale")
    else:
        low, high = _extremes(reals, axis, block_size)
        chosen = choose_quantization(
            low, high, dtype, symmetric=symmetric, axis=axis, block_size=block_size
        )
    return requantize(reals, chosen, dtype, **settings)


@overload
def quantize_per_tensor(  # type: ignore[overload-overlap]
    x: list[Array] | tuple[Array, ...],
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    dtype: DTypeLike = "int8",
    *,
    symmetric: bool = False,
    **settings: "Unpack[Settings]",
) -> list[QuantizedTensor]: ...
@overload
def quantize_per_tensor(
    x: Tensor,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    dtype: DTypeLike = "int8",
    *,
    symmetric: bool = False,
    **settings: "Unpack[Settings]",
) -> QuantizedTensor: ...
def quantize_per_tensor(
    x: Any,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    dtype: DTypeLike = "int8",
    *,
    symmetric: bool = False,
    **settings: "Unpack[Settings]",
) -> QuantizedTensor | list[QuantizedTensor]:
    """Codes with one scale and zero point, which are numbers or arrays of one element.

    A list of arrays takes one of each for each array, and gives a list. Without a scale, one is
    chosen that covers the values.
    """
    if not (isinstance(x, list | tuple) and x and all(isinstance(part, np.ndarray) for part in x)):
        return _quantize(x, scale, zero_point, dtype, None, None, symmetric, settings)

    def by_tensor(values: ArrayLike | None, what: str) -> Sequence[Any]:
        listed = [None] * len(x) if values is None else list(np.ravel(values))
        if len(listed) != len(x):
            raise InvalidArgumentError(f"there are {len(x)} tensors but {len(listed)} {what}")
        return listed

    return [
        _quantize(one, its_scale, its_zero, dtype, None, None, symmetric, settings)
        for one, its_scale, its_zero in zip(
            x, by_tensor(scale, "scales"), by_tensor(zero_point, "zero points"), strict=True
        )
    ]


def quantize_per_channel(
    x: Tensor,
    scales: ArrayLike | None = None,
    zero_points: ArrayLike | None = None,
    axis: int = 0,
    dtype: DTypeLike = "int8",
    *,
    symmetric: bool = True,
    **settings: "Unpack[Settings]",
) -> QuantizedTensor:
    """Codes with parameters for each place along `axis`, which are chosen unless they are given."""
    return _quantize(x, scales, zero_points, dtype, axis, None, symmetric, settings)


def quantize_per_block(
    x: Tensor,
    scales: ArrayLike | None = None,
    zero_points: ArrayLike | None = None,
    axis: int = -1,
    block_size: int = 32,
    dtype: DTypeLike = "int4",
    *,
    symmetric: bool = True,
    **settings: "Unpack[Settings]",
) -> QuantizedTensor:
    """The same for each block along `axis`, of which the last may be short."""
    return _quantize(x, scales, zero_points, dtype, axis, block_size, symmetric, settings)


def leaky_relu(
    x: QuantizedTensor,
    alpha: float = 0.01,
    quantization: Quantization | None = None,
    dtype: DTypeLike | None = None,
    **settings: "Unpack[Settings]",
) -> QuantizedTensor:
    """The result has the parameters and the type of `x`, unless others are given."""
    if not isinstance(x, QuantizedTensor) and (quantization is None or dtype is None):
        raise InvalidArgumentError("floats need the result's quantization and dtype")
    operand = _operand(x)
    wanted = quantization_tuple(quantization or x.quantization, operand[1])
    number = _number(x.dtype if dtype is None else dtype)
    return quantized_from(
        _native.leaky_relu(operand, alpha, number, wanted, settings_tuple(settings))
    )


@overload
def matmul(
    left: Tensor, right: Tensor, quantization: None = None, **settings: "Unpack[Settings]"
) -> Array: ...
@overload
def matmul(
    left: Tensor,
    right: Tensor,
    quantization: Quantization,
    dtype: DTypeLike = "int8",
    **settings: "Unpack[Settings]",
) -> QuantizedTensor: ...
def matmul(
    left: Tensor,
    right: Tensor,
    quantization: Quantization | None = None,
    dtype: DTypeLike = "int8",
    **settings: "Unpack[Settings]",
) -> Array | QuantizedTensor:
    """With NumPy's rules for batches and vectors. It gives float32, unless given parameters."""
    a, b = _operand(left), _operand(right)
    if quantization is None:
        return array_from(_native.matmul(a, b, 0, None, settings_tuple(settings)))
    batch = np.broadcast_shapes(a[1][:-2], b[1][:-2])
    shape = (*batch, *a[1][-2:-1], *(b[1][-1:] if len(b[1]) > 1 else ()))
    wanted = quantization_tuple(quantization, shape)
    return quantized_from(_native.matmul(a, b, _number(dtype), wanted, settings_tuple(settings)))


def _ranges(
    min: ArrayLike | None, max: ArrayLike, bits: int, narrow_range: bool, axis: int
) -> tuple[Any, ...]:
    high = as_floats(max, "max").reshape(-1)
    low = -high if min is None else as_floats(min, "min").reshape(-1)
    return (
        low,
        high,
        within("bits", bits, 2, 16),
        bool(narrow_range or min is None),
        within("the axis", axis, -8, 7),
    )


def fake_quantize(
    x: Tensor,
    min: ArrayLike | None,
    max: ArrayLike,
    bits: int = 8,
    *,
    narrow_range: bool = False,
    axis: int = -1,
    **settings: "Unpack[Settings]",
) -> Array:
    """Floats rounded to what codes could hold, as TensorFlow defines it.

    Several ranges run along `axis`. With `min` None the range is narrow, from -max to max.
    """
    ranges = _ranges(min, max, bits, narrow_range, axis)
    return array_from(_native.fake_quantize(_operand(x), ranges, settings_tuple(settings)))


def fake_quantize_gradients(
    x: Tensor,
    dy: ArrayLike,
    min: ArrayLike | None,
    max: ArrayLike,
    bits: int = 8,
    *,
    narrow_range: bool = False,
    axis: int = -1,
    **settings: "Unpack[Settings]",
) -> tuple[Array, Array, Array]:
    """The gradients of `x`, `min` and `max`, from that of `fake_quantize`'s result."""
    ranges = _ranges(min, max, bits, narrow_range, axis)
    dx, dmin, dmax = _native.fake_gradients(
        _operand(x), _operand(dy), ranges, settings_tuple(settings)
    )
    return array_from(dx), array_from(dmin), array_from(dmax)
