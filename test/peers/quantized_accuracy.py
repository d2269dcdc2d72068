#!/usr/bin/env python3
"""Quantizes Fashion-MNIST models with 512 training images, and judges them on the 10,000 test
images: within 20 images of the float model, and with no more noise than ONNX Runtime's int8 file.
Further options go to `kvant quantize`."""

import argparse
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DATASET = Path("/usr/share/datasets/fashion-mnist")


def read_idx(name: str, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((DATASET / name).read_bytes()), np.uint8)[header_bytes:]


def images(part: str, count: int) -> np.ndarray:
    pixels = read_idx(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)[:count]
    return pixels.astype(np.float32) / 255


def logits(kvant: str, model: Path, batches: list[Path]) -> np.ndarray:
    results = []
    for batch in batches:
        command = [kvant, "run", str(model), str(batch), "--output", str(batch.parent)]
        subprocess.run([*command, "--no-blas"], check=True, stdout=subprocess.DEVNULL)
        results.append(np.load(batch.parent / "output_0.npy"))
    return np.concatenate(results).astype(np.float64)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kvant", help="the command")
    parser.add_argument("models", type=Path, help="holds fashion_{cnn,vit}_{float,qdq_s8}")
    args, options = parser.parse_known_args()

    labels = read_idx("t10k-labels-idx1-ubyte.gz", 8)
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        samples, ours = Path(scratch, "samples.npy"), Path(scratch, "model.kvant")
        np.save(samples, images("train", 512))
        batches = [Path(scratch, f"batch{i}.npy") for i in range(10)]
        for path, batch in zip(batches, np.split(images("t10k", 10_000), 10), strict=True):
            np.save(path, batch)
        for name in ("fashion_cnn", "fashion_vit"):
            source, peer = (args.models / f"{name}_{k}" / "model.onnx" for k in ("float", "qdq_s8"))
            command = [args.kvant, "quantize", source, "--calibration", samples, "--output", ours]
            subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
            results = [logits(args.kvant, model, batches) for model in (source, ours, peer)]
            right = [int(np.sum(result.argmax(1) == labels)) for result in results]
            signal = np.sum(results[0] ** 2)
            snr = [10 * np.log10(signal / np.sum((r - results[0]) ** 2)) for r in results[1:]]
            print(
                f"{name}: float {right[0]} right; Kvant {right[1]}, {snr[0]:.1f} dB, "
                f"{ours.stat().st_size} bytes; ONNX Runtime's file {right[2]}, {snr[1]:.1f} dB"
            )
            verdicts.append(abs(right[1] - right[0]) <= 20 and snr[0] >= snr[1])
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
