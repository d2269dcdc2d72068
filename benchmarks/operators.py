#!/usr/bin/env python3
"""Writes one ONNX model for each common operator, at a realistic size, for beside-peers to time."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

MAP, ROWS, SEQUENCE = (1, 64, 56, 56), (256, 768), (200, 1, 128)
RANDOM = np.random.default_rng(0)
FUNCTIONS = """Abs Acos Asin Atan Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish
LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tanh
Softmax LogSoftmax Hardmax LpNormalization"""
REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum
ReduceSumSquare"""
Array = np.ndarray[Any, Any]


def weights(*shape: int) -> Array:
    return RANDOM.normal(0, 0.1, shape).astype(np.float32)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


# The operands, where a tuple is an input's shape and an array a constant; and the attributes.
Case = tuple[list[Any], dict[str, Any]]
CASES: dict[str, Case] = {
    **{name: ([ROWS], {}) for name in FUNCTIONS.split()},
    **{
        name: ([ROWS, ROWS], {})
        for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mean", "Less", "Equal")
    },
    **{name: ([ROWS, ints(1)], {}) for name in REDUCTIONS.split()},
    "ArgMax": ([ROWS], {"axis": 1}),
    "AveragePool": ([MAP], {"kernel_shape": [3, 3], "strides": [2, 2]}),
    "BatchNormalization": ([MAP, *[abs(weights(64))] * 4], {}),
    "Cast": ([ROWS], {"to": TensorProto.INT32}),
    "Concat": ([MAP, MAP], {"axis": 1}),
    "Conv": ([MAP, weights(64, 64, 3, 3)], {}),
    "Conv_depthwise": ([MAP, weights(64, 1, 7, 7)], {"group": 64}),
    "ConvTranspose": ([MAP, weights(64, 32, 4, 4)], {"strides": [2, 2]}),
    "CumSum": ([ROWS, np.int64(1)], {}),
    "DepthToSpace": ([MAP], {"blocksize": 2}),
    "Einsum": ([(8, 128, 64), (8, 128, 64)], {"equation": "hqd,hkd->hqk"}),
    "Expand": ([(256, 1), ints(*ROWS)], {}),
    "Gather": ([ROWS, RANDOM.integers(0, 256, 512)], {}),
    "GatherElements": ([ROWS, RANDOM.integers(0, 768, ROWS)], {"axis": 1}),
    "GlobalAveragePool": ([MAP], {}),
    "GlobalMaxPool": ([MAP], {}),
    "GridSample": ([MAP, (1, 56, 56, 2)], {}),
    "GRU": ([SEQUENCE, weights(1, 384, 128), weights(1, 384, 128)], {"hidden_size": 128}),
    "InstanceNormalization": ([MAP, weights(64), weights(64)], {}),
    "LayerNormalization": ([ROWS, weights(768), weights(768)], {}),
    "LRN": ([MAP], {"size": 5}),
    "LSTM": ([SEQUENCE, weights(1, 512, 128), weights(1, 512, 128)], {"hidden_size": 128}),
    "MatMul": ([ROWS, weights(768, 768)], {}),
    "MaxPool": ([MAP], {"kernel_shape": [3, 3], "strides": [2, 2]}),
    "Pad": ([MAP, ints(0, 0, 2, 2, 0, 0, 2, 2)], {"mode": "reflect"}),
    "Pow": ([ROWS, np.float32(3)], {}),
    "PRelu": ([MAP, weights(64, 1, 1)], {}),
    "ReduceMean_apart": ([(8, 64, 32, 32), ints(0, 2, 3)], {}),
    "Resize": ([MAP, None, np.array([1, 1, 2, 2], np.float32)], {}),
    "Resize_cubic": ([MAP, None, np.array([1, 1, 2, 2], np.float32)], {"mode": "cubic"}),
    "Resize_linear": ([MAP, None, np.array([1, 1, 2, 2], np.float32)], {"mode": "linear"}),
    "ScatterND": ([ROWS, RANDOM.permutation(256)[:128, None], (128, 768)], {}),
    "Slice": ([MAP, ints(0), ints(56), ints(3), ints(2)], {}),
    "Softmax_channels": ([MAP], {"axis": 1}),
    "Tile": ([ROWS, ints(2, 2)], {}),
    "Transpose": ([(8, 256, 96)], {"perm": [0, 2, 1]}),
    "Trilu": ([(512, 512)], {}),
    "Where": ([RANDOM.random(ROWS) < 0.5, ROWS, ROWS], {}),
}


def write_model(path: Path, operator: str, case: Case) -> None:
    operands, attributes = case
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    inputs, constants = [], []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, tuple):
            inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, operand))
        elif operand is not None:
            constants.append(numpy_helper.from_array(np.asarray(operand), name))
    node = helper.make_node(operator, names, ["y"], **attributes)
    graph = helper.make_graph(
        [node], operator, inputs, [helper.make_empty_tensor_value_info("y")], constants
    )
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, case in CASES.items():
        write_model(folder / f"{name}.onnx", name.split("_")[0], case)


if __name__ == "__main__":
    main()
