"""Runs clang-tidy on the named files, as a build folder compiles them. Run it from the root.

Most of clang-tidy's time goes to system headers, so a folder's sources are joined into a few units.
A source that passed is checked again once it, a header of ours, its flags or the checks change.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path.cwd()
TIDY = "clang-tidy-19"
UNIT_SIZE = 24
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<(kvant/[^>]+)>)', re.MULTILINE)
JOINED = re.compile(r"#include *<(.+)>")  # in one of Meson's unity files


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]


def meaningful_flags(command: str, build: Path) -> tuple[str, ...]:
    words = [word for word in shlex.split(command) if Path(word).name != "ccache"]
    triple = re.match(r"\w+-linux-\w+", Path(words[0]).name)
    flags = [f"--target={triple[0]}"] if triple else []
    for word in words[1:]:
        if word.startswith("-isystem"):
            flags.append("-isystem" + str((build / word[8:]).resolve()))
        elif word.startswith("-I") and not word.endswith(".p"):
            folder = (build / word[2:]).resolve()
            is_ours = folder.is_relative_to(ROOT) and not folder.is_relative_to(build)
            flags.append(("-I" if is_ours else "-isystem") + str(folder))
        elif word.startswith(("-D", "-U", "-std=", "-m")):
            flags.append(word)
    return tuple(flags)


def compiled_sources(build: Path) -> dict[Path, Source]:
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = (build / entry["file"]).resolve()
        joined = JOINED.findall(path.read_text()) if "-unity" in path.name else [path]
        for part in (Path(name).resolve() for name in joined):
            if part.suffix in (".c", ".cpp") and not part.is_relative_to(build):
                sources.setdefault(part, Source(part, meaningful_flags(entry["command"], build)))
    return sources


@cache
def direct_includes(path: Path) -> list[Path]:
    names = [quoted or installed for quoted, installed in INCLUDE.findall(path.read_text())]
    folders = (
        path.parent,
        ROOT,
        ROOT / "api/include",
        ROOT / "Applications/picture",
        ROOT / "bindings/tflite/include",
    )
    return [(f / name).resolve() for name in names for f in folders if (f / name).is_file()]


@cache
def files_behind(path: Path) -> frozenset[Path]:
    found, pending = {path}, [path]
    while pending:
        fresh = set(direct_includes(pending.pop())) - found
        found |= fresh
        pending += fresh
    return frozenset(found)


@cache
def tool_identity() -> bytes:
    version = subprocess.check_output([TIDY, "--version"]).splitlines()[0]
    return version + (ROOT / ".clang-tidy").read_bytes() + Path(__file__).read_bytes()


def fingerprint(source: Source) -> str:
    digest = hashlib.sha256(tool_identity())
    digest.update(" ".join(source.flags).replace(str(ROOT), "").encode())
    for path in sorted(files_behind(source.path)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def sources_covering(paths: list[Path], sources: dict[Path, Source]) -> list[Source]:
    chosen = [sources[path] for path in paths if path in sources]
    covered = {file for source in chosen for file in files_behind(source.path)}
    for path in paths:
        users = (source for source in sources.values() if path in files_behind(source.path))
        if path not in covered and (user := next(users, None)):
            chosen.append(user)
            covered |= files_behind(user.path)
    if left := [str(path.relative_to(ROOT)) for path in paths if path not in covered]:
        print("clang-tidy leaves out what this build does not compile:", *left)
    return chosen


def units_of(sources: list[Source]) -> list[list[Source]]:
    groups = defaultdict(list)
    for source in sorted(sources, key=lambda source: source.path):
        top = source.path.relative_to(ROOT).parts[0]
        groups[top, source.path.suffix, source.flags].append(source)
    units = [g[i : i + UNIT_SIZE] for g in groups.values() for i in range(0, len(g), UNIT_SIZE)]
    return sorted(units, key=len, reverse=True)


def check(unit: list[Source], passed: Path) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=unit[0].path.suffix) as joined:
        joined.writelines(f'#include "{source.path}"  // NOLINT\n' for source in unit)
        joined.flush()
        options = [
            "--quiet",
            "--config-file=.clang-tidy",
            f"--header-filter=^{re.escape(str(ROOT))}/",
        ]
        command = [TIDY, *options, joined.name, "--", "-w", *unit[0].flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        for source in unit:
            (passed / fingerprint(source)).touch()
        return True
    if len(unit) > 1 and "[clang-diagnostic-error" in done.stdout:
        # Two of them use one private name.
        halves = unit[: len(unit) // 2], unit[len(unit) // 2 :]
        return all([check(half, passed) for half in halves])
    print((done.stdout or done.stderr).replace(f"{ROOT}/", ""), flush=True)
    return False


def generate_headers(build: Path) -> None:
    subprocess.run(["ninja", "-C", build, "build.ninja"], check=True, stdout=subprocess.DEVNULL)
    targets = subprocess.check_output(["ninja", "-C", build, "-t", "targets", "all"], text=True)
    if headers := re.findall(r"^(\S+\.h): CUSTOM_COMMAND", targets, re.MULTILINE):
        subprocess.run(["ninja", "-C", build, *headers], check=True, stdout=subprocess.DEVNULL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a native or cross build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are noted")
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    generate_headers(args.build)
    paths = [file.resolve() for file in args.files]
    sources = sources_covering(paths, compiled_sources(args.build.resolve()))
    fresh = [source for source in sources if not (args.cache / fingerprint(source)).exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, args.cache), units_of(fresh)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
