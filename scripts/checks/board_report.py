"""Checks and times a build on this machine, and prints a report in Markdown."""

import argparse
import json
import platform
import re
import subprocess
import sys
from pathlib import Path


def system_text(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n")
    except OSError:
        return ""


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell).replace("|", "\\|") for cell in cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def describe_machine(kvant: Path) -> None:
    processors = subprocess.check_output(["lscpu"], text=True, env={"PATH": "/usr/bin:/bin"})
    frequency = "/sys/devices/system/cpu/cpu0/cpufreq"
    facts = {
        "version": subprocess.check_output([kvant, "--version"], text=True).strip(),
        "board": system_text("/proc/device-tree/model"),
        "processor": ", ".join(re.findall(r"Model name: +(.+)", processors)),
        "top speed, MHz": ", ".join(re.findall(r"CPU max MHz: +(\d+)", processors)),
        "governor": system_text(f"{frequency}/scaling_governor"),
        "system": f"Linux {platform.release()}, {platform.machine()}",
        "page, bytes": subprocess.check_output(["getconf", "PAGESIZE"], text=True).strip(),
    }
    for name, fact in facts.items():
        if fact:
            print(f"- {name}: {fact}")


def check_kernels(suite: Path) -> dict[str, bool]:
    """Whether each instruction set passed. Each has a process to itself, in case it crashes."""
    listing = subprocess.check_output([suite, "--gtest_list_tests"], text=True)
    print_heading("instruction set", "kernels against the reference")
    outcomes = {}
    for isa in dict.fromkeys(re.findall(r"/(\w+)_in_pieces", listing)):
        command = [str(suite), "--gtest_brief=1", f"--gtest_filter=*/{isa}:*/{isa}_in_pieces"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        outcomes[isa] = done.returncode == 0
        if outcomes[isa]:
            groups = re.findall(r"PASSED +\] (\d+)", done.stdout)[0]
            print_row(isa, f"the same bytes in all {groups} tests")
        else:
            failed = ", ".join(dict.fromkeys(re.findall(r"FAILED +\] \S+\.(\w+)", done.stdout)))
            print_row(isa, f"**FAILED** with status {done.returncode} {failed}")
            print(done.stdout, done.stderr, file=sys.stderr)
    return outcomes


def time_layers(benchmark: Path, sets: list[str]) -> None:
    command = [
        str(benchmark),
        "--benchmark_format=json",
        f"--benchmark_filter=^({'|'.join(sets)})/",
    ]
    cells: dict[str, list[str]] = {}
    for result in json.loads(subprocess.check_output(command))["benchmarks"]:
        share = f" ({result['of_peak']:.0%} of peak)" if "of_peak" in result else ""
        cells.setdefault(result["name"].split("/")[1], []).append(
            f"{result['real_time']:.0f}{share}"
        )
    print_heading("one layer on one thread, microseconds", *sets)
    for layer, times in cells.items():
        print_row(layer, *times)


def time_model(kvant: Path, model: Path, isa: str, threads: list[str]) -> None:
    options = ["--backend", "cpu", "--isa", isa, *threads, "--profile", "--json"]
    result = json.loads(subprocess.check_output([str(kvant), "bench", str(model), *options]))
    work = sum(layer["multiply_accumulates"] for layer in result["profile"]["layers"])
    print_row(
        model.name,
        result["device"],
        *(f"{result[key]:.3f}" for key in ("median_ms", "p90_ms", "load_ms")),
        f"{work / result['median_ms'] / 1e6:.1f}",
        f"{result['profile']['peak_multiply_accumulates_per_second'] / 1e9:.1f}",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a native build folder")
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    kvant = args.build / "Applications/kvant"
    # A model that cannot be read should not cost the wait for the checks.
    for model in args.models:
        subprocess.run([kvant, "info", model], check=True, stdout=subprocess.DEVNULL)
    describe_machine(kvant)
    outcomes = check_kernels(args.build / "test/cpu_test")
    passed = [isa for isa, outcome in outcomes.items() if outcome]
    if passed:
        time_layers(args.build / "benchmarks/kernel_benchmark", passed)
    print_heading("model", "kernels", "median ms", "90% ms", "load ms", "GMAC/s", "peak GMAC/s")
    for model in args.models:
        for isa in passed:
            time_model(kvant, model, isa, ["--threads", "1"])
        for isa in passed[-1:]:
            time_model(kvant, model, isa, [])
    return 0 if passed and all(outcomes.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError:
        # The command has said why.
        sys.exit(1)
