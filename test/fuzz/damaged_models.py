#!/usr/bin/env python3
"""Runs the command on cut and bit-flipped copies of a corpus's models, under a cap of 1 GB on its
address space. Each must give an error or a result within 10 seconds of CPU time, never a signal."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

MOST_BYTES = 1_000_000_000
MOST_CPU_SECONDS = 10
MOST_IDLE_SECONDS = 120  # for a hang that takes no CPU time
BLOCK = 32
MODEL_SUFFIXES = (".tflite", ".onnx", ".gguf", ".ini", ".kvant")
WEIGHTS_SUFFIXES = (".bin", ".safetensors")


def structure_blocks(content: bytes) -> list[int]:
    """Where blocks start that hold little but small numbers and text, as weights seldom do."""
    blocks = np.frombuffer(content, np.uint8, len(content) // BLOCK * BLOCK).reshape(-1, BLOCK)
    plain = ((blocks < 123).sum(axis=1) >= BLOCK - 4) & blocks.any(axis=1)
    return [int(index) * BLOCK for index in np.flatnonzero(plain)]


def damaged(content: bytes, blocks: list[int], dice: random.Random) -> tuple[bytes, str]:
    if dice.random() < 0.1:
        size = dice.randrange(len(content))
        return content[:size], f"cut to {size} bytes"
    copy = bytearray(content)
    flips = []
    for _ in range(dice.choice((1, 1, 1, 2, 4))):
        aimed = blocks and dice.random() < 0.9
        at = dice.choice(blocks) + dice.randrange(BLOCK) if aimed else dice.randrange(len(copy))
        bit = dice.randrange(8)
        copy[at] ^= 1 << bit
        flips.append(f"bit {bit} of byte {at}")
    return bytes(copy), "flipped " + ", ".join(flips)


def run_capped(command: list[str]) -> tuple[int, float, str]:
    """The exit status, the CPU time and the error message."""
    caps = ["timeout", "--signal=KILL", str(MOST_IDLE_SECONDS)]
    caps += ["prlimit", f"--as={MOST_BYTES}", f"--cpu={MOST_CPU_SECONDS}", "--core=0"]
    before = os.times()
    result = subprocess.run(
        caps + command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    after = os.times()
    seconds = after.children_user - before.children_user
    seconds += after.children_system - before.children_system
    return result.returncode, seconds, result.stderr.decode(errors="replace")


def try_case(kvant: str, case: Path, rounds: int, seed: int, outcomes: Counter[str]) -> float:
    """Counts how each run ends, and returns the longest CPU time."""
    dice = random.Random(f"{seed} {case.name}")
    files = sorted(path for path in case.iterdir() if path.is_file())
    model = next(path for path in files if path.suffix in MODEL_SUFFIXES)
    targets = [model] * 3 + [path for path in files if path.suffix in WEIGHTS_SUFFIXES]
    blocks = {path: structure_blocks(path.read_bytes()) for path in set(targets)}
    count = len(list(case.glob("set0/input_*.npy")))
    inputs = [str(case / "set0" / f"input_{i}.npy") for i in range(count)]
    longest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for path in files:
            shutil.copyfile(path, Path(scratch, path.name))
        command = [kvant, "run", str(Path(scratch, model.name)), *inputs]
        if run_capped(command)[0] != 0:
            print(f"FAILED {case.name}: it does not run whole under the cap")
            outcomes["failed"] += 1
        for _ in range(rounds):
            target = dice.choice(targets)
            whole = target.read_bytes()
            content, damage = damaged(whole, blocks[target], dice)
            Path(scratch, target.name).write_bytes(content)
            status, seconds, message = run_capped(command)
            Path(scratch, target.name).write_bytes(whole)
            longest = max(longest, seconds)
            if status == 0 or (status == 1 and message.startswith("kvant: ")):
                outcomes["ran" if status == 0 else "refused"] += 1
                continue
            print(f"FAILED {case.name}/{target.name}, {damage}: status {status}, {seconds:.1f} s")
            outcomes["failed"] += 1
    return longest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kvant", help="the command")
    parser.add_argument("folders", type=Path, nargs="+", help="folders of corpus cases")
    parser.add_argument("--rounds", type=int, default=10, help="damaged copies of each case")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    cases = [file.parent for folder in args.folders for file in sorted(folder.glob("*/case.json"))]
    outcomes: Counter[str] = Counter()
    times = [try_case(args.kvant, case, args.rounds, args.seed, outcomes) for case in cases]
    longest, slowest = max(zip(times, cases, strict=True))
    print(
        f"{outcomes['refused']} copies of {len(cases)} models were refused and {outcomes['ran']}"
        f" ran; the slowest, of {slowest.name}, took {longest:.2f} s of CPU time"
    )
    print(f"{0 if outcomes['failed'] else 1} passed, {outcomes['failed']} failed")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
