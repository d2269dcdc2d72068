"""Runs the kvant command and the example apps as a user does. PROGRAMS names their folder."""

import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "demo"
MODEL, LABELS, BAG = DEMO / "fashion.kvant", DEMO / "labels.txt", DEMO / "pictures/bag.png"
needs_ini = unittest.skipUnless(os.environ.get("WITH_INI"), "INI models are switched off")


def floats(values: list[float]) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)


def npy(shape: tuple[int, ...], data: bytes, kind: str = "<f4") -> bytes:
    header = repr({"descr": kind, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data


def bmp(width: int, height: int, grey: int) -> bytes:
    header = struct.pack("<2sIIIIiiHH24x", b"BM", 0, 0, 54, 40, width, height, 1, 24)
    return header + bytes([grey]) * (width * height * 3)


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name: str, content: bytes) -> Path:
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def call(self, program: str, *words: object, status: int = 0, stdin: bytes = b"") -> str:
        """Returns what it printed; on failure, its message too."""
        command = [f"{os.environ['PROGRAMS']}/{program}", *map(str, words)]
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=self.folder)
        self.assertEqual(done.returncode, status, done.stderr)
        return (done.stdout + done.stderr if status else done.stdout).decode()

    def linear_model(self, shape: str, weights: list[float], bias: list[float], then: str) -> Path:
        """A model of one fully connected layer on its flattened input."""
        self.write("weights.bin", floats(weights + bias))
        return self.write(
            "model.ini",
            f"[Model]\nsave_path = weights.bin\n[x]\ntype = input\ninput_shape = {shape}\n"
            f"flatten = true\n[y]\ntype = fully_connected\nunit = {len(bias)}\n{then}".encode(),
        )


class CommandTest(ProgramTest):
    def test_classifies_the_demo_pictures(self) -> None:
        pictures = sorted(DEMO.glob("pictures/*.png"))
        report = json.loads(
            self.call("kvant", "run", MODEL, *pictures, "--labels", LABELS, "--json")
        )
        names = [
            row[0]["label"].lower().replace(" ", "-") for row in report["outputs"][0]["classes"]
        ]
        self.assertEqual(names, [picture.stem for picture in pictures])

    def test_converting_keeps_the_output_files(self) -> None:
        self.call("kvant", "convert", MODEL, "--output", "copy.kvant")
        self.call("kvant", "run", MODEL, BAG, "--output", "a/b", "--backend", "reference")
        self.call("kvant", "run", "copy.kvant", BAG, "--output", "c", "--threads", 2)
        first, second = (
            (self.folder / f"{name}/output_0.npy").read_bytes() for name in ("a/b", "c")
        )
        self.assertEqual(first, second)
        self.assertIn(b"'<f4', 'fortran_order': False, 'shape': (1, 1, 1, 10, )", first)

    @needs_ini
    def test_normalizes_pictures(self) -> None:
        model = self.linear_model("3:1:1", [1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0], "")
        picture = self.write("grey.bmp", bmp(4, 4, 100))
        words = ["--mean", "10,20,30", "--std", 2, picture, "--json"]
        report = json.loads(self.call("kvant", "run", model, *words))
        self.assertEqual(report["outputs"][0]["values"], [45, 40, 35])

    @needs_ini
    def test_a_letterbox_is_black_by_default_as_in_the_api(self) -> None:
        model = self.linear_model("1:3:1", [1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0], "")
        words = [self.write("grey.bmp", bmp(4, 4, 100)), "--fit", "letterbox", "--std", 1, "--json"]
        for option, bar in (([], 0), (["--padding", 114], 114)):
            report = json.loads(self.call("kvant", "run", model, *words, *option))
            self.assertEqual(report["outputs"][0]["values"], [bar, 100, bar])

    def test_runs_a_multiple_of_the_usual_batch_as_frames(self) -> None:
        three = self.write("three.npy", npy((3, 1, 28, 28), bytes(3 * 784 * 4)))
        facts = json.loads(self.call("kvant", "info", MODEL, three, "--json"))
        self.assertEqual(facts["layers"][-1]["shape"][0], 1)
        report = json.loads(self.call("kvant", "run", MODEL, three, "--json"))
        self.assertEqual(report["outputs"][0]["shape"], [3, 1, 1, 10])

    def test_reports_time_and_layers(self) -> None:
        times = json.loads(self.call("kvant", "bench", MODEL, "--runs", 3, "--json"))
        self.assertEqual(times["runs"], 3)
        self.assertTrue(0 < times["min_ms"] <= times["median_ms"] <= times["max_ms"])
        facts = json.loads(self.call("kvant", "info", MODEL, "--backend", "reference", "--json"))
        self.assertEqual(
            [layer["sums"] for layer in facts["layers"] if layer["sums"]], ["integer"] * 4
        )
        work = 14 * 14 * 16 * 9 + 7 * 7 * 32 * 144 + 1568 * 64 + 64 * 10
        self.assertEqual(facts["multiply_accumulates"], work)
        self.assertIn("reference", self.call("kvant", "backends"))

    def test_entries_are_listed_chosen_and_kept(self) -> None:
        model = DEMO.parent / "test/serialization/format/fixtures/version_2/entries.kvant"
        scale = os.fsdecode(b"scale\xff")
        x = self.write("x.npy", npy((1, 2), floats([10, 20])))
        listing = self.call("kvant", "info", model)
        self.assertRegex(listing, r"add +\(x\) -> \(y\) +shown below\n.*\n +train +cannot run")
        self.assertIn("float32[batch, 2]", listing)
        facts = json.loads(self.call("kvant", "info", model, "--entry", scale, "--json"))
        self.assertEqual([bool(entry["refusal"]) for entry in facts["entries"]], [0, 0, 1])
        self.assertEqual(facts["inputs"][0]["dim_names"], ["batch", ""])
        self.assertIn("median", self.call("kvant", "bench", model, "--entry", scale, "--runs", 1))
        self.assertIn("same", self.call("kvant", "compare", model, model, x, "--entry", scale))

        report = self.call("kvant", "convert", model, "-o", "copy.kvant")
        self.assertIn("'train' is saved without its layers", report)
        words = ["--calibration", x, "--scheme", "int8", "-o", "small.kvant"]
        report = self.call("kvant", "quantize", model, *words)
        self.assertIn("'scale\\xff' stays in float", report)
        for path in (model, "copy.kvant", "small.kvant"):
            result = json.loads(self.call("kvant", "run", path, x, "--entry", scale, "--json"))
            self.assertEqual(result["outputs"][0]["values"], [12, 14])
            refusal = self.call("kvant", "run", path, x, "--entry", "train", status=1)
            self.assertIn("FlexSave", refusal)
        self.assertIn("it has 'add'", self.call("kvant", "bench", model, "--entry", "z", status=1))

    def test_every_command_has_an_example_and_is_in_the_manual_page(self) -> None:
        page = (DEMO.parent / "Applications/command/kvant.1").read_text()
        for name in ("run", "bench", "convert", "quantize", "compare", "info", "backends"):
            self.assertIn(f"Example:\n  kvant {name}", self.call("kvant", name, "--help"))
            self.assertRegex(page, rf"\n\.BI? {name}\b")

    def test_bad_input_gives_status_1_and_the_cause(self) -> None:
        cases: list[tuple[list[object], str]] = [
            (["absent", BAG], "absent: cannot open it"),
            ([self.write("empty", b""), BAG], "empty: it is empty"),
            ([self.write("cut", MODEL.read_bytes()[:-1]), BAG], "cut off"),
            ([BAG, BAG], "it is a picture"),
            ([MODEL], "the model takes 1"),
            ([MODEL, LABELS], "labels.txt: it has another format"),
            ([MODEL, self.write("a.npy", npy((2,), floats([1, 2])))], "holds float32[2]"),
            (
                [MODEL, self.write("b.npy", npy((1, 1, 28, 28), bytes(784), "|u1"))],
                "expects float32",
            ),
            ([MODEL, self.write("a.png", BAG.read_bytes()[:99])], "a.png: the picture is damaged"),
            ([MODEL, self.write("a.bmp", bmp(4, 4, 0)[:-1])], "a.bmp: the picture is damaged"),
            (
                [MODEL, BAG, "--labels", self.write("two", b"a\nb\n")],
                "2 names, but the model has 10",
            ),
            ([MODEL, BAG, "--backend", "abacus"], "unknown backend 'abacus'"),
            ([MODEL, BAG, "--output", LABELS / "x"], "cannot make the folder"),
        ]
        for words, cause in cases:
            self.assertIn(cause, self.call("kvant", "run", *words, status=1))

    @needs_ini
    def test_keeps_to_a_memory_limit(self) -> None:
        model = self.write("model.ini", b"[x]\ntype = input\ninput_shape = 200000\n")
        self.call("kvant", "info", model, "--memory-limit", 2)
        message = self.call("kvant", "info", model, "--memory-limit", 1, status=1)
        self.assertIn("the limit is 1048576; raise the memory limit", message)
        small = self.write("small.ini", b"[x]\ntype = input\ninput_shape = 2\n")
        self.write("x.npy", npy((1, 1, 1, 2), floats([1, 2])))
        self.call("kvant", "compare", small, small, "x.npy", "--memory-limit", 1)
        large = self.write("large.ini", b"#\n" * 2**20 + b"[x]\ntype = input\ninput_shape = 2\n")
        for pair in ((small, large), (large, small)):
            message = self.call("kvant", "compare", *pair, "x.npy", "--memory-limit", 1, status=1)
            self.assertIn("the limit is 1048576", message)

    def test_wrong_usage_gives_status_2(self) -> None:
        for words in ([], ["dance"], ["run"], ["convert", "m"], ["bench", "m", "--runs", "0"]):
            self.assertIn("--help", self.call("kvant", *words, status=2))


class DetectorTest(ProgramTest):
    def one_head_detector(self) -> Path:
        """One anchor on a 2x2 grid. The last cell finds class 1, if the frame is bright."""
        fields = [0, 0, 0, math.log(0.5), -9, -9, 9]
        bias = [value for value in fields for _ in range(4)]
        weights = [18 / 48 if unit == 4 * 4 + 3 else 0 for _ in range(48) for unit in range(28)]
        return self.linear_model("3:4:4", weights, bias, "[z]\ntype=reshape\ntarget_shape=7:2:2")


class ExampleTest(DetectorTest):
    def test_classifier(self) -> None:
        self.assertTrue(self.call("classify", MODEL, BAG, LABELS).splitlines()[0].endswith("  Bag"))
        self.assertIn("labels.txt: it is not", self.call("classify", MODEL, LABELS, status=1))

    @needs_ini
    def test_saved_weights(self) -> None:
        for backend in ("auto", "reference"):
            self.assertIn("sort to -0.5 and 1.5", self.call("saved_weights", backend))
        self.assertIn("unknown backend", self.call("saved_weights", "abacus", status=1))

    @needs_ini
    def test_detector_draws_on_a_picture(self) -> None:
        words = [self.write("a.bmp", bmp(40, 80, 255)), "--anchors", "2,1", "--output", "out.png"]
        words += ["--labels", self.write("names", b'cat\r\nsay "dog"\r\n')]
        found = json.loads(self.call("detect", self.one_head_detector(), *words))["detections"]
        self.assertEqual(
            found, [{"class": 1, "label": 'say "dog"', "score": 1, "box": [20, 55, 40, 65]}]
        )
        self.assertEqual(
            struct.unpack(">16xII", (self.folder / "out.png").read_bytes()[:24]), (40, 80)
        )

    @needs_ini
    def test_the_command_prints_and_draws_what_a_detector_finds(self) -> None:
        words = ["run", self.one_head_detector(), self.write("a.bmp", bmp(40, 80, 255))]
        self.assertNotIn("findings", self.call("kvant", *words, "--json"))
        words += ["--anchors", "2,1", "--labels", self.write("names", b"cat\ndog\n")]
        self.assertRegex(self.call("kvant", *words), r"1.000 +1 +20 +55 +40 +65 +dog")
        ((found,),) = json.loads(self.call("kvant", *words, "--json", "--draw", "b.png"))[
            "findings"
        ]
        self.assertEqual((found["label"], found["box"]), ("dog", [20, 55, 40, 65]))
        self.assertEqual((self.folder / "b.png").read_bytes()[16:24], struct.pack(">II", 40, 80))
        self.assertIn("name it .png", self.call("kvant", *words, "--draw", "b.jpg", status=2))
        self.call("kvant", *words[:2], "b.png", "--anchors", "2,1", "--draw", "b.png", status=1)

    @needs_ini
    def test_detector_reads_frames_and_reports_a_cut_one(self) -> None:
        dark, bright = (bytes([luma]) * 64 + b"\x80" * 32 for luma in (16, 235))
        words = [self.one_head_detector(), "-", "--size", "8x8", "--anchors", "2,1"]
        *lines, message = self.call(
            "detect", *words, stdin=dark + bright + dark[:9], status=1
        ).splitlines()
        self.assertEqual([len(json.loads(line)["detections"]) for line in lines], [0, 1])
        self.assertIn("frame 2 is cut off after 9 of 96 bytes", message)


if __name__ == "__main__":
    unittest.main()
