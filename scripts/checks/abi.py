"""Checks that the library exports exactly kvant.h's functions, and that no promise has changed.

api/abi.txt lists every function, type, field and constant that has been promised. --update adds new
ones to it and to the Debian symbols file; it never removes one. Run it from the root.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

HEADER = Path("api/include/kvant/kvant.h")
PROMISES = Path("api/abi.txt")
SYMBOLS = Path("debian/libkvant0.symbols")


def without_parameter_names(declaration: str) -> str:
    return re.sub(r"(?<=[\w*]) \w+(?=[,)])", "", declaration)


def declared() -> list[str]:
    source = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    found = [f"{n} = {v}" for n, v in re.findall(r"#define (KVANT_\w+) (\(?-?\d+\)?)", source)]
    source = " ".join(re.sub(r"(?m)^#.*", "", source).split()).replace("( ", "(")
    found += re.findall(r"KVANT_\w+ = -?\w+", source)
    found += re.findall(r"typedef [\w ]+(?=;)", source)
    for name, body in re.findall(r"struct (\w+) \{ (.*?); \}", source):
        fields = [without_parameter_names(field) for field in body.split("; ")]
        found += [f"{name} field {place}: {field}" for place, field in enumerate(fields)]
        if fields[0] != "size_t struct_size":
            found.append(f"{name} has {len(fields)} fields")
    return found + [without_parameter_names(f) for f in re.findall(r"KVANT_API (.*?);", source)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--update", metavar="VERSION", help="record additions as of this version")
    args = parser.parse_args()
    present = declared()
    functions = {name for line in present for name in re.findall(r"(kvant_\w+)\(", line)}
    listing = subprocess.check_output(["nm", "-D", "--defined-only", args.library], text=True)
    exported = {line.split()[-1] for line in listing.splitlines()}
    promised = PROMISES.read_text().splitlines()
    symbol_lines = SYMBOLS.read_text().splitlines()
    packaged = {line.split("@")[0].strip() for line in symbol_lines[2:]}

    faults = [f"removed or changed: {line}" for line in promised if line not in present]
    faults += [f"exported, but not in kvant.h: {name}" for name in sorted(exported - functions)]
    faults += [f"in kvant.h, but not exported: {name}" for name in sorted(functions - exported)]
    added = [line for line in present if line not in promised]
    unpackaged = [f" {name}@Base {args.update}" for name in sorted(functions - packaged)]
    if args.update:
        PROMISES.write_text("\n".join(promised + added) + "\n")
        SYMBOLS.write_text(
            "\n".join(symbol_lines[:2] + sorted(symbol_lines[2:] + unpackaged)) + "\n"
        )
    else:
        faults += [f"new; record it with --update: {line}" for line in added + unpackaged]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
