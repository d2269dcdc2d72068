"""Session and run options. Those that only tune ONNX Runtime are kept, and change nothing."""

import enum
import threading
import time
from dataclasses import dataclass, field
from typing import Any, NoReturn

from .. import _native
from . import _errors


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    def __init__(self, *description: object) -> None:
        self.description = description


class OrtArenaCfg(OrtMemoryInfo): ...


def accept(*arguments: object, **named: object) -> None:
    """Kvant has no log, telemetry, shared threads or allocators, and loads its own GPU module."""


seed = 0


def set_seed(value: int) -> None:
    """Seeds the random operators of sessions that are made from now on."""
    global seed
    seed = value % 2**64


def _lacking(what: str) -> NoReturn:
    raise _errors.NotImplemented(f"Kvant has no {what}, and the results would differ without")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration with the key {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    """Kvant's threads; 0 leaves them to its settings."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    """Is given a copy of the model, since apps load that later."""

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _providers: list[str] = field(default_factory=list, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Accepted. The dimension stays dynamic."""

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers.append(name)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_initializer(self, name: str, value: Any) -> None:
        _lacking("way to replace a model's weights")

    def add_external_initializers(self, names: Any, values: Any) -> None:
        _lacking("way to replace a model's weights")

    def add_external_initializers_from_files_in_memory(self, *files: Any) -> None:
        _lacking("external data from memory")

    def register_custom_ops_library(self, path: str) -> None:
        _lacking("custom operators")


class RunOptions:
    __slots__ = (
        "_entries",
        "_running",
        "_terminate",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._running: list[_native.RunnerHandle] = []
        self._terminate = False

    @property
    def terminate(self) -> bool:
        """Ends the runs that have these options, now and later."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if value and self._running:
            threading.Thread(target=self._cancel_all, daemon=True).start()

    def _cancel_all(self) -> None:
        # Again and again, since a run that is still preparing does not notice.
        while self._terminate and self._running:
            for runner in list(self._running):
                _native.cancel(runner)
            time.sleep(0.001)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> None:
        _lacking("LoRA adapters")
