"""Python's arguments, in the forms that the extension takes."""

import operator
import os
from collections.abc import Sequence
from typing import Any, TypedDict

from ._errors import InvalidArgumentError

Path = str | os.PathLike[str]


class Settings(TypedDict, total=False):
    """How to run. What is left out comes from the environment, then kvant.ini, then the machine."""

    backend: str | None
    """"auto", "cpu", "cuda" or "reference"."""
    threads: int | None
    isa: str | None
    """The most that the CPU backend may use, such as "avx2"."""
    blas: bool | None
    """Whether a model with no quantized weights may use OpenBLAS."""
    seed: int
    """Of a model's random operators."""
    cores: str | None
    """Where runs take place, such as "2,4-7"."""


def settings_tuple(settings: Settings) -> tuple[str, str, int, bool | None, int, str]:
    for key in settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}")
    return (
        settings.get("backend") or "",
        settings.get("isa") or "",
        within("threads", settings.get("threads") or 0, 0, 2**31 - 1),
        settings.get("blas"),
        within("seed", settings.get("seed", 0), 0, 2**64 - 1),
        settings.get("cores") or "",
    )


def within(name: str, value: Any, lowest: int, highest: int) -> int:
    number = operator.index(value)
    if not lowest <= number <= highest:
        raise InvalidArgumentError(f"{name} is {number}; expected {lowest} to {highest}")
    return number


def choice(name: str, word: str, words: Sequence[str]) -> int:
    if word not in words:
        raise InvalidArgumentError(f"{name} is {word!r}; expected one of {', '.join(words)}")
    return words.index(word)


def c_text(text: Path | None) -> bytes:
    """A path or a name. C would cut it short at a zero."""
    encoded = os.fsencode("" if text is None else text)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{text!r} holds a zero byte")
    return encoded


def c_name(name: str) -> bytes:
    if not isinstance(name, str) or "\0" in name:
        raise InvalidArgumentError(f"a name is {name!r}; expected a string with no zero byte")
    return name.encode(errors="surrogateescape")
