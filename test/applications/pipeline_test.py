"""Runs the GStreamer elements in real pipelines. GST_PLUGIN_PATH holds the plugin."""

import os
import random
import struct
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import applications_test as common
import gi  # type: ignore[import-not-found,import-untyped,unused-ignore]

for library in ("Gst", "GstVideo"):
    gi.require_version(library, "1.0")
from gi.repository import Gst, GstVideo  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: E402

Gst.init(None)
FORMATS = "NV12 NV21 I420 YV12 YUY2 UYVY RGB BGR RGBA RGBx BGRA BGRx".split()  # noqa: SIM905
CLASSIFY = f"kvantinfer name=k model={common.MODEL} labels={common.LABELS}"
CORPUS = Path(os.environ.get("KVANT_CORPUS", "absent"))


def listed(message: Gst.Structure, field: str) -> list[Any]:
    array = message.get_array(field)[1]
    return [array.get_nth(i).copy() for i in range(array.n_values)]


class PipelineTest(common.DetectorTest):
    def play(self, line: str, feed: Callable[[Any], None] | None = None) -> list[Any]:
        """Gives the element's messages; an error is raised with its text."""
        pipeline = Gst.parse_launch(line)
        self.addCleanup(pipeline.set_state, Gst.State.NULL)
        pipeline.set_state(Gst.State.PLAYING)
        if feed:
            feed(pipeline)
        messages: list[Any] = []
        kinds = Gst.MessageType.ELEMENT | Gst.MessageType.EOS | Gst.MessageType.ERROR
        while True:
            message = pipeline.get_bus().timed_pop_filtered(120 * Gst.SECOND, kinds)
            if message.type == Gst.MessageType.ERROR:
                raise RuntimeError(message.parse_error()[0].message)
            if message.type == Gst.MessageType.EOS:
                pipeline.set_state(Gst.State.NULL)
                return messages
            messages.append(message.get_structure().copy())

    def push(self, then: str, frames: list[tuple[str, Any]]) -> list[Any]:
        def feed(pipeline: Gst.Pipeline) -> None:
            source = pipeline.get_by_name("in")
            for caps, buffer in frames:
                source.set_property(
                    "caps", Gst.Caps.from_string(f"video/x-raw,framerate=1/1,{caps}")
                )
                source.emit("push-buffer", buffer)
            source.emit("end-of-stream")

        return self.play(f"appsrc name=in format=time ! {then}", feed)

    def color_meter(self) -> str:
        """Its first output is a frame's colour."""
        model = self.linear_model("3:1:1", [255.0 * (i % 4 == 0) for i in range(9)], [0] * 3, "")
        return f"kvantinfer model={model} decoder=raw"

    def color_in(self, message: Gst.Structure) -> list[int]:
        (tensor,) = listed(message, "tensors")
        return [round(x) for x in struct.unpack("3f", tensor.get_value("data").get_data())]

    def test_names_a_picture_whose_rows_are_padded(self) -> None:
        scale = "videoconvert ! videoscale ! video/x-raw,format=NV12,width=638,height=480"
        (message,) = self.play(
            f"filesrc location={common.BAG} ! pngdec ! {scale} ! {CLASSIFY} ! fakesink"
        )
        self.assertEqual(message.get_string("label"), "Bag")
        self.assertEqual(len(listed(message, "findings")), 5)

    def test_every_format_and_color_space_gives_the_same_color(self) -> None:
        source = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc83c64"
        source += " ! video/x-raw,format=RGB,width=33,height=21 ! videoconvert"
        spaces = [f"NV12,colorimetry={name}" for name in ("bt601", "bt709", "1:4:0:0", "1:3:0:0")]
        for name in FORMATS + spaces:
            (message,) = self.play(
                f"{source} ! video/x-raw,format={name} ! {self.color_meter()} ! fakesink"
            )
            for got, wanted in zip(self.color_in(message), (200, 60, 100), strict=True):
                self.assertAlmostEqual(got, wanted, delta=4, msg=name)

    def test_follows_video_meta_and_caps_that_change(self) -> None:
        padded = Gst.Buffer.new_wrapped(b"\xff" * 7 + (bytes([10, 20, 30] * 2) + b"\xff" * 9) * 2)
        GstVideo.buffer_add_video_meta_full(
            padded, 0, GstVideo.VideoFormat.RGB, 2, 2, 1, [7, 0, 0, 0], [15, 0, 0, 0]
        )
        frames = [
            ("format=RGB,width=2,height=2", padded),
            ("format=BGRx,width=1,height=3", Gst.Buffer.new_wrapped(bytes([1, 2, 3, 9] * 3))),
        ]
        messages = self.push(f"{self.color_meter()} ! fakesink", frames)
        self.assertEqual([self.color_in(one) for one in messages], [[10, 20, 30], [3, 2, 1]])

    def test_a_short_buffer_and_bad_settings_are_errors(self) -> None:
        lying = Gst.Buffer.new_wrapped(bytes(96))
        GstVideo.buffer_add_video_meta_full(
            lying, 0, GstVideo.VideoFormat.NV12, 8, 8, 2, [0, 90, 0, 0], [8, 8, 0, 0]
        )
        for element, buffer, words in (
            (CLASSIFY, Gst.Buffer.new_wrapped(bytes(95)), "95 bytes"),
            (CLASSIFY, lying, "plane 1"),
            ("kvantoverlay", lying, "plane 1"),
        ):
            with self.assertRaisesRegex(RuntimeError, words):
                self.push(f"{element} ! fakesink", [("format=NV12,width=8,height=8", buffer)])
        for element, words in (
            ("kvantinfer", "no model"),
            ("kvantinfer model=absent.onnx", "absent.onnx: cannot open"),
            (f"kvantinfer model={common.LABELS}", "labels.txt: it is not"),
            (f"{CLASSIFY} decoder=ssd", "do not fit"),
            (f"{CLASSIFY} mean=1,2", "one number or three"),
            (f"{CLASSIFY} mean=0.5 deviation=0.2", "multiply both by 255"),
            (f"{CLASSIFY} fit=squeeze", "unknown fit"),
        ):
            with self.assertRaisesRegex(RuntimeError, words):
                self.play(f"videotestsrc num-buffers=1 ! {element} ! fakesink")

    def test_frames_pass_untouched_and_the_overlay_draws_on_every_one(self) -> None:
        noise = random.Random(1)
        pixels = bytes(noise.randrange(240, 256) for _ in range(400 * 80 * 3))
        detect = f"kvantinfer model={self.one_head_detector()} anchors=2,1 interval=2"
        for overlay in ("", "kvantoverlay !"):
            frames = [
                ("format=RGB,width=400,height=80", Gst.Buffer.new_wrapped(pixels)) for _ in range(3)
            ]
            messages = self.push(
                f"{detect} ! {overlay} filesink location={self.folder}/out", frames
            )
            self.assertEqual([one.get_value("frame") for one in messages], [0, 2])
            (box,) = listed(messages[0], "findings")
            self.assertEqual(
                [box.get_value(key) for key in ("x", "y", "width", "height")], [200, 55, 200, 10]
            )
            out = (self.folder / "out").read_bytes()
            self.assertEqual(out, out[: len(pixels)] * 3)
            corner = (64 * 400 + 399) * 3
            self.assertEqual(out[corner : corner + 3] == bytes([64, 224, 208]), bool(overlay))
            self.assertEqual(out == pixels * 3, not overlay)

    def slow_model(self) -> str:
        layers = "".join(
            f"[c{i}]\ntype=conv2d\nfilters=3\nkernel_size=9,9\npadding=same\n" for i in range(4)
        )
        self.write("weights.bin", common.floats([0.001] * 4 * (9 * 81 + 3)))
        text = f"[Model]\nsave_path=weights.bin\n[x]\ntype=input\ninput_shape=3:128:128\n{layers}"
        return f"kvantinfer model={self.write('slow.ini', text.encode())} backend=reference"

    def test_seeking_and_stopping_in_a_run_do_not_hang(self) -> None:
        def seek(pipeline: Gst.Pipeline) -> None:
            for second in (0, 5, 10):
                time.sleep(0.02)
                pipeline.seek(
                    1,
                    Gst.Format.TIME,
                    Gst.SeekFlags.FLUSH,
                    Gst.SeekType.SET,
                    second * Gst.SECOND,
                    Gst.SeekType.SET,
                    (second + 2) * Gst.SECOND,
                )

        line = f"videotestsrc ! video/x-raw,framerate=1/1 ! {self.slow_model()} ! fakesink"
        self.assertIn(
            11 * Gst.SECOND, [one.get_value("timestamp") for one in self.play(line, seek)]
        )
        pipeline = Gst.parse_launch(line)
        for _ in range(5):
            pipeline.set_state(Gst.State.PLAYING)
            time.sleep(0.02)
            stopping = threading.Thread(
                target=pipeline.set_state, args=[Gst.State.NULL], daemon=True
            )
            stopping.start()
            stopping.join(60)
            self.assertFalse(stopping.is_alive())

    def test_a_slow_model_drops_frames(self) -> None:
        source = "videotestsrc num-buffers=100 ! video/x-raw,framerate=10000/1"
        self.assertLess(
            len(self.play(f"{source} ! {self.slow_model()} ! fakesink sync=true qos=true")), 50
        )

    @unittest.skipUnless(CORPUS.exists(), "there is no corpus")
    def test_real_detectors_box_the_dog_the_bicycle_and_the_car(self) -> None:
        samples = CORPUS / "samples"
        for model in (
            f"tflite_models/yolo_fastest_coco_int8/model.tflite "
            f"labels={samples}/coco.names anchors={samples}/yolo_fastest_anchors.txt",
            "tflite_models_wide/ssd_mobilenet_v1_u8/model.tflite",
        ):
            (message,) = self.play(
                f"filesrc location={samples}/dog.jpg ! jpegdec ! "
                f"kvantinfer model={CORPUS}/{model} threshold=0.3 ! fakesink"
            )
            boxes = {one.get_string("label"): one for one in reversed(listed(message, "findings"))}
            # To this SSD the dog is as much a cat, in LiteRT too: noise of one level tips it.
            boxes.setdefault("dog", boxes.get("cat"))
            for name, x, y in (("dog", 220, 400), ("bicycle", 450, 330), ("car", 570, 125)):
                left, top, width, height = (
                    boxes[name].get_value(key) for key in ("x", "y", "width", "height")
                )
                self.assertTrue(left < x < left + width and top < y < top + height, name)


if __name__ == "__main__":
    unittest.main()
