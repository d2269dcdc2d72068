import pickle

import kvant
import numpy as np
import pytest
from models import noise
from numpy.testing import assert_allclose, assert_array_equal

RANGES = {
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
}


def spread(parameters, tensor):
    """One for each element."""
    axis, block = tensor.quantization.axis, tensor.quantization.block_size
    if block is not None:
        return np.repeat(parameters, block, axis).take(range(tensor.shape[axis]), axis)
    return parameters if axis is None else np.expand_dims(parameters, 1 - axis)


def in_every_scheme(x, dtype, **options):
    return [
        kvant.quantize_per_tensor(x, dtype=dtype, **options),
        kvant.quantize_per_channel(x, axis=0, dtype=dtype, **options),
        kvant.quantize_per_channel(x, axis=-1, dtype=dtype, **options),
        kvant.quantize_per_block(x, block_size=4, dtype=dtype, **options),
        kvant.quantize_per_block(x, axis=0, block_size=2, dtype=dtype, **options),
    ]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("dtype", RANGES)
def test_chosen_scales_cover_the_values_and_codes_follow_the_formula(dtype, symmetric):
    x = noise(3, 9) * np.float32([[1], [100], [0.01]])
    for tensor in in_every_scheme(x, dtype, symmetric=symmetric):
        scale, zero_point = spread(tensor.scale, tensor), spread(tensor.zero_point, tensor)
        assert_array_equal(tensor.codes, np.clip(np.rint(x / scale) + zero_point, *RANGES[dtype]))
        assert_array_equal(
            np.asarray(tensor), np.float32(tensor.codes - zero_point) * scale, strict=True
        )
        assert np.all(abs(tensor.dequantize() - x) <= 0.51 * scale)
        assert np.all(scale <= abs(x).max() * 2.3 / np.ptp(RANGES[dtype]))


def test_the_three_forms_of_quantize_per_tensor():
    a, b = np.float32([-1, 0, 2.5]), np.float32([10, 20])
    assert kvant.quantize_per_tensor([-1, 0, 2.5], 0.1, 10, np.uint8).codes.tolist() == [0, 10, 35]
    assert kvant.quantize_per_tensor(
        a, np.array([0.1]), np.array([10]), "uint8"
    ).codes.tolist() == [0, 10, 35]
    both = kvant.quantize_per_tensor([a, b], [0.1, 0.5], [10, 0], "uint8")
    assert [x.codes.tolist() for x in both] == [[0, 10, 35], [20, 40]]


def test_files_and_pickles_keep_every_scheme(tmp_path):
    tensors = {
        f"{dtype} {i}": x
        for dtype in RANGES
        for i, x in enumerate(in_every_scheme(noise(3, 9), dtype))
    }
    plain = {
        "half": np.float16([[1, 2]]).T,
        "scalar": np.array(2**40, ">i8"),
        "empty": np.zeros((0, 2), bool),
    }
    kvant.save(tmp_path / "weights.kvant", tensors | plain)
    loaded = pickle.loads(pickle.dumps(kvant.load(tmp_path / "weights.kvant")))
    assert loaded.keys() == (tensors | plain).keys()
    for name, x in tensors.items():
        assert (loaded[name].dtype, loaded[name].quantization) == (x.dtype, x.quantization)
        assert_array_equal(loaded[name].codes, x.codes, strict=True)
    for name, array in plain.items():
        assert_array_equal(loaded[name], array.astype(array.dtype.name), strict=True)


def test_computing_on_codes():
    x = kvant.QuantizedTensor(np.uint8([[0, 30]]), 0.1, 10)
    w = kvant.QuantizedTensor([[4], [7]], 0.25, dtype="int4")
    assert kvant.leaky_relu(x, 0.2).codes.tolist() == [[8, 30]]
    assert kvant.leaky_relu(x, 0.2, kvant.Quantization(0.05), "int8").codes.tolist() == [[-4, 40]]
    assert_allclose(kvant.matmul(x, w), [[2.5]], rtol=1e-6)
    assert kvant.matmul(x, w, kvant.Quantization([0.5], axis=-1)).codes.tolist() == [[5]]
    assert kvant.requantize(
        x, kvant.choose_quantization(-127, 127, symmetric=True)
    ).codes.tolist() == [[-1, 2]]


def test_fake_quantization():
    x = [-2, 0.3, 1.7, 9]
    assert kvant.fake_quantize(x, -1, 6, bits=3).tolist() == [-1, 0, 2, 6]
    assert kvant.fake_quantize([x, x], None, [3, 6], bits=3, axis=0).tolist() == [
        [-2, 0, 2, 3],
        [-2, 0, 2, 6],
    ]
    dx, dmin, dmax = kvant.fake_quantize_gradients(x, [1, 2, 3, 4], -1, 6, bits=3)
    assert (dx.tolist(), dmin.item(), dmax.item()) == ([0, 2, 3, 0], 1, 4)


@pytest.mark.parametrize(
    "action",
    [
        lambda: kvant.quantize_per_tensor([1], 0.0),
        lambda: kvant.quantize_per_tensor([1], np.nan),
        lambda: kvant.quantize_per_tensor([1, np.nan]),
        lambda: kvant.quantize_per_tensor([1], 1, 200, "int8"),
        lambda: kvant.quantize_per_tensor([1], 1, 0.5),
        lambda: kvant.quantize_per_tensor([1], zero_point=3),
        lambda: kvant.quantize_per_tensor([1], [1, 2]),
        lambda: kvant.quantize_per_tensor([1], 1, dtype="float32"),
        lambda: kvant.quantize_per_tensor([noise(2), noise(3)], [1]),
        lambda: kvant.quantize_per_channel(noise(2, 3), [1, 2, 3], axis=0),
        lambda: kvant.quantize_per_channel(noise(2, 3), axis=2),
        lambda: kvant.quantize_per_block(noise(2, 6), np.ones((3, 2)), block_size=2),
        lambda: kvant.quantize_per_block(noise(2, 6), block_size=0),
        lambda: kvant.QuantizedTensor([8], 1, dtype="int4"),
        lambda: kvant.QuantizedTensor([0.5], 1),
        lambda: kvant.QuantizedTensor(np.int8([1, 2]), [1, 2, 3], axis=0),
        lambda: kvant.fake_quantize([1], 2, 1),
        lambda: kvant.matmul(noise(2, 3), noise(2, 3)),
    ],
)
def test_what_does_not_add_up_is_refused(action):
    with pytest.raises(kvant.InvalidArgumentError):
        action()
