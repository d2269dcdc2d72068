#!/usr/bin/env python3
"""Judges the corpus's ONNX models: each Fashion-MNIST model gets within 15 images of ONNX Runtime's
count on the 10,000 test images, and each QDQ or QOperator model sums only in integers."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from quantized_accuracy import images, logits, read_idx


def sums_in_integers(kvant: str, case: Path) -> bool:
    command = [kvant, "info", str(case / "model.onnx"), "--json"]
    layers = json.loads(subprocess.check_output(command))["layers"]
    sums = [layer["sums"] for layer in layers if layer["sums"]]
    print(f"{case.name}: {sums.count('integer')} of {len(sums)} products in integers")
    return set(sums) == {"integer"}


def classifies_alike(kvant: str, case: Path, batches: list[Path], labels: np.ndarray) -> bool:
    note = json.loads((case / "case.json").read_text())["note"]
    expected = int(re.findall(r"(\d+) of the 10,000", note)[0])
    right = int(np.sum(logits(kvant, case / "model.onnx", batches).argmax(1) == labels))
    print(f"{case.name}: {right} right; ONNX Runtime {expected}")
    return abs(right - expected) <= 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kvant", help="the command")
    parser.add_argument("models", type=Path, help="the corpus's onnx_models")
    args = parser.parse_args()

    cases = sorted(args.models.iterdir())
    quantized = [case for case in cases if re.search("qdq|qoperator|int8|quant", case.name)]
    verdicts = [sums_in_integers(args.kvant, case) for case in quantized]
    labels = read_idx("t10k-labels-idx1-ubyte.gz", 8)
    with tempfile.TemporaryDirectory() as scratch:
        batches = [Path(scratch, f"batch{i}.npy") for i in range(100)]
        for path, batch in zip(batches, np.split(images("t10k", 10_000), 100), strict=True):
            np.save(path, batch)
        for case in sorted(args.models.glob("fashion_*")):
            verdicts.append(classifies_alike(args.kvant, case, batches, labels))
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
