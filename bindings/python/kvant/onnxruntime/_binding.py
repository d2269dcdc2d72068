"""I/O binding."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Array
from ._errors import Fail, InvalidArgument
from ._values import OrtValue, dtype_of

if TYPE_CHECKING:
    from ._session import InferenceSession


def _array_at(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> Array:
    """The caller answers for the address, as with ctypes."""
    if device_type != "cpu":
        raise RuntimeError(f"Kvant cannot use an address on {device_type!r}; bind host memory")
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if address < 4096:
        raise RuntimeError(f"{address} is not the address of a buffer")
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), dtype).reshape(
        shape
    )


class IOBinding:
    """Inputs are read when the session runs, and results are copied to bound outputs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._input_names = {port.name for port in session._inputs_meta}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if name not in self._input_names:
            raise RuntimeError(self._session._no_such("input", name))
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_cpu_input(name, _array_at(device_type, element_type, shape, buffer_ptr))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and shape")
        else:
            self._outputs[name] = OrtValue(_array_at(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Host memory needs no wait."""

    def synchronize_outputs(self) -> None:
        """A run has ended when its call returns."""

    def _run(self, run: Callable[[list[str], dict[str, Any]], list[Array]]) -> None:
        if not self._outputs:
            raise RuntimeError("Error in execution: no output is bound")
        try:
            arrays = run(list(self._outputs), self._inputs)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from None
        results = []
        for (name, bound), array in zip(self._outputs.items(), arrays, strict=True):
            if bound is not None:
                memory = bound.numpy()
                if (memory.dtype, memory.shape) != (array.dtype, array.shape):
                    raise RuntimeError(
                        f"Error in execution: output {name!r} is {array.dtype}{list(array.shape)}, "
                        f"but its buffer is {memory.dtype}{list(memory.shape)}"
                    )
                memory[...] = array
            results.append(OrtValue(array) if bound is None else bound)
        self._results = results
