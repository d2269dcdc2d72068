#!/usr/bin/env python3
"""Times a call of a tiny model from Python, on Kvant's stand-ins and on their originals.

It needs the package, and test/bindings/requirements.txt.
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import kvant
import numpy as np
import onnxruntime
from ai_edge_litert import interpreter as litert

sys.path.append(str(Path(__file__).resolve().parents[1] / "test/bindings"))
import models  # noqa: E402

Call = Callable[[], object]
ROW = np.ones((1, 16), np.float32)


def session_call(module: ModuleType) -> Call:
    session = module.InferenceSession(models.two_layers())
    return lambda: session.run(None, {"x": ROW})


def interpreter_call(module: ModuleType) -> Call:
    interpreter, codes = module.Interpreter(model_content=models.dense()), np.ones((1, 4), np.int8)
    interpreter.allocate_tensors()
    return lambda: (
        interpreter.set_tensor(2, codes),
        interpreter.invoke(),
        interpreter.get_tensor(1),
    )


def main() -> None:
    runner = kvant.Runner(models.two_layers())
    pairs = {
        "InferenceSession.run": (session_call(onnxruntime), session_call(kvant.onnxruntime)),
        "set_tensor, invoke, get_tensor": (
            interpreter_call(litert),
            interpreter_call(kvant.tflite),
        ),
        "kvant.Runner": (session_call(onnxruntime), lambda: runner(ROW)),
    }
    for name, calls in pairs.items():
        rounds = [[timeit.timeit(call, number=10_000) * 100 for call in calls] for _ in range(15)]
        theirs, ours = np.min(rounds, axis=0)
        print(f"{name:<32} original {theirs:5.2f} us, Kvant {ours:5.2f} us: {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
