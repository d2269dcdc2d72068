"""Each input file runs alone, and no command loses a file. PROGRAMS names the programs' folder."""

import json
import os
import resource
import socket
import subprocess
import unittest
from pathlib import Path

from applications_test import BAG, MODEL, DetectorTest, ProgramTest, bmp, floats, npy

KVANT = f"{os.environ['PROGRAMS']}/kvant"
needs_onnx = unittest.skipUnless(os.environ.get("WITH_ONNX"), "ONNX models are switched off")


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protocol buffer of numbered fields."""

    def varint(number: int) -> bytes:
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts.append(varint(number << 3) + varint(value))
        else:
            data = value.encode() if isinstance(value, str) else value
            parts.append(varint(number << 3 | 2) + varint(len(data)) + data)
    return b"".join(parts)


def onnx(operator: str, operands: str, dims: list[int | str], constant: bytes = b"") -> bytes:
    """One operator, from the float input x to y. `operands` has a letter for each, as in "xw>y"."""
    inputs, outputs = operands.split(">")
    shape = message(*((1, message((1 if isinstance(size, int) else 2, size))) for size in dims))
    x = message((1, "x"), (2, message((1, message((1, 1), (2, shape))))))
    node = message(*((1, name) for name in inputs), *((2, name) for name in outputs), (4, operator))
    graph = message((1, node), (11, x), (12, message((1, "y"))))
    graph += message((5, constant)) if constant else b""
    return message((1, 8), (7, graph), (8, message((2, 13))))


class FileTest(ProgramTest):
    def content(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def refuses(self, cause: str, *words: object, program: str = "kvant") -> None:
        before = self.content()
        self.assertIn(cause, self.call(program, *words, status=1))
        self.assertEqual(self.content(), before)

    def names_for(self, path: Path, ending: str = ".kvant") -> list[Path]:
        """A symbolic and a hard link."""
        soft, hard = (self.folder / f"{kind}-{path.name}{ending}" for kind in ("soft", "hard"))
        soft.symlink_to(path)
        os.link(path, hard)
        return [soft, hard]


class RunningTest(FileTest):
    def values(self, *words: object) -> list[float]:
        return list(json.loads(self.call("kvant", "run", *words, "--json"))["outputs"][0]["values"])

    @needs_onnx
    def test_dynamic_quantization_ignores_the_company(self) -> None:
        model = self.write("m.onnx", onnx("DynamicQuantizeLinear", "x>ysz", ["n", 3, 4, 4]))
        pictures = [self.write(f"{grey}.bmp", bmp(4, 4, grey)) for grey in (3, 250, 77)]
        self.assertEqual(self.values(model, *pictures), [255] * (3 * 48))

    def test_state_is_carried_within_an_array_but_not_between_pictures(self) -> None:
        model = self.folder / "total.kvant"
        subprocess.run([os.environ["RUNNING_TOTAL"], model], check=True)
        pictures = [self.write(f"{grey}.bmp", bmp(4, 4, grey)) for grey in (1, 10)]
        self.assertEqual(self.values(model, *pictures, "--std", 1), [1] * 3 + [10] * 3)
        array = self.write("x.npy", npy((2, 3, 1, 1), floats([1, 1, 1, 10, 10, 10])))
        self.assertEqual(self.values(model, array), [1] * 3 + [11] * 3)

    @needs_onnx
    def test_no_layer_sees_another_picture(self) -> None:
        pictures = [self.write(f"{side}.bmp", bmp(side, 4, 9 * side)) for side in (4, 8, 12)]
        shapes: list[list[int | str]] = [["n", 3, 4, 4], ["n", 3, "h", "w"]]
        for dims in shapes:
            model = self.write("max.onnx", onnx("ReduceMax", "x>y", dims))
            self.assertEqual(self.values(model, *pictures, "--std", 1), [36, 72, 108])

    @needs_onnx
    def test_names_the_picture_that_does_not_fit(self) -> None:
        model = self.write("relu.onnx", onnx("Relu", "x>y", [1, 3, "h", "w"]))
        first, wide = self.write("a.bmp", bmp(4, 4, 1)), self.write("wide.bmp", bmp(8, 4, 1))
        self.call("kvant", "run", model, first, "-o", "out")
        self.refuses("wide.bmp: output 'y' has the shape", "run", model, first, wide, "-o", "out")
        self.refuses("relu.onnx: it has another format", "run", model, first, model, "-o", "out")

    def peak_kilobytes(self, *words: object) -> int:
        """Of a program that prints more than a pipe holds, so that it waits to be measured."""
        command = [KVANT, *map(str, words)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=self.folder) as process:
            assert process.stdout is not None
            process.stdout.read(1)
            status = Path(f"/proc/{process.pid}/status").read_text()
            self.write("printed", process.stdout.read())
        self.assertEqual(process.returncode, 0)
        return int(status.split("VmHWM:")[1].split()[0])

    @unittest.skipIf(os.environ.get("WITH_SANITIZER"), "a sanitizer holds on to freed memory")
    def test_many_pictures_take_no_more_memory_than_few(self) -> None:
        model = self.write("m.ini", b"[x]\ntype = input\ninput_shape = 3:64:64\nflatten = true\n")
        self.write("a.bmp", bmp(4, 4, 51))
        for options in (["--json"], ["--json", "-o", "out", "--top", 200], ["--top", 200]):
            few, many = (
                self.peak_kilobytes("run", model, *["a.bmp"] * count, *options)
                for count in (50, 300)
            )
            self.assertLess(many - few, 4000, options)  # 250 outputs take 12,000
        data = (self.folder / "out/output_0.npy").read_bytes()
        self.assertIn(b"(300, 1, 1, 12288, )", data[:128])
        self.assertTrue(data[128:] == data[128:132] * (300 * 12288))

    def test_long_outputs_keep_their_order(self) -> None:
        model = self.write("m.ini", b"[x]\ntype = input\ninput_shape = 20000\n")
        values = [float(i) for i in range(200_000)]
        array = self.write("x.npy", npy((10, 1, 1, 20000), floats(values)))
        self.assertTrue(self.values(model, array) == values)
        self.call("kvant", "run", model, array, "-o", "out")
        self.assertTrue((self.folder / "out/output_0.npy").read_bytes()[128:] == floats(values))
        self.assertEqual(os.listdir(self.folder / "out"), ["output_0.npy"])


class SavingTest(FileTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = self.linear_model("3:1:1", [1, 2, 3, 4, 5, 6], [0, 1], "")
        (self.folder / "samples/deep").mkdir(parents=True)
        self.sample = self.write("samples/deep/a.npy", npy((1, 3, 1, 1), floats([1, 2, 3])))
        self.quantize = ["quantize", self.model, "--calibration", "samples"]

    def test_no_output_replaces_an_input(self) -> None:
        weights = self.folder / "weights.bin"
        for output in [weights, *self.names_for(weights), self.names_for(self.model)[1]]:
            self.refuses("it is an input", "convert", self.model, "-o", output)
            self.refuses("it is an input", *self.quantize, "-o", output)
        soft, hard = self.names_for(self.sample)
        self.refuses("a link to", *self.quantize, "-o", soft)
        self.refuses("a.npy: it is an input", *self.quantize, "-o", hard)
        self.refuses("it is an input", "quantize", self.model, "--calibration", soft, "-o", hard)

    def test_nor_the_settings(self) -> None:
        os.environ["KVANT_CONFIG"] = str(self.write("settings", b"threads = 1\n"))
        self.addCleanup(os.environ.pop, "KVANT_CONFIG")
        self.refuses("it is an input", *self.quantize, "-o", "settings")

    @needs_onnx
    def test_nor_external_data(self) -> None:
        place = message((1, "location"), (2, "w.data"))
        constant = message((1, 2), (2, 1), (8, "w"), (13, place), (14, 1))
        model = self.write("m.onnx", onnx("Add", "xw>y", [2], constant))
        self.write("w.data", floats([1, 2]))
        self.refuses("w.data: it is an input", "convert", model, "-o", "w.data")

    def test_a_kvant_file_may_be_converted_over_itself_but_not_quantized(self) -> None:
        self.call("kvant", "convert", self.model, "-o", "m.kvant")
        outputs = ["m.kvant", *self.names_for(self.folder / "m.kvant")]
        for output in outputs:
            words = ["quantize", "m.kvant", "--scheme", "dynamic", "-o", output]
            self.refuses("it is an input", *words)
        for output in reversed(outputs):
            self.call("kvant", "convert", "m.kvant", "-o", output)
        for _ in range(2):
            self.call("kvant", *self.quantize, "-o", "samples/q.kvant")

    def test_refuses_a_bad_output_before_it_reads_the_model(self) -> None:
        self.write("kept.kvant", b"kept").chmod(0o444)
        for output, cause in {
            "kept.kvant": "it is read-only",
            "m.onnx": "the format that .onnx stands for",
            "m.TFLite": "the format that .TFLite stands for",
            "nowhere/m.kvant": "cannot create it",
            "samples": "Is a directory",
        }.items():
            self.refuses(cause, "convert", "absent", "-o", output)
            self.refuses(cause, "quantize", "absent", "--scheme", "dynamic", "-o", output)

    def test_run_removes_stale_outputs_and_nothing_else(self) -> None:
        (self.folder / "out/output_4.npy").mkdir(parents=True)
        kept = ["output_01.npy", "output_-1.npy", "output_.npy", "output_1.npy.bak", "input_1.npy"]
        for name in [*kept, "output_0.npy", "output_1.npy", "output_12.npy"]:
            self.write(f"out/{name}", b"earlier")
        (self.folder / "out/output_2.npy").symlink_to("input_1.npy")
        self.call("kvant", "run", self.model, self.sample, "-o", "out")
        self.assertCountEqual(
            os.listdir(self.folder / "out"), [*kept, "output_0.npy", "output_4.npy"]
        )

    def test_run_keeps_its_inputs_and_read_only_files(self) -> None:
        labels = self.write("labels", b"a\nb\n")
        (self.folder / "out").mkdir()
        for name in ("output_0.npy", "output_3.npy"):
            output = self.folder / "out" / name
            for source in (self.sample, self.model, self.folder / "weights.bin", labels):
                for link in (os.link, os.symlink):
                    link(source, output)
                    for folder in ("out", "new/../out"):
                        words = [self.model, self.sample, "--labels", labels, "-o", folder]
                        self.refuses("it is an input", "run", *words)
                    output.unlink()
            output.write_bytes(self.sample.read_bytes())
            self.refuses("it is an input", "run", self.model, output, "-o", "out")
            output.chmod(0o444)
            self.refuses("it is read-only", "run", self.model, self.sample, "-o", "out")
            output.unlink()

    def printed(
        self, words: list[object], stdout: int, stderr: int = subprocess.PIPE
    ) -> subprocess.CompletedProcess[bytes]:
        command = [KVANT, *map(str, words)]
        return subprocess.run(command, stdout=stdout, stderr=stderr, cwd=self.folder, check=True)

    def test_standard_output_gets_the_file_alone(self) -> None:
        (self.folder / "link").symlink_to("/dev/stdout")
        for words in (["convert", MODEL], ["convert", MODEL, "--json"], self.quantize):
            self.call("kvant", *words, "-o", "plain.kvant")
            expected = (self.folder / "plain.kvant").read_bytes()
            for name in ("/dev/stdout", "/dev/fd/1", "link"):
                done = self.printed([*words, "-o", name], subprocess.PIPE)
                self.assertTrue(done.stdout == expected)
                self.assertIn(name.encode(), done.stderr)
            command = [*words, "-o", "/dev/stdout"]
            self.assertTrue(
                self.printed(command, subprocess.PIPE, subprocess.STDOUT).stdout == expected
            )
            with self.write("log", b"before").open("a+b") as log:
                self.printed(command, log.fileno())
                log.seek(0)
                self.assertTrue(log.read() == b"before" + expected)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.printed(command, theirs.fileno())
            self.assertTrue(ours.recv(len(expected) + 1) == expected)

    def test_so_does_an_array(self) -> None:
        self.call("kvant", "run", MODEL, BAG, "-o", "plain")
        (self.folder / "output_0.npy").symlink_to("/dev/stdout")
        self.assertEqual(
            self.printed(["run", MODEL, BAG, "-o", "."], subprocess.PIPE).stdout,
            (self.folder / "plain/output_0.npy").read_bytes(),
        )


class DrawingTest(FileTest, DetectorTest):
    def setUp(self) -> None:
        super().setUp()
        self.picture = self.write("a.png", BAG.read_bytes())
        self.words = [self.one_head_detector(), self.picture, "--anchors", "2,1", "--output"]

    def test_replaces_only_a_writable_png_that_it_does_not_read(self) -> None:
        for output in [self.picture, *self.names_for(self.picture, ".png")]:
            self.refuses("it is the input", *self.words, output, program="detect")
        for output in self.names_for(self.folder / "weights.bin", ".png"):
            self.refuses("it is not a PNG file", *self.words, output, program="detect")
        self.refuses("name it .png", *self.words, "b.jpg", program="detect")
        self.write("b.png", BAG.read_bytes()).chmod(0o444)
        self.refuses("read-only", *self.words, "b.png", program="detect")

    def test_replaces_it_whole_or_not_at_all(self) -> None:
        output = self.write("b.png", b"\x89PNG, earlier")
        output.chmod(0o640)
        before = self.content()
        done = subprocess.run(
            [f"{os.environ['PROGRAMS']}/detect", *map(str, self.words), str(output)],
            capture_output=True,
            restore_signals=False,  # Python ignores SIGXFSZ
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        )
        self.assertIn(b"b.png: cannot write it", done.stderr)
        self.assertEqual(self.content(), before)
        self.call("detect", *self.words, self.names_for(output, ".png")[0])
        self.assertEqual(output.read_bytes()[16:24], BAG.read_bytes()[16:24])  # its size
        self.assertEqual(output.stat().st_mode & 0o777, 0o640)

    def test_standard_output_gets_the_picture_alone(self) -> None:
        self.call("detect", *self.words, "b.png")
        command = [f"{os.environ['PROGRAMS']}/detect", *map(str, self.words), "/dev/stdout"]
        done = subprocess.run(command, capture_output=True, check=True)
        self.assertEqual(done.stdout, (self.folder / "b.png").read_bytes())
        self.assertIn("detections", json.loads(done.stderr))


if __name__ == "__main__":
    unittest.main()
