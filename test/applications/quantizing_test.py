"""Runs kvant quantize and kvant compare as a user does."""

import json
import math
import os
import pty
import random
import struct
import subprocess
import unittest

import applications_test as common
from applications_test import bmp, floats, npy


class QuantizingTest(common.ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        noise = random.Random(1)
        weights = [noise.uniform(-1, 1) for _ in range(48 * 3)]
        self.model = self.linear_model("3:4:4", weights, [0, 1, 2], "")
        self.rows = [floats([noise.random() for _ in range(48)]) for _ in range(5)]
        self.write("all.npy", npy((5, 3, 4, 4), b"".join(self.rows)))

    def quantize(self, samples: str, *words: str, status: int = 0) -> str:
        command = ["quantize", self.model, "--calibration", samples, "--output", "q.kvant"]
        return self.call("kvant", *command, *words, status=status)

    def test_a_folder_gives_the_same_file_as_one_array(self) -> None:
        self.assertRegex(self.quantize("all.npy"), r"Weights +588 B +180 B\nTime here .* ms\n")
        first = (self.folder / "q.kvant").read_bytes()
        (self.folder / "a, b/more").mkdir(parents=True)
        self.write("a, b/0.npy", npy((3, 4, 4), self.rows[0]))
        self.write("a, b/1.NPY", npy((2, 1, 3, 4, 4), b"".join(self.rows[1:3])))
        self.write("a, b/more/2.npy", npy((2, 3, 4, 4), b"".join(self.rows[3:])))
        self.write("a, b/._0.npy", b"left by another system")
        self.write("a, b/notes.txt", b"not a sample")
        self.assertEqual(json.loads(self.quantize("a, b", "--json"))["samples"], 5)
        self.assertEqual((self.folder / "q.kvant").read_bytes(), first)

    def test_pictures_calibrate_with_their_normalization(self) -> None:
        (self.folder / "pictures").mkdir()
        self.write("pictures/white.bmp", bmp(8, 8, 255))
        self.quantize("pictures", "--quantize-inputs", "--std", "0.5", "--pixel-range", "255")
        self.assertIn("scale 2,", self.call("kvant", "info", "q.kvant"))

    def test_compare_reports_the_noise(self) -> None:
        figures = {}
        for scheme in ("int4", "int8"):
            self.quantize("all.npy", "--scheme", scheme)
            words = ["compare", self.model, "q.kvant", "all.npy"]
            report = json.loads(self.call("kvant", *words, "--json"))
            figures[scheme] = report["outputs"][0]["snr_db"]
            self.assertRegex(self.call("kvant", *words), r"#+\.* +0.00% +loses most +matmul")
            self.assertAlmostEqual(figures[scheme], self.measured_decibels(), places=2)
        self.assertGreater(figures["int8"], figures["int4"] + 10)

    def measured_decibels(self) -> float:
        outputs = []
        for model in (self.model, "q.kvant"):
            self.call("kvant", "run", model, "all.npy", "--output", "out", "--no-blas")
            data = (self.folder / "out/output_0.npy").read_bytes()
            outputs.append(struct.unpack("<15f", data[-60:]))
        return 20 * math.log10(math.hypot(*outputs[0]) / math.dist(*outputs))

    def test_says_what_it_chose_and_refuses_what_ruins_the_model(self) -> None:
        # The first input dwarfs the others, and has no weight.
        self.model = self.linear_model("1:1:3", [0, 1, 1], [0], "")
        self.write("x.npy", npy((2, 1, 1, 3), floats([2000, 1, 2, -2000, 2, 2])))
        self.assertRegex(
            self.quantize("x.npy"),
            r"All in int8 would keep only .*\n.*\nRaised to float activations: (.*\n)+Answers: ",
        )
        report = json.loads(self.quantize("x.npy", "--json"))
        self.assertEqual([trial["scheme"] for trial in report["rejected"]], ["int8", "dynamic"])
        self.assertEqual((len(report["weights_only_layers"]), report["cosine"]), (1, 1))
        kept = (self.folder / "q.kvant").read_bytes()
        refusal = self.quantize("x.npy", "--scheme", "int8", status=1)
        self.assertRegex(refusal, r"int8 loses .* keeps 0.0 dB .* Name no scheme.* --min-snr")
        self.assertEqual((self.folder / "q.kvant").read_bytes(), kept)
        self.quantize("x.npy", "--scheme", "int8", "--min-snr", "0")

    def test_says_when_the_samples_are_too_few_or_alike(self) -> None:
        def doubts(samples: str) -> str:
            command = [f"{os.environ['PROGRAMS']}/kvant", "quantize", "model.ini", "-o", "q.kvant"]
            command += ["--calibration", samples]
            return subprocess.run(command, cwd=self.folder, capture_output=True, text=True).stderr

        self.write("same.npy", npy((10, 3, 4, 4), self.rows[0] * 10))
        self.write("many.npy", npy((10, 3, 4, 4), b"".join(self.rows * 2)))
        self.assertIn("5 sample(s) are too few", doubts("all.npy"))
        self.assertIn("all alike", doubts("same.npy"))
        self.assertEqual(doubts("many.npy"), "")

    def test_state_is_carried_within_a_file_but_not_between_files(self) -> None:
        self.model = self.folder / "total.kvant"
        subprocess.run([os.environ["RUNNING_TOTAL"], self.model], check=True)
        (self.folder / "clips").mkdir()
        for name in "abc":
            self.write(f"clips/{name}.npy", npy((2, 3, 1, 1), floats([255] * 6)))
        self.quantize("clips", "--quantize-outputs")
        self.assertIn("scale 2,", self.call("kvant", "info", "q.kvant"))

        def clipped(samples: str) -> float:
            report = self.call("kvant", "compare", self.model, "q.kvant", samples, "--json")
            return float(json.loads(report)["outputs"][0]["clipped_share"])

        self.assertEqual(clipped("clips"), 0)
        self.write("long.npy", npy((4, 3, 1, 1), floats([255] * 12)))
        self.assertEqual(clipped("long.npy"), 0.5)

    def test_compare_has_one_memory_limit_for_both_models(self) -> None:
        self.model = self.linear_model("1:1:512", [0.5] * (512 * 320), [0] * 320, "")
        self.call("kvant", "convert", self.model, "-o", "a.kvant")
        self.write("x.npy", npy((1, 1, 1, 512), floats([1] * 512)))
        limit = ["--memory-limit", "1"]
        self.call("kvant", "run", "a.kvant", "x.npy", *limit)
        words = self.call("kvant", "compare", "a.kvant", "a.kvant", "x.npy", *limit, status=1)
        self.assertIn("raise the memory limit", words)

    def test_progress_shows_on_a_terminal(self) -> None:
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [f"{os.environ['PROGRAMS']}/kvant", "quantize", "model.ini", "-o", "q.kvant"]
        command += ["--calibration", "all.npy"]
        subprocess.run(command, cwd=self.folder, stdout=terminal, stderr=terminal, check=True)
        shown = b""
        while b"Answers:" not in shown:
            shown += os.read(screen, 4096)
        self.assertIn(b"100%", shown)

    def test_bad_samples_are_refused_by_name(self) -> None:
        (self.folder / "empty").mkdir()
        spoilt = self.rows[0] + floats([math.nan] * 48)
        for name, content, words in (
            ("empty", None, "empty: the folder has no samples"),
            ("absent.npy", None, "absent.npy: cannot read it"),
            ("none.npy", npy((0, 3, 4, 4), b""), "holds no samples"),
            ("cut.npy", npy((2, 3, 4, 4), self.rows[0]), "cut.npy: it has 192 bytes of data"),
            ("turned.npy", npy((1, 4, 4, 3), self.rows[0]), "expects samples of [any, 3, 4, 4]"),
            (
                "nan.npy",
                npy((2, 3, 4, 4), spoilt),
                "nan.npy, sample 1: element 0 of input 0 is NaN",
            ),
        ):
            if content:
                self.write(name, content)
            self.assertIn(words, self.quantize(name, status=1))
        self.assertFalse((self.folder / "q.kvant").exists())
        words = self.call("kvant", "quantize", self.model, "--output", "q.kvant", status=2)
        self.assertIn("needs --calibration", words)


if __name__ == "__main__":
    unittest.main()
