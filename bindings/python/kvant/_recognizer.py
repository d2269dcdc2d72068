"""Classifiers and detectors."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Settings, c_name, settings_tuple, within
from ._frames import FITS, Frame, frame_choices
from ._model import Model, Source, as_model

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Finding(NamedTuple):
    label: str
    score: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom in the frame's pixels. A class's is the whole frame."""
    class_index: int


class Recognizer:
    """Says what frames show, by a classifier or a detector.

    What is left out is chosen from the model. `anchors` are widths and heights, or a file of them.
    `fit`, `mean`, `deviation` and `bgr` are as in `Port.from_frame`.
    """

    decoder: str
    """Such as "classes", "yolov8" or "ssd"; "raw" if the outputs fit none, and nothing is found."""

    def __init__(
        self,
        model: Model | Source,
        *,
        labels: str | os.PathLike[str] = "",
        decoder: str = "auto",
        anchors: str | os.PathLike[str] | Sequence[Any] = "",
        threshold: float = 0,
        overlap: float = 0,
        most: int = 0,
        fit: str | None = None,
        mean: ArrayLike | None = None,
        deviation: ArrayLike | None = None,
        bgr: bool = False,
        **settings: "Unpack[Settings]",
    ) -> None:
        if not isinstance(anchors, str | os.PathLike):
            anchors = ",".join(map(str, np.ravel(anchors)))
        names = (c_name(os.fspath(name)) for name in (decoder, labels, anchors))
        options = (*names, threshold, overlap, within("most", most, 0, 2**31 - 1))
        self._handle, self.decoder, usual_fit, padding = _native.make_recognizer(
            as_model(model)._handle, options, settings_tuple(settings)
        )
        self._choices = frame_choices(
            fit or FITS[usual_fit], 0, (0, 0, 0, 0), mean, deviation, padding, bgr
        )

    def __call__(self, frame: Frame | Any) -> list[Finding]:
        """The best first. An array stands for a frame of RGB rows."""
        if not isinstance(frame, Frame):
            frame = Frame(frame)
        rows = _native.recognize(self._handle, frame._planes, frame._layout, self._choices)
        return [Finding(*row) for row in rows]
