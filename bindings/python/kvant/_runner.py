"""Running a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._arguments import Settings, c_name, settings_tuple, within
from ._model import Model, Port, Source, as_model, find_port
from ._types import Array

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Outputs(list[Array]):
    """A run's results in the model's order, which can also be had by name. They are yours."""

    __slots__ = ("_ports",)
    _ports: Sequence[Port]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(
            find_port(self._ports, key, "output") if isinstance(key, str) else key
        )

    def by_name(self) -> dict[str, Array]:
        return {port.name: array for port, array in zip(self._ports, self, strict=True)}


class LayerProfile(NamedTuple):
    name: str
    kernel: str
    shapes: str
    seconds: float
    """The median."""
    multiply_accumulates: int


class Runner:
    """Runs a model, and holds its threads and its recurrent state.

    Quantized outputs come as real numbers, or with `dequantize=False` as their codes. Calls from
    several threads take turns, so give each thread a runner if they are to overlap.
    """

    model: Model

    def __init__(
        self, model: Model | Source, *, dequantize: bool = True, **settings: "Unpack[Settings]"
    ) -> None:
        chosen = settings_tuple(settings)
        model = as_model(model)
        self._take(model, _native.make_runner(model._handle, chosen), dequantize)

    def _take(self, model: Model, handle: "_native.RunnerHandle", dequantize: bool) -> None:
        self.model, self._handle, self._dequantize = model, handle, bool(dequantize)
        self._wanted = tuple(range(len(model.outputs)))
        self._convert = lambda index, value: model.inputs[index]._array_for(value)

    def __call__(self, /, *arrays: Any, **named: Any) -> Outputs:
        """Runs on one value for each input: in order, by name, or as a dictionary.

        A value is an array, a list, a `Frame` or a `QuantizedTensor`. Real numbers are quantized
        where the input needs that. Dynamic dimensions follow the arrays, and a change resets the
        state.
        """
        model = self.model
        if named or len(arrays) != len(model.inputs) or (arrays and type(arrays[0]) is dict):
            arrays = model._in_order(arrays, named)
        outputs = Outputs(
            _native.run(self._handle, arrays, self._convert, self._wanted, self._dequantize)
        )
        outputs._ports = model.outputs
        return outputs

    def profile(self, /, *arrays: Any, runs: int = 20, **named: Any) -> list[LayerProfile]:
        """Runs that many times, and gives each layer's time."""
        inputs = self.model._in_order(arrays, named)
        rows = _native.profile(self._handle, inputs, self._convert, within("runs", runs, 1, 1000))
        return [LayerProfile(*row) for row in rows]

    @property
    def backend(self) -> str:
        """What it runs on, such as "cpu (avx2, 4 threads)"."""
        return _native.backend(self._handle)

    def entry(self, name: str) -> "Runner":
        """A runner for that entry, which shares this one's threads and variables."""
        runner = Runner.__new__(Runner)
        runner._take(
            self.model.entry(name),
            _native.runner_entry(self._handle, c_name(name)),
            self._dequantize,
        )
        return runner

    def cancel(self) -> None:
        """From another thread: the run in progress, if any, soon raises `CancelledError`."""
        _native.cancel(self._handle)

    def reset(self) -> None:
        """Gives recurrent state its first values again."""
        _native.reset(self._handle)
