#!/usr/bin/env python3
"""Runs the quantized Xenova/all-MiniLM-L6-v2 from huggingface.co at 7 and at 128 tokens. Kvant's
embeddings must be as close to the float model's as ONNX Runtime's are: cosine, within 0.005.
Needs onnxruntime and huggingface_hub from PyPI."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCE = "a small computer on the roof counts birds and sends the numbers home every night ."


def tokenized(count: int) -> dict[str, np.ndarray]:
    tokenizer = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_text())
    words = ["[CLS]", *(SENTENCE.split() * count)[: count - 2], "[SEP]"]
    ids = np.array([[tokenizer["model"]["vocab"][word] for word in words]], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def embedding(states: np.ndarray) -> np.ndarray:
    mean = states[0].astype(np.float64).mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def by_kvant(kvant: str, model: str, inputs: dict[str, np.ndarray]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [f"{scratch}/{name}.npy" for name in inputs]
        for path, values in zip(paths, inputs.values(), strict=True):
            np.save(path, values)
        subprocess.check_output([kvant, "run", model, *paths, "--output", scratch])
        return embedding(np.load(f"{scratch}/output_0.npy"))


def by_peer(model: str, inputs: dict[str, np.ndarray]) -> np.ndarray:
    return embedding(onnxruntime.InferenceSession(model).run(None, inputs)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kvant", help="the command")
    args = parser.parse_args()

    floats = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    quantized = hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")
    verdicts = []
    for count in (7, 128):
        inputs = tokenized(count)
        exact = by_peer(floats, inputs)
        ours = float(exact @ by_kvant(args.kvant, quantized, inputs))
        theirs = float(exact @ by_peer(quantized, inputs))
        print(f"{count} tokens: Kvant {ours:.4f}, ONNX Runtime {theirs:.4f}")
        verdicts.append(ours >= theirs - 0.005)
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
