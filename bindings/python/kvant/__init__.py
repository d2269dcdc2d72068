"""Runs quantized neural networks, with the same bits on every processor, thread count and GPU.

import kvant

runner = kvant.Runner("model.tflite")
(scores,) = runner(picture)

`kvant.onnxruntime` and `kvant.tflite` stand in for those runtimes, and `python -m kvant app.py`
runs an app on them unchanged.
"""

import importlib
from types import ModuleType

from . import _native
from ._arguments import Settings
from ._errors import (
    BadFileError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    LimitError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from ._frames import Frame, FrameMapping
from ._functions import (
    choose_quantization,
    fake_quantize,
    fake_quantize_gradients,
    leaky_relu,
    matmul,
    quantize_per_block,
    quantize_per_channel,
    quantize_per_tensor,
    requantize,
)
from ._generation import Conversation, Generation, GenerationOptions, Generator
from ._model import Model, Port
from ._quantize import Comparison, Difference, QuantizedModel, QuantizeReport, compare, quantize
from ._recognizer import Finding, Recognizer
from ._runner import LayerProfile, Outputs, Runner
from ._substitute import substitute
from ._tensors import BlockTensor, Quantization, QuantizedTensor, load, save

__version__ = _native.version()

__all__ = [
    "BadFileError",
    "BlockTensor",
    "CancelledError",
    "Comparison",
    "Conversation",
    "DeviceError",
    "Difference",
    "Error",
    "FileError",
    "Finding",
    "Frame",
    "FrameMapping",
    "Generation",
    "GenerationOptions",
    "Generator",
    "InternalError",
    "InvalidArgumentError",
    "LayerProfile",
    "LimitError",
    "Model",
    "OutOfMemoryError",
    "Outputs",
    "Port",
    "Quantization",
    "QuantizeReport",
    "QuantizedModel",
    "QuantizedTensor",
    "Recognizer",
    "Runner",
    "Settings",
    "UnavailableError",
    "UnsupportedError",
    "choose_quantization",
    "compare",
    "fake_quantize",
    "fake_quantize_gradients",
    "leaky_relu",
    "load",
    "matmul",
    "quantize",
    "quantize_per_block",
    "quantize_per_channel",
    "quantize_per_tensor",
    "requantize",
    "save",
    "substitute",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("onnxruntime", "tflite"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
