"""One entry of a model, as TFLite steps through it: resize, allocate, set, invoke, get."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._model import Model, Port
from ._types import Array, numpy_type


def details_of(port: Port, index: int, shape: Sequence[int]) -> dict[str, Any]:
    parameters = port.quantization
    scales = np.array(parameters.scale if parameters else [], np.float32).reshape(-1)
    zero_points = np.array(parameters.zero_point if parameters else [], np.int32).reshape(-1)
    return {
        "name": port.tensor_name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(
            [-1 if size is None else size for size in port.shape] if None in port.shape else shape,
            np.int32,
        ),
        "dtype": numpy_type(port.dtype).type,
        "quantization": (float(scales[0]), int(zero_points[0])) if scales.size == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": scales,
            "zero_points": zero_points,
            "quantized_dimension": (parameters and parameters.axis) or 0,
            "block_size": (parameters and parameters.block_size) or 0,
        },
        "sparsity_parameters": {},
    }


class Subgraph:
    """Its inputs are NumPy's arrays, so that no view of one can outlive its memory."""

    def __init__(self, model: Model, runner: "_native.RunnerHandle") -> None:
        self.model, self.runner = model, runner
        # Other formats have no indexes, so there the ports are counted.
        indexes = [
            port.tensor_index if port.tensor_index >= 0 else place
            for place, port in enumerate(model.inputs + model.outputs)
        ]
        self.input_indexes, self.output_indexes = (
            indexes[: len(model.inputs)],
            indexes[len(model.inputs) :],
        )
        self.convert = lambda place, buffer: model.inputs[place]._array_for(buffer)
        self.shapes = [port.usual_shape for port in model.inputs]
        # These three are empty while the tensors are not allocated.
        self.buffers: dict[int, Array] = {}
        self.output_places: dict[int, int] = {}
        self.inputs: tuple[Array, ...] | None = None

    def use(self, runner: "_native.RunnerHandle") -> None:
        self.runner = runner
        self.buffers, self.output_places, self.inputs = {}, {}, None

    def resize(self, place: int, shape: tuple[int, ...]) -> None:
        if shape != self.shapes[place]:
            self.shapes[place] = shape
            self.use(self.runner)

    def allocate(self) -> None:
        if self.inputs is not None:
            return
        _native.resize(self.runner, self.shapes)
        self.inputs = tuple(
            np.zeros(shape, numpy_type(port.dtype))
            for port, shape in zip(self.model.inputs, self.shapes, strict=True)
        )
        self.buffers = dict(zip(self.input_indexes, self.inputs, strict=True))
        self.output_places = {index: place for place, index in enumerate(self.output_indexes)}

    def set(self, index: int, value: Any) -> None:
        buffer, array = self.buffers[index], np.asarray(value)
        if array.dtype.newbyteorder("=") != buffer.dtype or array.shape != buffer.shape:
            name = self.model.inputs[self.input_indexes.index(index)].tensor_name
            kind = "Dimension mismatch. " if array.dtype == buffer.dtype else ""
            raise ValueError(
                f"Cannot set tensor: {kind}Got {array.dtype}{list(array.shape)}; "
                f"input {name!r} expects {buffer.dtype}{list(buffer.shape)}"
            )
        buffer[...] = array

    def invoke(self, wanted: tuple[int, ...]) -> list[Array]:
        if self.inputs is None:
            raise RuntimeError(
                "Invoke called on model that is not ready. Call allocate_tensors() first"
            )
        try:
            return _native.run(self.runner, self.inputs, self.convert, wanted, False)
        except Error as error:
            raise RuntimeError(str(error)) from None

    def input_details(self) -> list[dict[str, Any]]:
        return list(map(details_of, self.model.inputs, self.input_indexes, self.shapes))

    def output_details(self) -> list[dict[str, Any]]:
        return [
            details_of(
                port,
                index,
                port.usual_shape
                if self.inputs is None
                else _native.output_shape(self.runner, place),
            )
            for place, (port, index) in enumerate(
                zip(self.model.outputs, self.output_indexes, strict=True)
            )
        ]
