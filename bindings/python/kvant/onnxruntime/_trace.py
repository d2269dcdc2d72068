"""The file that `enable_profiling` asks for, in Chrome's trace format."""

import json
import os
import threading
import time
from typing import Any

from .._runner import LayerProfile


class Trace:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self.last_inputs: tuple[Any, ...] | None = None
        self._path = (
            f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 10**6 % 1000:03}.json"
        )
        self._events: list[dict[str, Any]] = []

    def add(self, category: str, name: str, start_ns: float, end_ns: float, **facts: str) -> None:
        self._events.append(
            {
                "cat": category,
                "name": name,
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": (start_ns - self.start_ns) / 1000,
                "dur": (end_ns - start_ns) / 1000,
                "args": facts,
            }
        )

    def finish(self, layers: list[LayerProfile]) -> str:
        """`layers` are those of one more run, on the last inputs."""
        now = time.time_ns()
        for layer in layers:
            start, now = now, now + round(layer.seconds * 1e9)
            self.add("Node", f"{layer.name}_kernel_time", start, now, op_name=layer.kernel)
        with open(self._path, "w", encoding="utf-8") as file:
            json.dump(self._events, file, indent=0)
        return self._path
