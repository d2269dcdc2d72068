"""Runs a Python program with Kvant in place of onnxruntime, tflite_runtime and ai_edge_litert.

usage: python -m kvant app.py [ARGUMENT...]
       python -m kvant -m module [ARGUMENT...]
       python -m kvant -c code [ARGUMENT...]

The program's child processes get Kvant too.
"""

import os
import shutil
import sys
from pathlib import Path


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if arguments else sys.stderr, end="")
        sys.exit(0 if arguments else 2)
    if arguments[0].startswith("-") and arguments[0][:2] not in ("-", "-m", "-c"):
        sys.exit(f"kvant: Python's own options, such as {arguments[0]!r}, go before -m kvant")
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("kvant: under -E, -I or -S, call kvant.substitute() in the program instead")
    # An installed app is a script on PATH.
    if not arguments[0].startswith("-") and not os.path.exists(arguments[0]):
        arguments[0] = shutil.which(arguments[0]) or arguments[0]
    options = sys.orig_argv[1 : -len(arguments)]
    if options.pop() == "kvant" and (flags := options.pop().removesuffix("m")) != "-":
        options.append(flags)  # such as -um
    paths = [str(Path(__file__).parent / "_startup"), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # Python then starts the program in every way as it would without us.
    os.execv(sys.executable, [sys.executable, *options, *arguments])


if __name__ == "__main__":
    main()
