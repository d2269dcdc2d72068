"""Models, and the descriptions of their inputs and outputs."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Path, c_name, c_text, choice, within
from ._errors import InvalidArgumentError
from ._frames import Frame, FrameMapping, frame_choices
from ._tensors import (
    Quantization,
    QuantizedTensor,
    array_from,
    quantization_from,
    quantization_tuple,
)
from ._types import NAMES, Array, as_floats, as_integers, contiguous, numpy_type

Source = Path | bytes | bytearray | memoryview


@dataclass(frozen=True)
class Port:
    """An input or output of a model."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    """None for a dimension that the inputs decide."""
    dim_names: tuple[str, ...]
    """What an ONNX file calls each dimension; "" if nothing."""
    quantization: Quantization | None
    tensor_name: str = field(repr=False)
    """The tensor's own name, where a TFLite signature gives it another."""
    tensor_index: int = field(repr=False)
    """Among the tensors of its TFLite subgraph; otherwise -1."""
    usual_shape: tuple[int, ...] = field(repr=False)
    is_inner: bool = field(repr=False)
    """An output only because of `keep_inner_tensors`."""

    def from_frame(
        self,
        frame: Frame,
        *,
        fit: str = "stretch",
        mean: ArrayLike | None = None,
        deviation: ArrayLike | None = None,
        padding: float = 0,
        bgr: bool = False,
        region: tuple[int, int, int, int] = (0, 0, 0, 0),
        size: tuple[int, int] | None = None,
        layout: str = "from_shape",
    ) -> tuple[Array, FrameMapping]:
        """Converts, resizes, normalizes and quantizes a frame for this input, in one pass.

        `fit` is stretch, crop or letterbox. The model sees (pixel - mean) / deviation, for pixels
        from 0 to 255. Without either, an 8-bit input gets the pixels as its codes, and any other
        pixel / 255. `region` is the x, y, width and height to use. `size` is the width and height
        of a dynamic input; by default, the frame's. `layout` is channels_last or channels_first.
        """
        axes = choice("layout", layout, ("from_shape", "channels_last", "channels_first"))
        shape = self._picture_shape(size or (frame.width, frame.height), layout)
        choices = frame_choices(fit, axes, region, mean, deviation, padding, bgr)
        parameters = quantization_tuple(self.quantization, shape)
        tensor, mapping = _native.convert_frame(
            frame._planes, frame._layout, choices, NAMES.index(self.dtype), shape, parameters
        )
        return array_from(tensor), FrameMapping(*mapping)

    def _picture_shape(self, size: tuple[int, int], layout: str) -> tuple[int, ...]:
        if len(self.shape) < 3 or None not in self.shape[-3:]:
            return self.usual_shape
        first, _, last = self.shape[-3:]
        is_first = layout == "channels_first" or (
            layout == "from_shape" and last != 3 and (first == 3 or last != 1)
        )
        wanted = (3, size[1], size[0]) if is_first else (size[1], size[0], 3)
        sizes = (own or given for own, given in zip(self.shape[-3:], wanted, strict=True))
        return (*self.usual_shape[:-3], *sizes)

    def _array_for(self, value: Any) -> Array:
        """In this input's type; or as float32, which the runner then quantizes."""
        what = f"the array for input {self.name!r}"
        if isinstance(value, Frame):
            return self.from_frame(value)[0]
        is_ours = isinstance(value, QuantizedTensor) and value.dtype == self.dtype
        if (
            is_ours
            and value.quantization == self.quantization
            and self.dtype not in ("int4", "uint4")
        ):
            value = value.codes
        array = np.asarray(value)
        if "float" in self.dtype:
            return as_floats(array, what, numpy_type(self.dtype))
        if self.dtype == "bool":
            if array.dtype.kind not in "biu" and array.size > 0:
                raise InvalidArgumentError(f"{what} holds {array.dtype}; expected bool")
            return contiguous(array, bool)
        if self.quantization is not None:
            if array.dtype.kind == "f" or isinstance(value, list | tuple | int):
                return as_floats(array, what)
            # A picture's uint8 pixels are not int8 codes, even where they happen to fit.
            if array.dtype != numpy_type(self.dtype).newbyteorder(array.dtype.byteorder):
                raise InvalidArgumentError(
                    f"{what} holds {array.dtype}; "
                    f"expected {self.dtype} codes, real numbers, or a kvant.Frame"
                )
        codes = as_integers(array, self.dtype, what)
        return codes.astype(np.float32) if self.dtype in ("int4", "uint4") else codes


def port_from(row: tuple[Any, ...]) -> Port:
    name, dtype, dims, dim_names, parameters, tensor_name, index, usual, is_inner = row
    shape = tuple(None if size < 0 else size for size in dims)
    return Port(
        name,
        NAMES[dtype],
        shape,
        tuple(dim_names),
        quantization_from(parameters, usual),
        tensor_name,
        index,
        usual,
        is_inner,
    )


def find_port(ports: Sequence[Port], name: str, kind: str) -> int:
    for names in ([port.name for port in ports], [port.tensor_name for port in ports]):
        if name in names:
            return names.index(name)
    listed = ", ".join(repr(port.name) for port in ports) or "none"
    raise InvalidArgumentError(f"the model has no {kind} {name!r}; it has {listed}")


class Model:
    """A .tflite, .onnx, .kvant or INI model, from a path or from bytes. Threads may share it.

    `folder` holds the files that it refers to, and `weights` is an INI model's. `memory_limit` is
    the most bytes that it and its runners may hold. For TFLite and ONNX, `input_shapes` replaces
    those of the file, with None for a dynamic dimension; and `keep_inner_tensors` makes every
    computed tensor one more output.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(
        self,
        source: Source,
        *,
        folder: Path | None = None,
        weights: Path | None = None,
        memory_limit: int | None = None,
        input_shapes: Sequence[Sequence[int | None]] = (),
        keep_inner_tensors: bool = False,
    ) -> None:
        if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
            raise TypeError(
                f"a model comes from a path or from bytes, not from {type(source).__name__}"
            )
        self._take(
            _native.load_model(
                c_text(source) if isinstance(source, str | os.PathLike) else source,
                isinstance(source, str | os.PathLike),
                c_text(folder),
                c_text(weights),
                within("memory_limit", memory_limit or 0, 0, np.iinfo(np.uintp).max),
                [[-1 if size is None else size for size in shape] for shape in input_shapes],
                keep_inner_tensors,
            )
        )

    def _take(self, handle: "_native.ModelHandle") -> None:
        self._handle = handle
        inputs, outputs = _native.describe_ports(handle)
        self.inputs, self.outputs = tuple(map(port_from, inputs)), tuple(map(port_from, outputs))

    @property
    def entries(self) -> list[str]:
        """The ways to call it, such as TFLite's signatures. The first is the default."""
        return _native.entry_names(self._handle)

    def entry(self, name: str) -> "Model":
        """The same model, standing for that entry."""
        model = Model.__new__(Model)
        model._take(_native.model_entry(self._handle, c_name(name)))
        return model

    @functools.cached_property
    def metadata(self) -> dict[str, bytes]:
        return _native.metadata(self._handle)

    def labels(self, path: Path | None = None, count: int | None = None) -> list[str]:
        """Class names from a label file, or else from the metadata, or else "class 0" and so on.

        `count` is by default the length of the first output's rows.
        """
        if count is None:
            shape = self.outputs[0].shape
            count = next((size for size in reversed(shape) if size != 1), 1)
            if count is None:
                raise InvalidArgumentError("the number of classes is dynamic; give a count")
        return _native.labels(self._handle, within("count", count, 0, 2**31), c_text(path))

    def save(self, path: Path) -> None:
        """Writes a .kvant file. If that fails, an earlier file at `path` stays whole."""
        _native.save_model(self._handle, c_text(path))

    def _property(self, key: str) -> str:
        return _native.model_property(self._handle, c_name(key))

    def _in_order(self, arrays: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each input, from those given by place and those given by name."""
        if len(arrays) == 1 and isinstance(arrays[0], dict):
            named = arrays[0] | named
            arrays = []
        given = dict(enumerate(arrays))
        for name, value in named.items():
            index = find_port(self.inputs, name, "input")
            if index in given:
                raise InvalidArgumentError(f"input {name!r} is given twice")
            given[index] = value
        if sorted(given) != list(range(len(self.inputs))):
            wanted = ", ".join(repr(port.name) for port in self.inputs) or "none"
            raise InvalidArgumentError(f"{len(given)} input(s) given; the model takes {wanted}")
        return tuple(given[index] for index in range(len(given)))

    def __repr__(self) -> str:
        def listed(ports: Sequence[Port]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)

        return f"<kvant.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"


def as_model(model: Model | Source) -> Model:
    return model if isinstance(model, Model) else Model(model)
