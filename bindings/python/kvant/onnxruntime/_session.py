"""`InferenceSession`."""

import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._arguments import Path, Settings, settings_tuple
from .._errors import Error
from .._model import Model, Port
from .._runner import LayerProfile
from .._types import Array, contiguous, numpy_type
from . import _options
from ._binding import IOBinding
from ._errors import Fail, InvalidArgument, load_error, run_error
from ._options import RunOptions, SessionOptions
from ._providers import CPU, GPU_PROVIDERS, backend_for, provider_names
from ._trace import Trace
from ._values import OrtValue, type_text


@dataclass(frozen=True, eq=False)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port, stands_for: str = "") -> NodeArg:
    shape = [
        (name or None) if size is None else size
        for size, name in zip(port.shape, port.dim_names, strict=True)
    ]
    return NodeArg(
        port.name,
        stands_for or type_text(port.dtype),
        [] if stands_for.startswith("seq") else shape,
    )


def _load(source: str | bytes, options: SessionOptions) -> Model:
    folder = options._entries.get("session.model_external_initializers_file_folder_path")
    model = Model(source, folder=folder)
    shapes = [
        tuple(
            options._sizes.get(name) if size is None else size
            for size, name in zip(port.shape, port.dim_names, strict=True)
        )
        for port in model.inputs
    ]
    if shapes == [port.shape for port in model.inputs]:
        return model
    return Model(source, folder=folder, input_shapes=shapes)


def _write_copy(source: str | bytes, path: str) -> None:
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path) or ".") as folder:
        draft = os.path.join(folder, "model")
        if isinstance(source, bytes):
            with open(draft, "wb") as file:
                file.write(source)
        else:
            shutil.copyfile(source, draft)
        os.replace(draft, path)


def _array_for(port: Port, value: Any) -> Array:
    dtype = numpy_type(port.dtype)
    if isinstance(value, list):
        return contiguous(value, dtype)
    if value is None:
        raise Fail(f"input {port.name!r} is None; expected an array")
    if not isinstance(value, np.ndarray | OrtValue | np.generic):
        raise RuntimeError(
            f"input {port.name!r} is a {type(value).__name__}; expected an array or a list"
        )
    array = np.asarray(value)
    if array.dtype.name not in (port.dtype, dtype.name):
        raise InvalidArgument(
            f"Unexpected input data type: input {port.name!r} is {type_text(array.dtype.name)}; "
            f"expected {type_text(port.dtype)}"
        )
    return port._array_for(array)


def _fits(port: Port, value: Any) -> bool:
    shape = np.asarray(value).shape
    return len(shape) == len(port.shape) and all(
        own in (None, size) for own, size in zip(port.shape, shape, strict=True)
    )


def _as_scalar_if_due(port: Port, value: Any) -> Any:
    """The original takes any array of one element for a scalar."""
    if port.shape != () or not isinstance(value, np.ndarray | list) or np.size(value) != 1:
        return value
    return _array_for(port, value).reshape(()) if np.ndim(value) > 0 else value


class InferenceSession:
    """Runs an ONNX model, or one in any other format that Kvant reads.

    Any number of threads may call `run`. Calls that overlap get a runner each, and those share the
    weights.
    """

    # Attributes have two underscores, since apps derive classes that have a `_model` of their own.

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(
                f"Unable to load from type {type(path_or_bytes)}; expected a path or bytes"
            )
        if sess_options and not isinstance(sess_options, SessionOptions):
            raise TypeError(
                f"sess_options is a {type(sess_options).__name__}; expected SessionOptions"
            )
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_path = None if isinstance(source, bytes) else source
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = sess_options or SessionOptions()
        self.__seed = _options.seed
        try:
            self.__model = model = _load(source, options)
        except Error as error:
            raise load_error(error) from None
        self.__input_names = tuple(port.name for port in model.inputs)
        self.__has_scalars = any(port.shape == () for port in model.inputs)
        self.__all_outputs = tuple(range(len(model.outputs)))
        self.__output_places = {port.name: place for place, port in enumerate(model.outputs)}
        # Strings and maps, which Kvant gives as indexes and as a matrix.
        self.__stand_ins = {
            place: kind
            for place, port in enumerate(model.outputs)
            if (kind := model._property(f"type:{port.name}"))
        }
        self.__convert = lambda place, value: _array_for(model.inputs[place], value)
        self.__trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        self.set_providers(options._providers if providers is None else providers, provider_options)
        if options.optimized_model_filepath:
            _write_copy(source, options.optimized_model_filepath)

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """CUDA and TensorRT mean Kvant's `auto` backend, and any other its CPU backend."""
        names = provider_names(providers)
        self.__settings: Settings = {
            "backend": backend_for(names),
            "threads": max(self._sess_options.intra_op_num_threads, 0),
        }
        self.__runners_made = 0
        try:
            self.__idle = [self._make_runner()]
        except Error as error:
            raise load_error(error) from None
        is_on_gpu = _native.backend(self.__idle[0]).startswith("cuda")
        on_gpu = [name for name in names if name in GPU_PROVIDERS] or [GPU_PROVIDERS[1]]
        self._providers = [*on_gpu, CPU] if is_on_gpu else [CPU]

    def _make_runner(self) -> "_native.RunnerHandle":
        # With one seed, runs that overlap would draw the same numbers.
        seed = (self.__seed + self.__runners_made) % 2**64
        self.__runners_made += 1
        return _native.make_runner(
            self.__model._handle, settings_tuple({**self.__settings, "seed": seed})
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        names = self.__input_names
        if len(input_feed.keys()) != len(names):
            self._check_feed(input_feed)
        try:
            inputs = tuple([input_feed[name] for name in names])
        except KeyError:
            self._check_feed(input_feed)
            raise
        if self.__has_scalars:
            inputs = tuple(map(_as_scalar_if_due, self.__model.inputs, inputs))
        wanted = self._places_of(output_names) if output_names else self.__all_outputs
        idle, runner = self.__idle, None
        try:
            try:
                runner = idle.pop()
            except IndexError:
                runner = self._make_runner()
            if run_options is None and self.__trace is None:
                outputs: list[Any] = _native.run(runner, inputs, self.__convert, wanted, False)
            else:
                outputs = self._run_watched(runner, inputs, wanted, run_options or RunOptions())
        except Error as error:
            fits = all(map(_fits, self.__model.inputs, inputs))
            raise (run_error(error) if fits else InvalidArgument(str(error))) from None
        finally:
            if runner is not None:
                idle.append(runner)
        return list(map(self._in_own_type, wanted, outputs)) if self.__stand_ins else outputs

    def _run_watched(
        self,
        runner: "_native.RunnerHandle",
        inputs: tuple[Any, ...],
        wanted: tuple[int, ...],
        options: RunOptions,
    ) -> list[Array]:
        start = time.time_ns()
        options._running.append(runner)
        try:
            if options.terminate:
                raise Fail("the run was cancelled, since terminate is set")
            outputs = _native.run(runner, inputs, self.__convert, wanted, False)
        finally:
            options._running.remove(runner)
        if trace := self.__trace:
            trace.add("Session", "model_run", start, time.time_ns())
            trace.last_inputs = inputs
        return outputs

    def _no_such(self, kind: str, name: Any) -> str:
        names = self.__input_names if kind == "input" else self.__output_places
        return f"Invalid {kind} name: {name}; the model has {', '.join(names)}"

    def _check_feed(self, feed: Mapping[str, Any]) -> None:
        if missing := [name for name in self.__input_names if name not in feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            ) from None
        for name, value in feed.items():
            if name not in self.__input_names and value is not None:
                raise InvalidArgument(self._no_such("input", name))

    def _places_of(self, names: Sequence[str]) -> tuple[int, ...]:
        if isinstance(names, str):
            raise TypeError(f"output_names is the string {names!r}; expected a list, or None")
        try:
            return tuple([self.__output_places[name] for name in names])
        except KeyError as error:
            raise InvalidArgument(self._no_such("output", error.args[0])) from None

    def _in_own_type(self, place: int, array: Array) -> Any:
        if place not in self.__stand_ins:
            return array
        classes = json.loads(self.__model._property("classes"))
        if self.__stand_ins[place] == "tensor(string)":
            return np.array(classes, object)[array]
        return [
            dict(zip(classes, row, strict=True)) for row in array.reshape(-1, len(classes)).tolist()
        ]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [
            OrtValue(array)
            for array in InferenceSession.run(
                self, output_names, input_dict_ort_values, run_options
            )
        ]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` from another thread."""
        feed = dict(input_feed)
        self._check_feed(feed)

        def work() -> None:
            try:
                outputs, failure = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("the binding belongs to another session")
        iobinding._run(lambda names, feed: InferenceSession.run(self, names, feed, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.__model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [
            _node_arg(port, self.__stand_ins.get(place, ""))
            for place, port in enumerate(self.__model.outputs)
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Kvant takes an input that has weights for a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        said = self.__model._property
        return ModelMetadata(
            producer_name=said("producer_name"),
            graph_name=said("graph_name"),
            graph_description=said("graph_doc_string"),
            domain=said("domain"),
            description=said("doc_string"),
            version=int(said("model_version") or 2**63 - 1),
            custom_metadata_map={
                key: value.decode(errors="replace") for key, value in self.__model.metadata.items()
            },
        )

    # Apps read these of the original.
    _inputs_meta = property(get_inputs)
    _outputs_meta = property(get_outputs)
    _model_meta = property(get_modelmeta)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Where it really runs."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def enable_fallback(self) -> None:
        """Layers that a backend lacks always go to the next."""

    disable_fallback = enable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self.__trace.start_ns if self.__trace else 0

    def end_profiling(self) -> str:
        """Writes each run's time, and each layer's on the last inputs. Returns the file's name."""
        trace, self.__trace = self.__trace, None
        if trace is None:
            return ""
        rows = (
            []
            if trace.last_inputs is None
            else _native.profile(self._make_runner(), trace.last_inputs, self.__convert, 3)
        )
        return trace.finish([LayerProfile(*row) for row in rows])
