"""Checks that a library exports exactly its header's functions, and that no promise has changed.

abi.txt lists every function, type, field and constant that has been promised. --update adds new
ones to it and to the Debian symbols file; it never removes one. Run it from the root.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

# Each library's header, and its list of promises.
INTERFACES = {
    "libkvant": (Path("api/include/kvant/kvant.h"), Path("api/abi.txt")),
    "libkvant-generation": (Path("api/include/kvant/generation.h"), Path("api/generation/abi.txt")),
}


def without_parameter_names(declaration: str) -> str:
    return re.sub(r"(?<=[\w*]) \w+(?=[,)])", "", declaration)


def declared(header: Path) -> list[str]:
    source = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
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
    library = args.library.name.split(".")[0]
    header, promises = INTERFACES[library]
    symbols = Path(f"debian/{library}0.symbols")
    present = declared(header)
    functions = {name for line in present for name in re.findall(r"(kvant_\w+)\(", line)}
    listing = subprocess.check_output(["nm", "-D", "--defined-only", args.library], text=True)
    exported = {line.split()[-1] for line in listing.splitlines()}
    promised = promises.read_text().splitlines()
    symbol_lines = symbols.read_text().splitlines()
    packaged = {line.split("@")[0].strip() for line in symbol_lines[2:]}

    faults = [f"removed or changed: {line}" for line in promised if line not in present]
    faults += [f"exported, but not in {header}: {name}" for name in sorted(exported - functions)]
    faults += [f"in {header}, but not exported: {name}" for name in sorted(functions - exported)]
    added = [line for line in present if line not in promised]
    unpackaged = [f" {name}@Base {args.update}" for name in sorted(functions - packaged)]
    if args.update:
        promises.write_text("\n".join(promised + added) + "\n")
        symbols.write_text(
            "\n".join(symbol_lines[:2] + sorted(symbol_lines[2:] + unpackaged)) + "\n"
        )
    else:
        faults += [f"new; record it with --update: {line}" for line in added + unpackaged]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
