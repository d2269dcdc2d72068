import re
import shutil
from pathlib import Path

import models
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/vision.md",
        "docs/migrating.md",
        "docs/language-models.md",
    ],
)
def test_the_python_blocks_run(python, tmp_path, page):
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    assert blocks
    shutil.copy(
        ROOT / "demo/fashion.kvant", tmp_path / "model.tflite"
    )  # content decides the format
    shutil.copy(ROOT / "demo/labels.txt", tmp_path)
    shutil.copy(ROOT / "test/generation/chat.gguf", tmp_path / "model.gguf")
    (tmp_path / "model.onnx").write_bytes(models.two_layers())
    python(code="\n".join(blocks))
