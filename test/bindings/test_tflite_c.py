import os
import subprocess
from pathlib import Path

import kvant.tflite
import models

HERE = Path(__file__).parent


def test_a_c_program_switches_by_linking(tmp_path):
    """KVANT_TEST_TFLITE_C may name the original library, on which the program passes too."""
    library = Path(os.environ.get("KVANT_TEST_TFLITE_C") or kvant.tflite.library_path())
    headers = HERE.parents[1] / "bindings/tflite/include"
    program = tmp_path / "program"
    flags = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{headers}",
        f"-Wl,-rpath,{library.parent}",
    ]
    subprocess.run(["cc", *flags, HERE / "tflite_program.c", library, "-o", program], check=True)
    (tmp_path / "dense.tflite").write_bytes(models.dense())
    (tmp_path / "totals.tflite").write_bytes(models.totals())
    done = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
