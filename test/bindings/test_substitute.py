import models
import pytest

APP = """
    import importlib.metadata, importlib.util, multiprocessing, sys

    def runtime():
        import onnxruntime
        return onnxruntime.InferenceSession.__module__

    if __name__ == "__main__":
        import numpy as np
        import tflite_runtime.interpreter as tflite
        from ai_edge_litert.interpreter import Interpreter
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        import onnxruntime as ort

        assert tflite.Interpreter is Interpreter and Interpreter.__module__ == "kvant.tflite"
        assert InvalidArgument is ort.capi._pybind_state.InvalidArgument
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.training")
        version = sys.modules["tflite_runtime"].__version__
        assert importlib.metadata.version("tflite-runtime") == version
        session = ort.InferenceSession("counter.onnx")
        print(session.run(None, {"rounds": np.array(4)})[0], sys.argv[1:])
        assert "onnxruntime_pybind" not in open("/proc/self/maps").read()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(runtime).startswith("kvant.")
"""


@pytest.mark.parametrize(
    "start", ["-m kvant app.py", "-m kvant -m app", "-um kvant app.py", "-u -mkvant app.py"]
)
def test_a_whole_program_runs_on_kvant(python, tmp_path, start):
    (tmp_path / "counter.onnx").write_bytes(models.counter())
    assert python(*start.split(), "-m", "--help", code=APP) == "4 ['-m', '--help']\n"


def test_the_program_keeps_its_status_and_its_own_start_up(python, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import builtins; builtins.greeting = 'hello'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    code = "import sys; print(greeting, 'numpy' in sys.modules, file=sys.stderr); sys.exit(7)"
    assert python("-m", "kvant", "-c", code, status=7) == "hello False\n"
    assert "usage" in python("-m", "kvant", status=2)
    assert "absent.py" in python("-m", "kvant", "absent.py", status=2)


def test_nothing_is_shadowed_until_substitute_is_called(python):
    python(
        code="""
        import kvant, kvant.onnxruntime, kvant.tflite, onnxruntime as original
        assert original.InferenceSession is not kvant.onnxruntime.InferenceSession
        kvant.substitute()
        import onnxruntime
        kvant.substitute()
        import onnxruntime as again
        assert again is onnxruntime
        assert onnxruntime.InferenceSession is kvant.onnxruntime.InferenceSession
    """
    )
