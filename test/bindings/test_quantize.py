import kvant
import models
import numpy as np
import pytest
from models import noise


def saved(model, tmp_path):
    model.save(tmp_path / "model.kvant")
    return (tmp_path / "model.kvant").read_bytes()


def test_any_iterable_of_samples_gives_the_same_model(tmp_path):
    samples = noise(20, 16)

    def from_one_buffer():
        buffer = np.empty((1, 16), np.float32)
        for buffer[0] in samples:
            yield [buffer]

    forms = [
        samples,
        samples.tolist(),
        from_one_buffer(),
        ({"x": x} for x in samples),
        list(samples[:, None].astype(float)),
    ]
    results = [kvant.quantize(models.two_layers(), form) for form in forms]
    assert len({saved(result, tmp_path) for result in results}) == 1
    report = results[0].report
    assert (report.scheme, report.measured_samples, report.float_layers) == ("int8", 5, 0)
    expected, actual = (
        kvant.Runner(model)(samples)[0] for model in (models.two_layers(), results[0])
    )
    snr_db = 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
    assert min(snr_db, report.snr_db) > 30
    # Of so few samples none is held out, so the report is of exactly these.
    few = kvant.quantize(models.two_layers(), samples[:7])
    error = kvant.Runner(few)(samples[:7])[0] - expected[:7]
    exact = 10 * np.log10(np.sum(expected[:7] ** 2) / np.sum(error**2))
    assert few.report.snr_db == pytest.approx(exact, abs=0.01)

    comparison = kvant.compare(models.two_layers(), results[0], iter(samples))
    assert [layer.name for layer in comparison.layers] == ["first", "second"]
    assert comparison.outputs[0].snr_db == pytest.approx(snr_db, abs=0.01)


def test_options():
    model, samples = kvant.Model(models.two_layers()), noise(8, 16)
    assert kvant.quantize(model, scheme="dynamic").report[:2] == ("dynamic", 0)
    codes = kvant.quantize(model, samples, scheme="int8", quantize_inputs=True)
    assert codes.inputs[0].dtype == "int8"
    partly = kvant.quantize(model, samples, keep_float="fir*")
    assert kvant.compare(model, partly, samples).layers[0].dtype == "float32"
    with pytest.raises(kvant.Error, match="dB"):
        kvant.quantize(model, samples, scheme="int8", min_snr_db=90)


def test_a_failure_of_the_samples_comes_through():
    class Failing(list):
        def __getitem__(self, index):
            raise KeyboardInterrupt

    model = kvant.Model(models.two_layers())
    with pytest.raises(KeyboardInterrupt):
        kvant.quantize(model, Failing([0]))
    with pytest.raises(KeyboardInterrupt):
        kvant.compare(model, model, Failing([0]))
    for samples in ([], noise(3, 15), [np.full(16, np.nan)]):
        with pytest.raises(kvant.InvalidArgumentError):
            kvant.quantize(model, samples)
