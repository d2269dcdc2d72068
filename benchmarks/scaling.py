#!/usr/bin/env python3
"""Shows what ten times the pixels, batch or layers costs, on a quantized ONNX network made here.

Needs the packages of requirements.txt. Memory is the peak above that of the smallest network.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

CHANNELS = 32


def save_network(path: Path, batch: int, rows: int, blocks: int) -> None:
    """Residual blocks of a 3x3 and a 1x1 convolution, in the QDQ form, 64 pixels wide."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def constant(values: ArrayLike) -> str:
        constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(constants)}"))
        return str(constants[-1].name)

    def layer(kind: str, *inputs: str, **attributes: list[int]) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def rounded(x: str) -> str:
        parameters = constant(np.float32(0.05)), constant(np.uint8(128))
        return layer("DequantizeLinear", layer("QuantizeLinear", x, *parameters), *parameters)

    def convolve(x: str, size: int) -> str:
        codes = random.integers(-127, 128, (CHANNELS, CHANNELS, size, size), np.int8)
        weights = layer("DequantizeLinear", constant(codes), constant(np.float32(1e-3)))
        return rounded(layer("Conv", x, weights, pads=[size // 2] * 4))

    x = rounded("x")
    for _ in range(blocks):
        x = rounded(layer("Add", x, convolve(convolve(x, 3), 1)))
    shape = [batch, CHANNELS, rows, 64]
    first, last = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in ("x", x)
    )
    graph = helper.make_graph(nodes, "scaling", [first], [last], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def measure(kvant: str, batch: int, rows: int, blocks: int) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.onnx")
        save_network(model, batch, rows, blocks)
        command = [kvant, "bench", str(model), "--threads", "1", "--runs", "9", "--json"]
        reports = [json.loads(subprocess.check_output(command)) for _ in range(7)]
    keys = ("load_ms", "median_ms", "peak_resident_bytes")
    return [statistics.median(report[key] for report in reports) for key in keys]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvant", default="kvant", help="the command")
    kvant = parser.parse_args().kvant

    idle = measure(kvant, 1, 1, 1)[2]
    load, run, memory = measure(kvant, 1, 64, 50)
    print("| ten times the | load | run | both | memory |\n|---|--:|--:|--:|--:|")
    for name, sizes in (
        ("pixels", (1, 640, 50)),
        ("batch", (10, 64, 50)),
        ("layers", (1, 64, 500)),
    ):
        more = measure(kvant, *sizes)
        both = (more[0] + more[1]) / (load + run)
        ratios = more[0] / load, more[1] / run, both, (more[2] - idle) / (memory - idle)
        print(f"| {name} | " + " | ".join(f"{ratio:.1f}" for ratio in ratios) + " |")


if __name__ == "__main__":
    main()
