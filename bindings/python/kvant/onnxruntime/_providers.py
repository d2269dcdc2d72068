"""Execution providers, as Kvant's backends."""

import functools
from collections.abc import Sequence
from typing import Any

from .._errors import Error
from .._functions import quantize_per_tensor

CPU = "CPUExecutionProvider"
GPU_PROVIDERS = ("TensorrtExecutionProvider", "CUDAExecutionProvider")


@functools.cache
def _has_gpu() -> bool:
    try:
        quantize_per_tensor([0.0], 1.0, backend="cuda", threads=1)
    except Error:
        return False
    return True


def get_all_providers() -> list[str]:
    return [*GPU_PROVIDERS, CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if _has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if _has_gpu() else "CPU"


def provider_names(providers: Any, options: Any) -> list[str]:
    """Their options only tune them, so those are checked and then dropped."""
    if providers is None:
        return []
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers is {providers!r}; expected a list")
    if options is not None and len(options) != len(providers):
        raise ValueError(
            f"there are {len(providers)} providers but {len(options)} provider_options"
        )
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in providers]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a provider is a name, or a name and a dictionary")
    return names


def backend_for(names: list[str]) -> str | None:
    if any(name in GPU_PROVIDERS for name in names):
        return "auto"
    return "cpu" if names else None
