"""`python -m kvant` puts this folder on PYTHONPATH, so that child processes get Kvant too."""

import importlib.machinery
import importlib.util
import os
import sys


def _run(spec: importlib.machinery.ModuleSpec | None) -> dict:
    if spec is None or spec.loader is None:
        return {}
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != folder]
    _run(importlib.machinery.PathFinder.find_spec("sitecustomize"))  # the one that this hides
    # The app may start another Python, which has no Kvant.
    package = importlib.util.find_spec("kvant")
    if package is not None and package.origin is not None:
        path = os.path.join(os.path.dirname(package.origin), "_substitute.py")
        _run(importlib.util.spec_from_file_location("kvant._substitute", path))["substitute"]()


_start()
