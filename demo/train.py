#!/usr/bin/env python3
"""Trains fashion.ini on Fashion-MNIST, and quantizes it into fashion.kvant.

Needs Debian's dataset-fashion-mnist, NumPy, safetensors, and a built kvant command.
"""

import argparse
import gzip
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, RATE, SLOPE = 8, 100, 0.004, np.float32(0.1)
# In PyTorch's layouts, which is what an INI model reads.
SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "hidden": (64, 1568), "scores": (10, 64)}

Arrays = dict[str, np.ndarray]


def read_set(name: str) -> tuple[np.ndarray, np.ndarray]:
    pixels = gzip.decompress((DATA / f"{name}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / f"{name}-labels-idx1-ubyte.gz").read_bytes())
    pictures = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 1, 28, 28)
    return pictures / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def patches(x: np.ndarray) -> np.ndarray:
    """For channels-last x, one row for each 3x3 window at stride 2."""
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].reshape(-1, x.shape[3] * 9)


def gradients(weights: Arrays, pictures: np.ndarray, labels: np.ndarray) -> Arrays:
    inputs: Arrays = {}
    slopes: Arrays = {}
    found: Arrays = {}

    def forward(name: str, x: np.ndarray) -> np.ndarray:
        y = x @ weights[f"{name}.weight"].reshape(-1, x.shape[1]).T + weights[f"{name}.bias"]
        inputs[name] = x
        slopes[name] = np.where(y < 0, np.float32(1) if name == "scores" else SLOPE, np.float32(1))
        return y * slopes[name]

    def backward(name: str, dy: np.ndarray) -> np.ndarray:
        dy = dy * slopes[name]
        found[f"{name}.weight"] = (dy.T @ inputs[name]).reshape(SHAPES[name])
        found[f"{name}.bias"] = dy.sum(0)
        return dy @ weights[f"{name}.weight"].reshape(dy.shape[1], -1)

    n = len(labels)
    x = forward("conv1", patches(pictures.reshape(n, 28, 28, 1)))
    x = forward("conv2", patches(x.reshape(n, 14, 14, 16)))
    x = forward("hidden", x.reshape(n, 49, 32).transpose(0, 2, 1).reshape(n, -1))
    x = forward("scores", x)

    d = np.exp(x - x.max(1, keepdims=True))
    d /= d.sum(1, keepdims=True)
    d[np.arange(n), labels] -= 1
    d = backward("hidden", backward("scores", d / n))
    d = backward("conv2", d.reshape(n, 32, 49).transpose(0, 2, 1).reshape(-1, 32))
    spread = np.zeros((n, 16, 16, 16), np.float32)
    for i, j in np.ndindex(3, 3):
        spread[:, i : i + 14 : 2, j : j + 14 : 2] += d.reshape(n, 7, 7, 16, 3, 3)[..., i, j]
    backward("conv1", spread[:, 1:15, 1:15].reshape(-1, 16))
    return found


def train(pictures: np.ndarray, labels: np.ndarray) -> Arrays:
    """Adam, with a rate that falls to zero."""
    rng = np.random.default_rng(0)
    weights: Arrays = {}
    for name, shape in SHAPES.items():
        spread = np.sqrt(2 / np.prod(shape[1:]))
        weights[f"{name}.weight"] = rng.normal(0, spread, shape).astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(shape[0], np.float32)
    means = {name: np.zeros_like(value) for name, value in weights.items()}
    squares = {name: np.zeros_like(value) for name, value in weights.items()}
    batches = np.reshape([rng.permutation(len(labels)) for _ in range(EPOCHS)], (-1, BATCH))
    for step, batch in enumerate(batches, 1):
        rate = RATE * (1 - step / len(batches)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients(weights, pictures[batch], labels[batch]).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.001 * (gradient**2 - squares[name])
            weights[name] -= rate * means[name] / (np.sqrt(squares[name]) + 1e-8)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvant", default=HERE.parent / "build/Applications/kvant")
    kvant = parser.parse_args().kvant
    pictures, labels = read_set("train")
    test_pictures, test_labels = read_set("t10k")
    model = HERE / "fashion.kvant"
    with tempfile.TemporaryDirectory() as scratch:
        save_file(train(pictures, labels), f"{scratch}/weights")
        np.save(f"{scratch}/calibration.npy", pictures[:512])
        np.save(f"{scratch}/test.npy", test_pictures)
        source = [f"{HERE}/fashion.ini", "--weights", f"{scratch}/weights"]
        calibration = ["--calibration", f"{scratch}/calibration.npy"]
        subprocess.run([kvant, "quantize", *source, *calibration, "--output", model], check=True)
        subprocess.run([kvant, "run", model, f"{scratch}/test.npy", "-o", scratch], check=True)
        guesses = np.load(f"{scratch}/output_0.npy").reshape(-1, 10).argmax(1)
    print(f"{np.sum(guesses == test_labels)} of {len(test_labels)} test pictures are right")


if __name__ == "__main__":
    main()
