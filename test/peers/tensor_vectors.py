#!/usr/bin/env python3
"""Checks libkvant's tensor functions against what TensorFlow, PyTorch and NNTrainer gave, and its
files against the safetensors package. KVANT_BACKEND chooses the backend."""

import argparse
import ctypes as c
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from c_library import DTYPES, FakeRanges, Library, c_array, c_shape, unpack_nibbles
from numpy.typing import ArrayLike
from safetensors.numpy import load_file

Case = dict[str, Any]


def expect(actual: ArrayLike, expected: ArrayLike, what: str) -> None:
    actual = np.asarray(actual)
    assert np.array_equal(actual.ravel(), np.array(expected, actual.dtype).ravel()), what


def check_fake_quantization(kvant: Library, case: Case, _: Path) -> None:
    x, dy = (kvant.tensor(case[name], shape=case["shape"]) for name in ("x", "dy"))
    low, high = (c_array(c.c_float, case[name]) for name in ("min", "max"))
    form = int(case["narrow_range"])
    ranges = c.byref(FakeRanges(c.sizeof(FakeRanges), len(low), low, high, -1, case["bits"], form))
    expect(kvant.elements(kvant.make("fake_quantize", x, ranges, None)), case["y"], "y")
    gradients = {name: c.c_void_p() for name in ("dx", "dmin", "dmax")}
    kvant.call("fake_quantize_gradients", x, dy, ranges, None, *map(c.byref, gradients.values()))
    for name, gradient in gradients.items():
        expect(kvant.elements(gradient), case[name], name)


def check_quantization(kvant: Library, case: Case, _: Path) -> None:
    x, dtype = kvant.tensor(case["x"], shape=case["shape"]), DTYPES.index(case["dtype"])
    parameters = kvant.tensor(case["scale"]), kvant.tensor(case["zero_point"], "int64")
    numbers = c.c_float(case["scale"][0]), case["zero_point"][0]
    forms: dict[str, tuple[Any, ...]] = {
        "per_tensor": (x, *numbers),
        "per_tensor_by_tensors": (x, *parameters),
        "per_tensor_list": (c.byref(x), c.c_size_t(1), *parameters),
    }
    if "axis" in case:
        forms = {"per_channel": (x, *parameters, case["axis"])}
    for form, arguments in forms.items():
        codes = kvant.make(f"quantize_{form}", *arguments, dtype, None)
        expect(kvant.elements(codes), case["q"], form)
        expect(kvant.elements(kvant.make("dequantize", codes, None)), case["dequantized"], "reals")


def check_nntrainer_tensor(kvant: Library, case: Case, scratch: Path) -> None:
    dtype = DTYPES.index(case["dtype"].lower().replace("fp", "float").removeprefix("q"))
    tensor = kvant.make("nntrainer_tensor_load", bytes(case["file"]), dtype, c_shape(case["shape"]))
    expect(kvant.elements(tensor), case["codes"], "codes")
    found = kvant.raw.kvant_tensor_quantization(tensor)
    expect(np.float32(found.scales[: found.count]), case["scales"], "scales")
    expect(found.zero_points[: found.count], case["zero_points"] or [0] * found.count, "zeros")
    assert case["axis"] in (None, found.axis), "axis"
    kvant.call("nntrainer_tensor_save", bytes(scratch / "tensor.bin"), tensor)
    assert (scratch / "tensor.bin").read_bytes() == case["file"].read_bytes(), "bytes"


def check_safetensors(kvant: Library, case: Case, scratch: Path) -> None:
    random, shape, block = np.random.default_rng(1), (3, 7), case["block"]
    grid = {"tensor": (1, 1), "channel": (3, 1), "block": (3, 2)}[case["scheme"]]
    x = kvant.tensor(random.normal(size=shape), shape=shape)
    scales = kvant.tensor(random.uniform(0.01, 0.4, grid))
    zeros = kvant.tensor(random.integers(0, 7, grid), "int32")
    forms: dict[str, tuple[str, list[object]]] = {
        "tensor": ("per_tensor_by_tensors", []),
        "channel": ("per_channel", [0]),
        "block": ("per_block", [1, c.c_int64(block)]),
    }
    form, placing = forms[case["scheme"]]
    dtype = DTYPES.index(case["dtype"])
    tensor = kvant.make(f"quantize_{form}", x, scales, zeros, *placing, dtype, None)
    path = scratch / "tensors.kvant"
    names = c_array(c.c_char_p, [b"w"])
    kvant.call("tensors_save", bytes(path), names, c.byref(tensor), c.c_size_t(1))

    saved = load_file(path)
    codes = saved["w"]
    if case["dtype"] in ("int4", "uint4"):
        codes = unpack_nibbles(codes.ravel(), 21, case["dtype"] == "int4").reshape(shape)
    scale, zero = (
        np.repeat(saved[name].reshape(grid), block, 1)[:, :7]
        for name in ("w_scale", "w_zero_point")
    )
    reals = scale * (codes.astype(np.int64) - zero).astype(np.float32)
    expect(kvant.elements(kvant.make("dequantize", tensor, None)), reals, "reals")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libkvant.so")
    parser.add_argument("--corpus", type=Path, help="holds vectors/ and nntrainer_tensors/")
    args = parser.parse_args()

    suites: dict[Callable[[Library, Case, Path], None], list[Case]] = {
        check_safetensors: [
            {"dtype": dtype, "scheme": scheme, "block": block}
            for dtype in DTYPES[2:]
            for scheme, block in (("tensor", 7), ("channel", 7), ("block", 4))
        ]
    }
    if args.corpus:
        vectors = args.corpus / "vectors"
        suites[check_fake_quantization] = json.loads((vectors / "fake_quant.json").read_text())
        suites[check_quantization] = json.loads((vectors / "quantize.json").read_text())
        suites[check_nntrainer_tensor] = [
            json.loads(path.read_text()) | {"file": path.with_suffix(".bin")}
            for path in sorted((args.corpus / "nntrainer_tensors").glob("*.json"))
        ]

    kvant, passed, failed = Library(args.library), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for check, cases in suites.items():
            print(f"{check.__name__}: {len(cases)} cases")
            failed += not cases
            for index, case in enumerate(cases):
                try:
                    check(kvant, case, Path(scratch))
                    passed += 1
                except AssertionError as failure:
                    print(f"FAIL {check.__name__} {index}: {failure}")
                    failed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
