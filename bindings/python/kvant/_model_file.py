"""A model's file, kept within reach."""

import os
import weakref

from ._arguments import Path
from ._errors import FileError


class ModelFile:
    """Gives a model's bytes again without holding them, even if its file is removed or replaced."""

    def __init__(self, source: Path | bytes) -> None:
        self._content = source if isinstance(source, bytes) else None
        if self._content is None:
            self._number = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._number)
            self._facts = self._size_and_time()

    def _size_and_time(self) -> tuple[int, int]:
        facts = os.fstat(self._number)
        return facts.st_size, facts.st_mtime_ns

    def read(self) -> bytes:
        if self._content is not None:
            return self._content
        content = os.pread(self._number, self._facts[0], 0)
        if self._size_and_time() != self._facts:
            raise FileError("this reads the model's file again, and that has changed")
        return content
