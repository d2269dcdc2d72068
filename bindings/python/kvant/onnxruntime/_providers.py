"""Execution providers, as Kvant's backends."""

import functools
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


def provider_names(providers: Any) -> list[str]:
    """Their options only tune them. The original goes on without a list that it cannot read."""
    entries = [providers] if isinstance(providers, str) else providers or []
    names = [entry[0] if isinstance(entry, tuple | list) and entry else entry for entry in entries]
    return [name for name in names if isinstance(name, str)]


def backend_for(names: list[str]) -> str | None:
    if any(name in GPU_PROVIDERS for name in names):
        return "auto"
    return "cpu" if names else None
