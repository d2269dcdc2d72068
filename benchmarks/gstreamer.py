#!/usr/bin/env python3
"""Times a 1080p NV12 frame through kvantinfer, and the model alone on the same input.

The two alternate in short rounds on one thread, whose own time counts, so that other work on the
machine disturbs both alike. It needs python3-gi, and the plugin on GST_PLUGIN_PATH.
"""

import argparse
import ctypes
import itertools
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p

import gi  # type: ignore[import-not-found,import-untyped,unused-ignore]

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: E402

WIDTH, HEIGHT = 1920, 1080
CAPS = f"video/x-raw,format=NV12,width={WIDTH},height={HEIGHT},colorimetry=bt709,framerate=0/1"
KVANT_NV12, KVANT_BT709_LIMITED, KVANT_HOST_MEMORY = 7, 2, 0
RUNS_IN_A_ROUND = 5
Call = Callable[[int], None]  # runs so many times


class Settings(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_char_p),
        ("isa", c_char_p),
        ("threads", c_int32),
        ("blas", c_int32),
        ("seed", c_uint64),
        ("cores", c_char_p),
    )


class Plane(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("bytes", c_size_t), ("stride", c_size_t))


class Frame(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *((name, c_int32) for name in ("format", "color_space", "width", "height")),
        ("planes", Plane * 3),
    )


def frame_from(picture: str) -> bytes:
    pipeline = Gst.parse_launch(
        f'filesrc location="{picture}" ! decodebin ! videoconvert ! videoscale add-borders=false ! '
        f"{CAPS},pixel-aspect-ratio=1/1 ! appsink name=out"
    )
    pipeline.set_state(Gst.State.PLAYING)
    sample = pipeline.get_by_name("out").emit("try-pull-sample", 10 * Gst.SECOND)
    pipeline.set_state(Gst.State.NULL)
    if sample is None:
        raise SystemExit(f"cannot decode {picture}")
    return bytes(sample.get_buffer().extract_dup(0, sample.get_buffer().get_size()))


def element_call(model: str, properties: list[str], pixels: bytes, buffers: int) -> Call:
    pipeline = Gst.parse_launch(
        f'kvantinfer name=infer model="{model}" backend=cpu threads=1 {" ".join(properties)} ! '
        "fakesink async=false"
    )
    bus = pipeline.get_bus()
    if pipeline.set_state(Gst.State.PLAYING) == Gst.StateChangeReturn.FAILURE:
        raise SystemExit(bus.pop_filtered(Gst.MessageType.ERROR).parse_error()[0].message)
    segment = Gst.Segment()
    segment.init(Gst.Format.TIME)
    pad = pipeline.get_by_name("infer").get_static_pad("sink")
    pad.send_event(Gst.Event.new_stream_start("frames"))
    pad.send_event(Gst.Event.new_caps(Gst.Caps.from_string(CAPS)))
    pad.send_event(Gst.Event.new_segment(segment))
    ring = itertools.cycle([Gst.Buffer.new_wrapped(pixels) for _ in range(buffers)])

    def call(count: int) -> None:
        # As one list, so that no Python runs between frames.
        frames = Gst.BufferList.new()
        for buffer in itertools.islice(ring, count):
            frames.insert(-1, buffer)
        if pad.chain_list(frames) != Gst.FlowReturn.OK:
            raise SystemExit(f"{pipeline.get_name()} refused a frame")

    return call


def model_call(path: str, pixels: bytes) -> Call:
    library = ctypes.CDLL("libkvant.so.0")  # the one that the plugin has loaded
    library.kvant_last_error.restype = c_char_p

    def check(status: int) -> None:
        if status != 0:
            raise SystemExit(library.kvant_last_error().decode())

    model, runner = c_void_p(), c_void_p()
    settings = Settings(ctypes.sizeof(Settings), backend=b"cpu", threads=1)
    frame = Frame(ctypes.sizeof(Frame), KVANT_NV12, KVANT_BT709_LIMITED, WIDTH, HEIGHT)
    frame.planes[0] = Plane(pixels, len(pixels))
    check(library.kvant_model_load(path.encode(), None, byref(model)))
    check(library.kvant_runner_create(model, byref(settings), byref(runner)))
    write_frame = library.kvant_runner_write_frame
    check(write_frame(runner, c_size_t(0), KVANT_HOST_MEMORY, byref(frame), None, None))

    def call(count: int) -> None:
        for _ in range(count):
            check(library.kvant_runner_run(runner))

    return call


def milliseconds_for(call: Call) -> float:
    call(1)  # brings this runner's weights back into the caches
    start = time.thread_time()
    call(RUNS_IN_A_ROUND)
    return (time.thread_time() - start) * 1000 / RUNS_IN_A_ROUND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="with a fixed input shape")
    parser.add_argument("picture")
    parser.add_argument("properties", nargs="*", help="of kvantinfer, such as anchors=FILE")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument(
        "--buffers", type=int, default=16, help="so many that, like a camera's, none is in a cache"
    )
    options = parser.parse_args()
    Gst.init(None)
    pixels = frame_from(options.picture)
    calls = (
        element_call(options.model, options.properties, pixels, options.buffers),
        model_call(options.model, pixels),
    )
    rounds = [[milliseconds_for(call) for call in calls] for _ in range(options.rounds)]
    alone = statistics.median(bare for _, bare in rounds)
    added = statistics.median(whole - bare for whole, bare in rounds)
    print(f"the model takes {alone:.2f} ms, and the element adds {added:.2f}: {added / alone:.1%}")


if __name__ == "__main__":
    main()
