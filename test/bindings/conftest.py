"""Tests of the Python package and of the C library beside it. `scripts/test-python` runs them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter, where the tests' models can be imported."""

    def run(*arguments, code=None, status=0):
        if code is not None:
            (tmp_path / "app.py").write_text(textwrap.dedent(code))
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)])
        done = subprocess.run(
            [sys.executable, *(arguments or ["app.py"])],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done.stdout if status == 0 else done.stderr

    return run
