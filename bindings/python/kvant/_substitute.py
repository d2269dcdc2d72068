"""Makes imports of other runtimes give Kvant's stand-ins.

`python -m kvant` runs this file alone while Python starts, so it imports nothing of the package.
"""

import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The releases whose interfaces the stand-ins have.
VERSIONS = {"onnxruntime": "1.32.0", "tflite_runtime": "2.14.0", "ai_edge_litert": "2.4.1"}


def _our_name(name: str) -> str:
    top, _, rest = name.partition(".")
    if top == "onnxruntime":
        return f"kvant.{name}"
    return "kvant.tflite" if rest in ("", "interpreter") else f"kvant.tflite.{rest}"


class _StandInImporter:
    gives_kvant = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top not in VERSIONS:
            return None
        if name != top:
            try:
                importlib.import_module(_our_name(name))
            except ModuleNotFoundError:
                return None
        return ModuleSpec(name, self, origin=__file__, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        ours = importlib.import_module(_our_name(name))
        vars(module).update({key: value for key, value in vars(ours).items() if key[:2] != "__"})
        vars(module).update(
            __doc__=ours.__doc__,
            __file__=ours.__file__,
            __version__=VERSIONS[name.partition(".")[0]],
        )
        if name in ("tflite_runtime", "ai_edge_litert"):
            importlib.import_module(f"{name}.interpreter")


class _StandInDistributions:
    """Apps ask `importlib.metadata` whether a runtime is installed."""

    gives_kvant = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        from importlib.metadata import Distribution

        name = (getattr(context, "name", None) or "").lower().replace("-", "_")

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                return (
                    f"Name: {name}\nVersion: {VERSIONS[name]}\n" if filename == "METADATA" else None
                )

            def locate_file(self, path: Any) -> Any:
                return path

        if name in VERSIONS:
            yield StandIn()


def substitute() -> None:
    """Makes later imports of onnxruntime, tflite_runtime and ai_edge_litert give Kvant's.

    It does not matter whether the originals are installed. Code that has imported one keeps it.
    """
    if any(getattr(finder, "gives_kvant", False) for finder in sys.meta_path):
        return
    for name in [name for name in sys.modules if name.partition(".")[0] in VERSIONS]:
        del sys.modules[name]
    sys.meta_path.insert(0, _StandInImporter())
    sys.meta_path.append(_StandInDistributions())
