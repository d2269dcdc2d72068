"""TFLite's `Interpreter`, as tflite_runtime, ai_edge_litert and tf.lite offer it, on Kvant."""

import enum
import operator
import os
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _native
from ._arguments import Path, c_name, settings_tuple
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._model import Model, Port, port_from
from ._model_file import ModelFile
from ._subgraph import Subgraph, details_of
from ._tensors import array_from
from ._types import Array

__all__ = [
    "Delegate",
    "Interpreter",
    "OpResolverType",
    "SignatureRunner",
    "experimental",
    "library_path",
    "load_delegate",
]


def library_path() -> str:
    """The file of Kvant's library with TFLite's C interface, for ctypes."""
    return os.path.realpath(os.fsdecode(_native.tflite_library()))


class OpResolverType(enum.Enum):
    """All give the same bits here."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _NoDelegateError(ValueError, OSError):
    """LiteRT raises the one if the device is missing, and the other if its library is."""


class Delegate:
    """Kvant's settings choose the backend, so a delegate is never loaded and changes nothing."""

    def __init__(self, library: Path, options: dict[str, Any] | None = None) -> None:
        # Apps take this error to mean that the accelerator is absent, and choose a CPU model.
        if re.search("edgetpu|ethosu|neutron", os.path.basename(library), re.IGNORECASE):
            raise _NoDelegateError(
                f"Failed to load delegate from {library}\n"
                "Kvant cannot run models that were compiled for it"
            )


def load_delegate(library: Path, options: dict[str, Any] | None = None) -> Delegate:
    return Delegate(library, options)


experimental = SimpleNamespace(load_delegate=load_delegate, OpResolverType=OpResolverType)

# What stands for a string, resource or complex tensor among the details.
_FOREIGN_TENSOR = Port("", "object", (), (), None, "", -1, (), False)


def _widened(declared: Sequence[int | None], shape: tuple[int, ...]) -> tuple[int | None, ...]:
    if len(declared) != len(shape):
        return shape
    return tuple(own if own == size else None for own, size in zip(declared, shape, strict=True))


def _has_only_resources(model: Model) -> bool:
    """TFLite resets variable tensors, and never these."""
    return model._property("state") == "resource variables"


def _runner_of(model: Model, settings: Any) -> "_native.RunnerHandle":
    runner = _native.make_runner(model._handle, settings)
    if _has_only_resources(model):
        _native.runner_entry(runner, c_name(model.entries[0]))  # so that no resize resets them
    return runner


class Interpreter:
    """Runs a .tflite model, or one in any other format that Kvant reads.

    Without `num_threads`, Kvant's settings decide. The other `experimental_` options only tune
    LiteRT, and are accepted.
    """

    # Attributes have two underscores, since apps derive classes that have a `_model` of their own.

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is no OpResolverType")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads is {num_threads!r}; expected an int of at least 1")
        if bool(model_path) == bool(model_content):
            raise ValueError("expected either model_path or model_content")
        source = os.fsdecode(model_path) if model_path else bytes(memoryview(model_content or b""))
        self.__settings = settings_tuple({"threads": num_threads})
        self.__keeps_inner_tensors = bool(experimental_preserve_all_tensors)
        try:
            self.__model = Model(source, keep_inner_tensors=self.__keeps_inner_tensors)
            self.__runner = _runner_of(self.__model, self.__settings)
            self.__file = ModelFile(source)
        except UnsupportedError as error:
            raise _RefusedError(str(error)) from None
        except Error as error:
            raise ValueError(str(error)) from None
        self.__main = Subgraph(self.__model, self.__runner)
        self.__signatures = {self.__model.entries[0]: self.__main}
        self.__file_tensors: dict[int, tuple[_native.ListHandle, list[Port]]] = {}

    def allocate_tensors(self) -> None:
        self._allocate(self.__main)

    def _allocate(self, subgraph: Subgraph) -> None:
        try:
            if subgraph is self.__main and subgraph.inputs is None:
                self._fit_model()
            subgraph.allocate()
        except Error as error:
            raise RuntimeError(str(error)) from None

    def _fit_model(self) -> None:
        """TFLite lets an app resize what the file fixes. Kvant has to load it again for that."""
        declared = [port.shape for port in self.__model.inputs]
        wanted = list(map(_widened, declared, self.__main.shapes))
        # Other signatures share the runner's variables, so then it stays, and names the misfit.
        if wanted == declared or len(self.__signatures) > 1:
            return
        try:
            self._load_again(wanted)
        except UnsupportedError:
            self._load_again(self.__main.shapes)  # some operators need fixed shapes

    def _load_again(self, shapes: Sequence[Sequence[int | None]]) -> None:
        model = Model(
            self.__file.read(), input_shapes=shapes, keep_inner_tensors=self.__keeps_inner_tensors
        )
        runner = _runner_of(model, self.__settings)
        _native.resize(runner, self.__main.shapes)
        self.__model, self.__runner = model, runner
        self.__main.use(runner)

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        """Unless it is `strict`, any dimension may change. Allocate the tensors afterwards."""
        main = self.__main
        if input_index not in main.input_indexes:
            if input_index in main.output_indexes:
                return  # apps often resize those too, though they follow the inputs
            raise ValueError(f"tensor {input_index} is no input; those are {main.input_indexes}")
        place = main.input_indexes.index(input_index)
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"a shape is a list of sizes, not {tensor_size!r}")
        shape, declared = tuple(sizes.tolist()), main.model.inputs[place].shape
        if min(shape, default=0) < 0 or (strict and _widened(declared, shape) != declared):
            raise RuntimeError(
                f"input {main.model.inputs[place].tensor_name!r} cannot have the shape "
                f"{list(shape)}; the file has {list(declared)}"
            )
        main.resize(place, shape)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        main = self.__main
        if _native.copy_array(main.buffers.get(tensor_index), value):
            return
        if operator.index(tensor_index) not in main.input_indexes:
            raise ValueError(
                f"Cannot set tensor: {tensor_index} is no input; those are {main.input_indexes}"
            )
        if main.inputs is None:
            raise ValueError(
                "Cannot set tensor: Tensor is unallocated. Call allocate_tensors() first"
            )
        main.set(tensor_index, value)

    def invoke(self) -> None:
        self.__main.invoke(())

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of an input, an output or a constant; or of any tensor, if all are preserved."""
        main = self.__main
        if subgraph_index == 0:
            if tensor_index in main.buffers:
                return main.buffers[tensor_index].copy()
            place = main.output_places.get(tensor_index)
            if place is not None:
                return _native.output(main.runner, place)
        tensors, ports = self._tensors_of(subgraph_index)
        if not 0 <= operator.index(tensor_index) < len(ports):
            raise ValueError(
                f"Invalid tensor index {tensor_index}; the subgraph has {len(ports)} tensors"
            )
        constant = _native.listed_constant(tensors, tensor_index)
        if constant is not None:
            return array_from(constant)
        if main.inputs is None:
            raise ValueError("Tensor data is null. Call allocate_tensors() first")
        if self.__keeps_inner_tensors:
            raise ValueError("Tensor data is null. No operator of the main subgraph gives it")
        raise ValueError("Tensor data is null. It needs experimental_preserve_all_tensors=True")

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives an input itself, to be written in place; or a copy of any other."""

        def array() -> Array:
            buffer = self.__main.buffers.get(tensor_index)
            return self.get_tensor(tensor_index) if buffer is None else buffer.view()

        return array

    def reset_all_variables(self) -> None:
        if not _has_only_resources(self.__model):
            _native.reset(self.__runner)

    def get_input_details(self) -> list[dict[str, Any]]:
        return self.__main.input_details()

    def get_output_details(self) -> list[dict[str, Any]]:
        return self.__main.output_details()[
            : sum(not port.is_inner for port in self.__main.model.outputs)
        ]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        ports = self._tensors_of(subgraph_index)[1]
        details = [details_of(port, index, port.usual_shape) for index, port in enumerate(ports)]
        if subgraph_index == 0:
            for live in self.__main.input_details() + self.__main.output_details():
                details[live["index"]] = live
        return details

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> dict[str, Any]:
        return self.get_tensor_details(subgraph_index)[tensor_index]

    def num_subgraphs(self) -> int:
        content, count = self.__file.read(), 1
        try:
            while _native.list_tflite_tensors(content, count):
                count += 1
        except InvalidArgumentError:
            pass
        return count

    def _tensors_of(self, subgraph_index: int) -> tuple["_native.ListHandle", list[Port]]:
        if subgraph_index not in self.__file_tensors:
            if operator.index(subgraph_index) < 0:
                raise ValueError(f"there is no subgraph {subgraph_index}")
            tensors, rows = _native.list_tflite_tensors(self.__file.read(), subgraph_index)
            self.__file_tensors[subgraph_index] = (
                tensors,
                [port_from(row) if row else _FOREIGN_TENSOR for row in rows],
            )
        return self.__file_tensors[subgraph_index]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """Those that Kvant can run. Asking for another's runner says what it lacks."""
        signatures = {}
        for key in sorted(filter(None, self.__model.entries)):
            try:
                entry = self.__model.entry(key)
            except UnsupportedError:
                continue
            signatures[key] = {
                "inputs": sorted(port.name for port in entry.inputs),
                "outputs": sorted(port.name for port in entry.outputs if not port.is_inner),
            }
        return signatures

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        if signature_key is None:
            keys = list(filter(None, self.__model.entries))
            if len(keys) != 1:
                raise ValueError(f"the model has {len(keys)} signatures, so one must be named")
            signature_key = keys[0]
        return SignatureRunner(self, signature_key)

    def _signature(self, key: str) -> Subgraph:
        if key not in self.__signatures:
            try:
                self.__signatures[key] = Subgraph(
                    self.__model.entry(key), _native.runner_entry(self.__runner, c_name(key))
                )
            except UnsupportedError as error:
                raise _RefusedError(str(error)) from None
        return self.__signatures[key]


class _RefusedError(UnsupportedError, ValueError):
    """LiteRT raises ValueError for an unknown operator, and RuntimeError for a custom one."""


class SignatureRunner:
    """Calls one signature with arrays by name. Its shapes follow them."""

    def __init__(
        self, interpreter: Interpreter | None = None, signature_key: str | None = None
    ) -> None:
        if interpreter is None or not signature_key:
            raise ValueError("expected an interpreter and a signature's key")
        self._interpreter = interpreter
        self._subgraph = interpreter._signature(signature_key)
        model = self._subgraph.model
        self._inputs = {port.name: place for place, port in enumerate(model.inputs)}
        self._outputs = dict(
            sorted(
                (port.name, place) for place, port in enumerate(model.outputs) if not port.is_inner
            )
        )

    def __call__(self, /, **kwargs: Any) -> dict[str, Array]:
        if kwargs.keys() != self._inputs.keys():
            raise ValueError(
                f"the inputs {sorted(kwargs)} are given; the signature takes {sorted(self._inputs)}"
            )
        subgraph = self._subgraph
        for name, value in kwargs.items():
            subgraph.resize(self._inputs[name], np.shape(value))
        self._interpreter._allocate(subgraph)
        for name, value in kwargs.items():
            subgraph.set(subgraph.input_indexes[self._inputs[name]], value)
        return dict(zip(self._outputs, subgraph.invoke(tuple(self._outputs.values())), strict=True))

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        details = self._subgraph.input_details()
        return {name: details[place] for name, place in sorted(self._inputs.items())}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        details = self._subgraph.output_details()
        return {name: details[place] for name, place in self._outputs.items()}
