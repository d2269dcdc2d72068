"""Quantizing a model, and comparing two."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import Settings, c_name, choice, settings_tuple
from ._errors import InvalidArgumentError
from ._model import Model, Source, as_model
from ._tensors import tensor_tuple
from ._types import Array

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SCHEMES = ("int8", "int16x8", "dynamic", "int4")


class QuantizeReport(NamedTuple):
    """What the quantizer chose, and how near the output that is furthest from float is."""

    scheme: str
    measured_samples: int
    """With none, the two figures are NaN."""
    float_layers: int
    """Layers with weights that it left in float by its own choice."""
    snr_db: float
    cosine: float


class QuantizedModel(Model):
    """What `quantize` gives."""

    report: QuantizeReport


class Difference(NamedTuple):
    name: str
    kind: str
    dtype: str
    snr_db: float
    """Infinite where the two agree."""
    clipped_share: float
    loses_most: bool


class Comparison(NamedTuple):
    layers: list[Difference]
    """Those that both models have, in running order."""
    outputs: list[Difference]


def _arrays_of(sample: Any, model: Model) -> list[Array]:
    if isinstance(sample, Mapping):
        values = model._in_order((), dict(sample))
    else:
        is_listed = isinstance(sample, list | tuple) and (
            len(model.inputs) > 1 or (len(sample) == 1 and isinstance(sample[0], np.ndarray))
        )
        values = model._in_order(sample if is_listed else [sample], {})
    arrays = [port._array_for(value) for port, value in zip(model.inputs, values, strict=True)]
    return [
        array[None] if array.ndim + 1 == len(port.shape) else array
        for port, array in zip(model.inputs, arrays, strict=True)
    ]


def _reader(samples: Iterable[Any], model: Model) -> tuple[int, Callable[[int], list[Any]]]:
    if isinstance(samples, str | bytes | Mapping):
        raise TypeError(
            f"the samples are a {type(samples).__name__}; expected an iterable of samples"
        )
    if isinstance(samples, Sequence | np.ndarray):
        listed = samples
    else:
        # They are read several times, and a generator may give one buffer again and again.
        listed = [[array.copy() for array in _arrays_of(sample, model)] for sample in samples]
    if len(listed) == 0:
        raise InvalidArgumentError("there are no samples")
    return len(listed), lambda index: [
        tensor_tuple(array) for array in _arrays_of(listed[index], model)
    ]


def quantize(
    model: Model | Source,
    samples: Iterable[Any] | None = None,
    *,
    scheme: str | None = None,
    min_snr_db: float | None = None,
    keep_float: Iterable[str] = (),
    ranges: str = "minmax",
    percentile: float = 99.99,
    bias_correction: bool = True,
    quantize_inputs: bool = False,
    quantize_outputs: bool = False,
    **settings: "Unpack[Settings]",
) -> QuantizedModel:
    """A quantized copy of a float model, the same on every machine.

    A sample is what a runner takes: an array or a `Frame`, or a list or dictionary of them; the
    batch axis may be left out. With no `scheme`, the result is int8 if that keeps the answers, and
    otherwise has more precision. The schemes are int8, int16x8, dynamic and int4, and the last two
    need no samples. `ranges` is minmax, percentile or mse. `keep_float` names layers, with * for
    any text.
    """
    model = as_model(model)
    count, read = (0, lambda _: []) if samples is None else _reader(samples, model)
    options = {
        "scheme": None if scheme is None else choice("the scheme", scheme, _SCHEMES),
        "min_snr_db": None if min_snr_db is None else float(min_snr_db),
        "keep_float": [
            c_name(name) for name in ([keep_float] if isinstance(keep_float, str) else keep_float)
        ],
        "ranges": choice("ranges", ranges, ("minmax", "percentile", "mse")),
        "percentile": float(percentile),
        "bias_correction": bool(bias_correction),
        "quantize_inputs": bool(quantize_inputs),
        "quantize_outputs": bool(quantize_outputs),
    }
    handle, chosen, measured, float_layers, snr_db, cosine = _native.quantize_model(
        model._handle, count, read, options, settings_tuple(settings)
    )
    result = QuantizedModel.__new__(QuantizedModel)
    result._take(handle)
    result.report = QuantizeReport(_SCHEMES[chosen], measured, float_layers, snr_db, cosine)
    return result


def compare(
    reference: Model | Source,
    other: Model | Source,
    samples: Iterable[Any],
    **settings: "Unpack[Settings]",
) -> Comparison:
    """How far each layer and output of `other` is from the reference's."""
    reference = as_model(reference)
    count, read = _reader(samples, reference)
    layers, outputs = _native.compare_models(
        reference._handle, as_model(other)._handle, count, read, settings_tuple(settings)
    )
    return Comparison([Difference(*row) for row in layers], [Difference(*row) for row in outputs])
