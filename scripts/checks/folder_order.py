"""Checks that each of the named files includes only from the folders that it may use."""

import re
import sys
from pathlib import Path

# Each may use itself and those before it.
ORDER = [
    "base",
    "tensor",
    "image",
    "layers",
    "graph",
    "backends",
    "serialization",
    "runtime",
    "vision",
    "generation",
    "quantization",
    "api",
    "bindings",
    "Applications",
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def usable_folders(path: Path) -> list[str]:
    top = path.parts[0]
    if path.is_relative_to("api/include"):
        return ["api/include"]
    if top == "bindings":
        return ["api/include", "/".join(path.parts[:2])]
    if top == "Applications" and not path.is_relative_to("Applications/command"):
        return ["api/include", "../picture"]  # the example apps see only what is installed
    usable = ORDER[: ORDER.index(top) + 1]
    if top == "serialization":
        usable.remove("backends")
    if top == "Applications":
        usable.remove("bindings")
    return usable


def faults_in(path: Path) -> list[str]:
    faults = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        found = INCLUDE.match(line)
        if not found:
            continue
        header = Path("api/include" if found[1].startswith("kvant/") else "", found[1])
        is_ours = header.parts[0] in [*ORDER, "test", "benchmarks", ".."]
        if is_ours and not any(header.is_relative_to(folder) for folder in usable_folders(path)):
            faults.append(f"{path}:{number}: {path.parent}/ may not use {found[1]}")
    return faults


def main() -> int:
    paths = [Path(name) for name in sys.argv[1:]]
    faults = [fault for path in paths if path.parts[0] in ORDER for fault in faults_in(path)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
