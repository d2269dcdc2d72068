"""The command takes pictures, sounds and arrays as people have them. See applications_test.py."""

import io
import json
import math
import os
import struct
import subprocess
import unittest
import wave
import zipfile
import zlib
from pathlib import Path
from typing import Any

from applications_test import bmp, floats, npy
from files_test import KVANT, FileTest, message, needs_onnx

PICTURES = Path(__file__).parent / "pictures"
# Exif data that asks for a quarter turn clockwise.
TURNED = b"II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
FLOAT32, INT16, INT32 = 1, 5, 6
Dims = list[int | str]


def model_of(
    operator: str, inputs: dict[str, Dims], kind: int = FLOAT32, w: bytes = b"", rate: str = ""
) -> bytes:
    """An ONNX operator on the inputs, and then on the constant `w` if there is one."""
    names = [*inputs, "w"] if w else list(inputs)
    graph = message((1, message(*((1, name) for name in names), (2, "y"), (4, operator))))
    for name, dims in inputs.items():
        shape = message(*((1, message((1 if isinstance(n, int) else 2, n))) for n in dims))
        graph += message(
            (11, message((1, name), (2, message((1, message((1, kind), (2, shape)))))))
        )
    graph += message((12, message((1, "y")))) + (message((5, w)) if w else b"")
    metadata = message((14, message((1, "sample_rate"), (2, rate)))) if rate else b""
    return message((1, 8), (7, graph), (8, message((2, 14)))) + metadata


def constant(dims: list[int], data: bytes, kind: int = FLOAT32) -> bytes:
    return message(*((1, size) for size in dims), (2, kind), (8, "w"), (9, data))


def png(width: int, colour_type: int, row: bytes, *chunks: bytes, last: bytes = b"") -> bytes:
    """Of one row. Each chunk is its type and its data."""
    header = b"IHDR" + struct.pack(">IIBB3x", width, 1, 8, colour_type)
    parts = [header, *chunks, b"IDAT" + zlib.compress(b"\0" + row), last, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part))
        for part in parts
        if part
    )


def wav(samples: list[int], channels: int = 1, rate: int = 16000) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(struct.pack(f"<{len(samples)}h", *samples))
    return content.getvalue()


def npz(**arrays: bytes) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:  # as NumPy does
                member.write(array)
    return content.getvalue()


def doubles(*values: float) -> bytes:
    return npy((len(values),), struct.pack(f"<{len(values)}d", *values), "<f8")


def longs(*values: int) -> bytes:
    return npy((len(values),), struct.pack(f"<{len(values)}q", *values), "<i8")


class InputTest(FileTest):
    def echo(self, dims: Dims, kind: int = FLOAT32, rate: str = "") -> None:
        self.write("m.onnx", model_of("Identity", {"x": dims}, kind, rate=rate))

    def result(self, content: bytes, *options: object) -> tuple[Any, Any]:
        words = ["run", "m.onnx", self.write("input", content), *options, "--json"]
        output = json.loads(self.call("kvant", *words))["outputs"][0]
        return output["shape"], output["values"]

    def refuses_input(self, cause: str, content: bytes, *options: object) -> None:
        self.refuses(cause, "run", "m.onnx", self.write("input", content), *options)


@needs_onnx
class PictureTest(InputTest):
    def greys(self, content: bytes) -> list[list[int]]:
        self.echo([1, "h", "w", 3])
        (_, height, width, _), values = self.result(content, "--std", 1)
        return [values[3 * width * y : 3 * width * (y + 1) : 3] for y in range(height)]

    def test_png_is_turned_and_laid_on_white(self) -> None:
        self.assertEqual(self.greys(png(2, 0, b"\1\2", b"eXIf" + TURNED)), [[1], [2]])
        self.assertEqual(self.greys(png(2, 0, b"\1\2", last=b"eXIf" + TURNED)), [[1], [2]])
        self.assertEqual(self.greys(png(3, 4, bytes([0, 0, 0, 255, 0, 55]))), [[255, 0, 200]])
        self.assertEqual(self.greys(png(2, 3, b"\0\1", b"PLTE" + bytes(6), b"tRNS\0")), [[255, 0]])

    def test_so_is_webp(self) -> None:
        self.assertEqual(self.greys((PICTURES / "turned.webp").read_bytes()), [[40], [255]])

    def test_jpeg_as_cameras_and_printers_write_it(self) -> None:
        jpeg = (PICTURES / "halves.jpg").read_bytes()
        tables, scan = jpeg.index(b"\xff\xc4"), jpeg.index(b"\xff\xda")
        cmyk = (PICTURES / "halves-cmyk.jpg").read_bytes()
        for content in (jpeg, jpeg[:tables] + jpeg[scan:], jpeg[:-2] + bytes(20) + jpeg[-2:], cmyk):
            self.assertEqual(self.greys(content), [[40] * 8 + [200] * 8] * 8)
        exif = b"\xff\xe1" + struct.pack(">H", len(TURNED) + 8) + b"Exif\0\0" + TURNED
        for place in (2, scan, -2):
            turned = self.greys(jpeg[:place] + exif + jpeg[place:])
            self.assertEqual(turned, [[40] * 8] * 8 + [[200] * 8] * 8)

    def test_refuses_what_is_cut_off_or_huge(self) -> None:
        self.echo([1, 3, 4, 4])
        for path in PICTURES.iterdir():
            for size in (20, -3):
                self.refuses_input("damaged or cut off", path.read_bytes()[:size])
        jpeg = (PICTURES / "halves.jpg").read_bytes()
        self.refuses_input("over 2^27 pixels", jpeg.replace(b"\0\x08\0\x10", b"\xf0\0\xf0\0"))

    def test_finds_the_channels_among_dynamic_dimensions(self) -> None:
        picture = bmp(4, 2, 1)
        self.echo(["n", "h", "w", "channels"])
        self.assertEqual(self.result(picture)[0], [1, 2, 4, 3])
        self.echo(["a", "b", "c1", "d"])
        self.assertEqual(self.result(picture)[0], [1, 3, 2, 4])
        self.assertEqual(self.result(picture, "--layout", "nhwc")[0], [1, 2, 4, 3])
        for operator, dims, shape in (
            ("Conv", [3, 1, 1, 1], [1, 3, 2, 4]),
            ("MatMul", [3, 1], [1, 2, 4, 1]),
        ):
            weights = constant(dims, floats([1, 1, 1]))
            self.write("m.onnx", model_of(operator, {"x": ["a", "b", "c1", "d"]}, w=weights))
            self.assertEqual(self.result(picture)[0], shape)

    def test_takes_a_model_cards_levels_only_if_told(self) -> None:
        self.echo([1, 3, 1, 1])
        white, levels = bmp(4, 4, 255), ["--mean", 0.5, "--std", 0.5]
        refusal = self.call("kvant", "run", "m.onnx", self.write("a", white), *levels, status=2)
        self.assertIn("--pixel-range 1, or write --mean 127.5 --std 127.5", refusal)
        self.assertEqual(self.result(white, *levels, "--pixel-range", 1)[1], [1] * 3)
        self.assertEqual(self.result(white, *levels, "--pixel-range", 255)[1], [509] * 3)
        mirrored = ["--mean", 127.5, "--std", 127.5, "--pixel-range", 1]
        self.assertIn("leave out", self.call("kvant", "run", "m.onnx", "a", *mirrored, status=2))


@needs_onnx
@unittest.skipUnless(os.environ.get("WITH_SOUND"), "sound files are switched off")
class SoundTest(InputTest):
    def test_fills_each_layout(self) -> None:
        samples = [-32768, 16384, 0, 8192]
        cases: list[tuple[Dims, int, list[int], list[float]]] = [
            (["t"], 1, [4], [-1, 0.5, 0, 0.25]),
            (["n", "t"], 1, [1, 4], [-1, 0.5, 0, 0.25]),
            ([1, 2, "t"], 2, [1, 2, 2], [-1, 0, 0.5, 0.25]),
            (["n", "t", 2], 2, [1, 2, 2], [-1, 0.5, 0, 0.25]),
        ]
        for dims, channels, shape, values in cases:
            self.echo(dims)
            self.assertEqual(self.result(wav(samples, channels)), (shape, values))

    def test_a_fixed_length_takes_frames(self) -> None:
        self.echo([1, 10], INT16)
        self.assertEqual(self.result(wav([*range(13)])), ([2, 10], [*range(13)] + [0] * 7))

    def test_names_what_cannot_be_right(self) -> None:
        self.echo([1, "t"], rate="8000")
        self.refuses_input("16000 Hz, but the model expects 8000 Hz", wav([1]))
        self.refuses_input("2 channel(s), but input 'x' takes 1", wav([1, 2], 2, 8000))
        self.refuses_input("no samples", wav([]))
        self.refuses_input("cannot be read", wav([1])[:30])
        self.echo([1, "t"])
        self.refuses_input("the model expects 48000 Hz", wav([1]), "--rate", 48000)
        self.refuses_input("an earlier file has", wav([1]), self.write("b", wav([1], 1, 8000)))
        self.echo([1, 80, "t"])
        self.refuses_input("expected samples", wav([1]))


@needs_onnx
class ArrayTest(InputTest):
    def test_takes_numpys_default_types_where_the_values_fit(self) -> None:
        self.echo([2])
        self.assertEqual(self.result(doubles(0.1, -2))[1], [0.1, -2])
        self.assertEqual(self.result(longs(3, -2))[1], [3, -2])
        self.refuses_input("element 1 is 1e+39", doubles(0, 1e39))
        self.refuses_input("element 0 is 16777217", longs(2**24 + 1, 0))
        self.echo([2], INT32)
        self.assertEqual(self.result(longs(2**31 - 1, -2))[1], [2**31 - 1, -2])
        self.assertEqual(self.result(doubles(7, -2))[1], [7, -2])
        self.refuses_input("2147483648 is outside int32", longs(0, 2**31))
        self.refuses_input("element 0 is 0.5", doubles(0.5, 0))

    @unittest.skipUnless(os.environ.get("WITH_NPZ"), ".npz files are switched off")
    def test_npz_gives_inputs_by_name(self) -> None:
        self.write("m.onnx", model_of("Sub", {"a": [1], "b": [1]}))
        named = npz(b=doubles(1), other=b"", a=doubles(5))
        self.assertEqual(self.result(named)[1], [4])
        self.assertEqual(self.result(npz(arr_1=doubles(1), arr_0=doubles(5)))[1], [4])
        self.assertEqual(self.result(doubles(9), self.write("b", named))[1], [8])
        self.refuses_input("no array for input 'b'; it holds 'a'", npz(a=doubles(5)))
        self.refuses_input("damaged or cut off", named[:-30])
        self.write("s.npz", npz(a=doubles(1, 2, 3), b=doubles(4, 5, 6)))
        report = self.call("kvant", "compare", "m.onnx", "m.onnx", "s.npz", "--json")
        self.assertEqual(json.loads(report)["samples"], 3)

    def test_json_tells_nan_from_infinity(self) -> None:
        self.echo([3])
        values = self.result(doubles(math.nan, math.inf, -math.inf))[1]
        self.assertEqual(values, ["NaN", "Infinity", "-Infinity"])

    def test_info_needs_no_input(self) -> None:
        weights = constant([1, 1, 3], floats([1, 2, 3]))
        self.write("m.onnx", model_of("Conv", {"x": ["n", "c", "t"]}, w=weights))
        self.assertIn("float32[n, c, t]", self.call("kvant", "info", "m.onnx"))
        facts = json.loads(self.call("kvant", "info", "m.onnx", "--json"))
        self.assertEqual((facts["arena_bytes"], facts["layers"][0]["shape"]), (None, None))

    def test_usage_errors_echo_no_escapes(self) -> None:
        for words in (["\x1b[2J"], ["run", "m", "--fit", "\x1b[2J"]):
            self.assertIn("\\x1b[2J", self.call("kvant", *words, status=2))


@needs_onnx
class SampleTest(InputTest):
    def compared(self, path: object) -> tuple[int, str]:
        command = [KVANT, "compare", "m.onnx", "m.onnx", str(path), "--json"]
        done = subprocess.run(command, capture_output=True, cwd=self.folder, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["samples"], done.stderr

    def test_follows_links_once_and_names_what_it_leaves_out(self) -> None:
        self.echo([1])
        for name in ("samples/a.npy", "far/b.npy", "far/c.tiff", "far/.hidden"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            self.write(name, doubles(1))
        for link, target in (("samples/far", "../far"), ("far/back", "../samples")):
            (self.folder / link).symlink_to(target)
        count, warning = self.compared("samples")
        self.assertEqual(count, 2)
        self.assertRegex(warning, r"left out 1 file.*: samples/far/c.tiff\n")
        os.link(self.folder / "far/b.npy", self.folder / "q.kvant")
        words = ["quantize", "m.onnx", "--calibration", "samples", "-o", "q.kvant"]
        self.refuses("it is an input", *words)

    def test_splits_a_dynamic_first_axis_only_if_it_is_a_batch(self) -> None:
        array = self.write("x.npy", npy((3, 2), floats([1, 2, 3, 4, 5, 6])))
        for operator, axis, count in (("CumSum", 1, 3), ("CumSum", 0, 1), ("ReduceSum", 0, 1)):
            axes = constant([] if operator == "CumSum" else [1], struct.pack("<q", axis), 7)
            self.write("m.onnx", model_of(operator, {"x": ["n", 2]}, w=axes))
            self.assertEqual(self.compared(array)[0], count)


class WeightsTest(FileTest):
    def test_only_a_needed_entry_must_have_a_known_type(self) -> None:
        model = self.linear_model("1", [], [0], "disable_bias = true")
        x = self.write("x.npy", npy((1, 1, 1, 1), floats([2])))
        for known, unknown in (("y.weight", "extra"), ("extra", "y.weight")):
            header = {
                known: {"dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4]},
                unknown: {"dtype": "C64", "shape": [1, 1], "data_offsets": [4, 12]},
            }
            text = json.dumps(header).encode()
            self.write("weights.bin", struct.pack("<Q", len(text)) + text + floats([3, 0, 0]))
            if unknown == "extra":
                self.assertIn('"values":[6]', self.call("kvant", "run", model, x, "--json"))
            else:
                self.refuses("'y.weight' has the type 'C64'", "run", model, x)


if __name__ == "__main__":
    unittest.main()
