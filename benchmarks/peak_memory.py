#!/usr/bin/env python3
"""Shows the peak memory of `kvant bench` for long sequences and large weights.

Needs the packages of requirements.txt.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)


def model_of(
    nodes: list[onnx.NodeProto], shape: list[int], constants: dict[str, ArrayLike], opset: int = 17
) -> onnx.ModelProto:
    """From the input x to the output y."""
    graph = helper.make_graph(
        nodes,
        "memory",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def attention() -> onnx.ModelProto:
    return model_of([helper.make_node("Attention", ["x"] * 3, ["y"])], [1, 8, 3000, 32], {}, 23)


def spelled_out_attention() -> onnx.ModelProto:
    nodes = [
        helper.make_node("Transpose", ["x"], ["keys"], perm=[0, 1, 3, 2]),
        helper.make_node("MatMul", ["x", "keys"], ["products"]),
        helper.make_node("Mul", ["products", "scale"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["shares"]),
        helper.make_node("MatMul", ["shares", "x"], ["y"]),
    ]
    return model_of(nodes, [1, 8, 3000, 32], {"scale": np.float32(32**-0.5)})


def gru() -> onnx.ModelProto:
    weights = RANDOM.normal(0, 0.1, (1, 3 * 64, 64)).astype(np.float32)
    node = helper.make_node("GRU", ["x", "w", "w"], ["y"], hidden_size=64)
    return model_of([node], [18000, 1, 64], {"w": weights})


def int8_weights() -> onnx.ModelProto:
    nodes = []
    constants: dict[str, ArrayLike] = {"scale": np.float32(0.01), "zero": np.uint8(128)}
    names = ["x", *(f"v{i}" for i in range(15)), "y"]
    for i in range(16):
        constants[f"w{i}"] = RANDOM.integers(-127, 128, (4096, 4096), np.int8)
        nodes += [
            helper.make_node("QuantizeLinear", [names[i], "scale", "zero"], [f"q{i}"]),
            helper.make_node("DequantizeLinear", [f"q{i}", "scale", "zero"], [f"d{i}"]),
            helper.make_node("DequantizeLinear", [f"w{i}", "scale"], [f"r{i}"]),
            helper.make_node("MatMul", [f"d{i}", f"r{i}"], [names[i + 1]]),
        ]
    return model_of(nodes, [8, 4096], constants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvant", default="kvant", help="the command")
    kvant = parser.parse_args().kvant

    print("| model | peak, MB |\n|---|--:|")
    for name, make in (
        ("attention, 8 heads of 32 over 3,000 tokens", attention),
        ("the same, spelled out", spelled_out_attention),
        ("a GRU of 64 units and 18,000 steps", gru),
        ("268 MB of int8 weights, in 16 matmuls", int8_weights),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx")
            onnx.save(make(), path)
            command = [kvant, "bench", str(path), "--threads", "1", "--runs", "1", "--json"]
            peak = json.loads(subprocess.check_output(command))["peak_resident_bytes"]
        print(f"| {name} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
