"""Compiles and runs the C and C++ blocks of Markdown pages against an installed Kvant.

A block without `main` is the body of one. Each runs in a folder where the demo's network and labels
have the names that the pages use. The compiler flags come from pkg-config.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "demo"
BLOCK = re.compile(r"^```(c|cpp)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}
HEADERS = {
    "c": ["kvant/generation.h", "stdio.h", "stdlib.h"],
    "cpp": ["kvant/generation.hpp", "algorithm", "cassert", "cstdio", "iostream", "thread"],
}


def program_of(language: str, pages: list[Path]) -> tuple[str, int]:
    """One program that runs all of a language's blocks, since the headers take most of the time."""
    parts = [f"#include <{header}>" for header in HEADERS[language]]
    count = 0
    for page in pages:
        content = page.read_text()
        for block in BLOCK.finditer(content):
            if block[1] != language:
                continue
            line = content.count("\n", 0, block.start()) + 2
            code = re.sub(r"(?m)^#include .*", "", block[2])
            code = f'#line {line} "{page}"\n{code}'
            if "int main(" in code:
                code = code.replace("int main(", f"int block_{count}(").rstrip().removesuffix("}")
            else:
                code = f"int block_{count}(void) {{\n{code}"
            parts.append(code + "return 0;\n}")
            count += 1
    calls = " || ".join(f"block_{number}()" for number in range(count))
    return "\n".join([*parts, f"int main(void) {{ return {calls}; }}\n"]), count


def main() -> None:
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "kvant-generation"], text=True
    ).split()
    total = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in ("model.tflite", "model.onnx", "model.kvant"):  # content decides the format
            shutil.copy(DEMO / "fashion.kvant", Path(folder, name))
        shutil.copy(DEMO / "labels.txt", folder)
        shutil.copy(DEMO.parent / "test/generation/chat.gguf", Path(folder, "model.gguf"))
        for language, compiler in COMPILERS.items():
            program, count = program_of(language, [Path(name) for name in sys.argv[1:]])
            Path(folder, f"blocks.{language}").write_text(program)
            options = ["-Wall", "-Wextra", "-Werror", "-Wno-unused", "-pthread", "-o", "blocks"]
            subprocess.run(
                [*compiler, *options, f"blocks.{language}", *flags], cwd=folder, check=True
            )
            subprocess.run(["./blocks"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            total += count
    print(f"{total} passed, 0 failed")


if __name__ == "__main__":
    main()
