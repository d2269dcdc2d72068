"""Camera frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import choice, within
from ._errors import InvalidArgumentError
from ._types import Array, contiguous

# In the order of the C API's numbers, with the bytes of a pixel in the first plane.
_PIXEL_BYTES = {
    "rgb": 3,
    "bgr": 3,
    "rgba": 4,
    "bgra": 4,
    "grey": 1,
    "yuyv": 2,
    "uyvy": 2,
    "nv12": 1,
    "i420": 1,
    "nv21": 1,
}
_COLOR_SPACES = ("bt601_limited", "bt601_full", "bt709_limited", "bt709_full")
FITS = ("stretch", "crop", "letterbox")


def frame_choices(
    fit: str,
    axes: int,
    region: tuple[int, int, int, int],
    mean: ArrayLike | None,
    deviation: ArrayLike | None,
    padding: float,
    bgr: bool,
) -> tuple[Any, ...]:
    is_plain = mean is None and deviation is None
    deviation = float(not is_plain) if deviation is None else deviation
    levels = (
        np.broadcast_to(level, 3).astype(float).tolist()
        for level in (0 if mean is None else mean, deviation)
    )
    return (choice("fit", fit, FITS), axes, region, *levels, padding, bgr)


def _bytes_of(plane: Any) -> Array:
    is_raw = isinstance(plane, bytes | bytearray | memoryview) or not hasattr(
        plane, "__array_interface__"
    )
    array = np.frombuffer(plane, np.uint8) if is_raw else np.asarray(plane)
    if array.dtype != np.uint8:
        raise InvalidArgumentError(f"the pixels are {array.dtype}; expected uint8")
    return contiguous(array, np.uint8)


class Frame:
    """A picture as a camera gives it, which a runner takes for an input.

    `pixels` is an array of rows, such as OpenCV's with the format "bgr"; or bytes, with a `width`
    and a `height`; or a list of planes. The formats are rgb, bgr, rgba, bgra, grey, yuyv, uyvy,
    nv12, nv21 and i420, named by the order of their bytes. `stride` is for bytes with padded rows.
    """

    def __init__(
        self,
        pixels: Any,
        format: str = "rgb",
        width: int | None = None,
        height: int | None = None,
        *,
        stride: int | Sequence[int] = 0,
        color_space: str = "bt601_limited",
    ) -> None:
        number = choice("the format", format, list(_PIXEL_BYTES))
        planes = [
            _bytes_of(plane) for plane in (pixels if isinstance(pixels, list | tuple) else [pixels])
        ]
        if not planes or (planes[0].ndim < 2 and (width is None or height is None)):
            raise InvalidArgumentError("pixels that are not rows need a width and a height")
        first, size = planes[0], _PIXEL_BYTES[format]
        if first.ndim > 2 and first.shape[2:] != (size,):
            raise InvalidArgumentError(
                f"the pixels have the shape {first.shape}; {format} has {size} byte(s) for each"
            )
        if width is None:
            width = first.shape[1] if first.ndim > 2 else first.shape[1] // size
        if height is None:
            has_chroma_rows = format in ("nv12", "i420", "nv21") and len(planes) == 1
            height = len(first) * 2 // 3 if has_chroma_rows else len(first)
        self.width = within("the width", width, 1, 2**31 - 1)
        self.height = within("the height", height, 1, 2**31 - 1)
        strides = [*np.ravel(stride), 0, 0, 0]
        self._planes = [
            (
                plane,
                within("a stride", given, 0, 2**31 - 1)
                or (plane[:1].size if plane.ndim > 1 else 0),
            )
            for plane, given in zip(planes, strides, strict=False)
        ]
        self._layout = (
            number,
            choice("color_space", color_space, _COLOR_SPACES),
            self.width,
            self.height,
        )


class FrameMapping(NamedTuple):
    """From the model's pixels to the frame's."""

    scale_x: float
    scale_y: float
    offset_x: float
    offset_y: float

    def x(self, model_x: Any) -> Any:
        return model_x * self.scale_x + self.offset_x

    def y(self, model_y: Any) -> Any:
        return model_y * self.scale_y + self.offset_y
