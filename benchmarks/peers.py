#!/usr/bin/env python3
"""Times Kvant beside each model's home runtime, in alternating rounds, and prints a Markdown table.

A ratio is the peer's time over Kvant's, taken round by round. Inputs are noise, and dynamic sizes
are 1, unless a folder `set0` beside the model holds input_0.npy and so on.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Array = np.ndarray[Any, Any]
Step = Callable[[], object]


def make_input(model: Path, index: int, shape: Sequence[object], dtype: DTypeLike) -> Array:
    sizes = [size if isinstance(size, int) and size >= 0 else None for size in shape]
    sample = model.parent / "set0" / f"input_{index}.npy"
    if sample.exists():
        frames: Array = np.load(sample)
        return frames[: sizes[0]] if sizes else frames
    random = np.random.default_rng(index)
    fixed = [1 if size is None else size for size in sizes]
    # Wider integers are indexes or masks, for which 0 and 1 are safe.
    highest = 256 if np.dtype(dtype).itemsize == 1 else 2
    is_float = np.issubdtype(dtype, np.floating)
    noise = random.normal(size=fixed) if is_float else random.integers(highest, size=fixed)
    return np.asarray(noise).astype(dtype)


def open_peer(model: Path, threads: int) -> tuple[Step, list[Array], float]:
    """Returns a function that runs it, its inputs, and the seconds that opening took."""
    if model.suffix == ".onnx":
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnx
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        start = time.perf_counter()
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        seconds = time.perf_counter() - start
        feeds = {}
        for index, port in enumerate(session.get_inputs()):
            element = onnx.TensorProto.DataType.Value(port.type[len("tensor(") : -1].upper())
            dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
            feeds[port.name] = make_input(model, index, port.shape, dtype)
        return lambda: session.run(None, feeds), list(feeds.values()), seconds

    from ai_edge_litert.interpreter import Interpreter

    start = time.perf_counter()
    interpreter = Interpreter(model_path=str(model), num_threads=threads)
    ports = interpreter.get_input_details()
    seconds = time.perf_counter() - start
    inputs = [make_input(model, i, p["shape"].tolist(), p["dtype"]) for i, p in enumerate(ports)]
    start = time.perf_counter()
    for port, values in zip(ports, inputs, strict=True):
        if tuple(port["shape"]) != values.shape:
            interpreter.resize_tensor_input(port["index"], values.shape)
    interpreter.allocate_tensors()
    for port, values in zip(ports, inputs, strict=True):
        interpreter.set_tensor(port["index"], values)
    return interpreter.invoke, inputs, seconds + time.perf_counter() - start


def median_ms(step: Step, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def first_result_ms(model: Path, threads: int) -> float:
    step, _, seconds = open_peer(model, threads)
    return 1e3 * seconds + median_ms(step, 1)


def compare(model: Path, threads: int, args: argparse.Namespace) -> list[float]:
    """The medians of the peer's time, Kvant's time and their ratio."""
    step, inputs, _ = open_peer(model, threads)
    runs = 1 if args.cold else max(5, int(100 / median_ms(step, 3)))
    rounds = []
    with tempfile.TemporaryDirectory() as scratch:
        command = [args.kvant, "bench", str(model)]
        for index, values in enumerate(inputs):
            command.append(f"{scratch}/{index}.npy")
            np.save(command[-1], values)
        command += ["--backend", "cpu", "--threads", str(threads), "--runs", str(runs), "--json"]
        for _ in range(args.rounds):
            if args.cold:
                with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                    peer = fresh_process.apply(first_result_ms, (model, threads))
            else:
                peer = median_ms(step, runs)
                time.sleep(0.1)  # until the peer's threads stop spinning
            report = json.loads(subprocess.check_output(command))
            ours = report["load_ms"] + report["first_run_ms"] if args.cold else report["median_ms"]
            rounds.append((peer, ours, peer / ours))
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--kvant", default="kvant", help="the command")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cold", action="store_true", help="time from opening to the first result")
    args = parser.parse_args()

    print("| model | threads | peer, ms | Kvant, ms | ratio |\n|---|--:|--:|--:|--:|")
    failed = False
    for threads in args.threads:
        ratios = []
        for model in args.models:
            name = model.parent.name if model.stem == "model" else model.stem
            try:
                peer, ours, ratio = compare(model, threads, args)
            except Exception as error:  # each peer has error types of its own
                print(f"{model}: {str(error)[:300]}", file=sys.stderr)
                failed = True
                continue
            ratios.append(ratio)
            print(f"| {name} | {threads} | {peer:.4g} | {ours:.4g} | {ratio:.2f} |", flush=True)
        if len(ratios) > 1:
            print(f"| geometric mean | {threads} | | | {statistics.geometric_mean(ratios):.2f} |")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
