"""Classifiers and detectors."""

from pathlib import Path

import kvant
import numpy as np
import pytest

DEMO = Path(__file__).parents[2] / "demo"


def test_a_classifier_gives_the_runners_best_classes():
    pixels = np.random.default_rng(1).integers(0, 256, (40, 60, 3), np.uint8)
    recognizer = kvant.Recognizer(DEMO / "fashion.kvant", labels=DEMO / "labels.txt", most=3)
    (scores,) = kvant.Runner(DEMO / "fashion.kvant")(kvant.Frame(pixels))
    found = recognizer(pixels)
    assert recognizer.decoder == "classes"
    best = np.argsort(-scores.ravel(), kind="stable")
    assert [one.class_index for one in found] == best[:3].tolist()
    assert found[0].label == (DEMO / "labels.txt").read_text().splitlines()[found[0].class_index]
    assert found[0].box == (0, 0, 60, 40)
    with pytest.raises(kvant.InvalidArgumentError, match="do not fit the decoder ssd"):
        kvant.Recognizer(DEMO / "fashion.kvant", decoder="ssd")
