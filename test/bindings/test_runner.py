import gc

import kvant
import models
import numpy as np
import pytest
from models import noise
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper


def test_a_model_describes_itself(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(models.sum_and_product())
    model = kvant.Model(path)
    assert [(x.name, x.dtype, x.shape, x.dim_names) for x in model.inputs] == [
        ("a", "float32", (None, 2), ("rows", "")),
        ("b", "float32", (None, 2), ("", "")),
    ]
    assert model.metadata == {"names": b"{0: 'cat', 1: 'dog'}"}
    assert model.labels() == ["cat", "dog"]
    (tmp_path / "labels.txt").write_text("one\r\ntwo\r\n")
    assert model.labels(tmp_path / "labels.txt") == ["one", "two"]
    assert kvant.Model(models.dense()).inputs[0].quantization == kvant.Quantization(0.5, 1)


def test_inputs_go_by_place_or_name_and_shapes_follow():
    runner = kvant.Runner(models.sum_and_product())
    for rows in (3, 1, 0, 3):
        a, b = noise(rows, 2), noise(rows, 2, seed=1)
        for outputs in (runner(a, b), runner(b=b, a=a), runner(a, b=b), runner({"a": a, "b": b})):
            assert_array_equal(outputs[0], a + b)
            assert_array_equal(outputs["product"], a * b)
            assert list(outputs.by_name()) == ["sum", "product"]


def test_a_result_outlives_later_runs_and_the_runner():
    runner = kvant.Runner(models.identity(models.FLOAT, [None]))
    inputs = [noise(size, seed=size) for size in (20_000, 20_000, 5, 300_000)]
    results = [runner(x)[0] for x in inputs]
    del runner
    gc.collect()
    for x, y in zip(inputs, results, strict=True):
        assert_array_equal(x, y)
        assert y.flags.writeable and not np.shares_memory(x, y)


def awkward_forms(x):
    read_only = x.copy()
    read_only.flags.writeable = False
    misaligned = np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    reversed_rows = x[::-1].copy()[::-1]
    return [
        np.asfortranarray(x),
        read_only,
        misaligned,
        reversed_rows,
        x.astype(x.dtype.newbyteorder()),
        x.astype(np.float64),
        x.tolist(),
    ]


@pytest.mark.parametrize("rows", [3, 1500])
def test_any_form_of_an_array_gives_the_same_bits(rows):
    runner, x = kvant.Runner(models.two_layers()), noise(rows, 16)
    expected = runner(x)[0]
    for form in awkward_forms(x):
        assert_array_equal(runner(form)[0], expected)


def test_an_input_is_not_read_past_its_last_page(python):
    python(
        code="""
        import ctypes, mmap, kvant, models, numpy as np
        size = 16 * mmap.PAGESIZE
        memory = mmap.mmap(-1, size + mmap.PAGESIZE)
        floats = np.frombuffer(memory, np.float32, size // 4)
        end = ctypes.c_void_p(floats.ctypes.data + size)
        assert ctypes.CDLL(None).mprotect(end, mmap.PAGESIZE, 0) == 0
        runner = kvant.Runner(models.two_layers(width=7))
        for spare in range(40):
            floats[:] = np.nan
            x = floats[floats.size - spare - 7 * 1400 : floats.size - spare].reshape(-1, 7)
            x[...] = models.noise(1400, 7)
            assert np.array_equal(runner(x)[0], runner(np.asfortranarray(x))[0])
    """
    )


@pytest.mark.parametrize("name", models.TYPES)
def test_every_type_passes_unchanged(name):
    x = (
        np.array([0, 1, 1, 0], name)
        if name == "bool"
        else np.array([0, 1, 100, (np.finfo if "float" in name else np.iinfo)(name).max], name)
    )
    (y,) = kvant.Runner(models.identity(helper.np_dtype_to_tensor_dtype(x.dtype), [4]))(x)
    assert y.dtype == x.dtype
    assert_array_equal(y, x)


def test_types_that_numpy_lacks_and_odd_booleans():
    assert kvant.Runner(models.identity(TensorProto.BFLOAT16, [2]))([1.5, 1.001])[0].tolist() == [
        1.5,
        1,
    ]
    assert kvant.Runner(models.identity(TensorProto.INT4, [3]))([-8, 7, 1])[0].tolist() == [
        -8,
        7,
        1,
    ]
    (y,) = kvant.Runner(models.identity(models.BOOL, [2]))(np.uint8([0, 9]).view(bool))
    assert y.view(np.uint8).tolist() == [0, 1]


def test_real_numbers_are_quantized_and_dequantized():
    x = np.float32([[1, -0.5, 2, 0]])
    expected = np.maximum(x @ (models.WEIGHTS * [[1], [2], [1]]).T, 0)
    codes = np.int8(x * 2 + 1)
    runner = kvant.Runner(models.dense())
    for given in (
        x,
        codes,
        kvant.QuantizedTensor(codes, 0.5, 1),
        kvant.quantize_per_tensor(x, 0.25),
    ):
        assert_array_equal(runner(given)["y"], expected)
    assert_array_equal(
        kvant.Runner(models.dense(), dequantize=False)(x)["y:0"],
        np.int8(expected * 2 - 3),
        strict=True,
    )
    assert_array_equal(runner([[1, 2, 3, 4]])[0], runner([[1.0, 2, 3, 4]])[0])
    with pytest.raises(ValueError, match="holds uint8; expected int8 codes"):
        runner(np.zeros((1, 4), np.uint8))


def test_entries_share_their_state():
    add = kvant.Runner(models.totals())
    assert add.model.entries == ["add", "scale"]
    scale = add.entry("scale")
    assert add([2])[0] == 3
    assert scale([1, 2])[0].tolist() == [3, 6]
    assert add.entry("scale")([1, 2, 3])[0].tolist() == [3, 6, 9]
    add.reset()
    del add
    assert scale([1, 2])[0].tolist() == [1, 2]


def test_other_input_shapes_and_inner_tensors():
    runner = kvant.Runner(kvant.Model(models.dense(), input_shapes=[(None, 4)]))
    assert runner(noise(5, 4))[0].shape == (5, 3)
    model = kvant.Model(models.two_layers(), keep_inner_tensors=True)
    assert [(x.name, x.is_inner) for x in model.outputs] == [
        ("y", False),
        ("sums", True),
        ("hidden", True),
    ]
    outputs = kvant.Runner(model)(noise(2, 16))
    np.testing.assert_allclose(outputs["sums"], noise(2, 16) @ noise(16, 32, seed=1), atol=1e-5)
    assert_array_equal(outputs["hidden"], np.maximum(outputs["sums"], 0))
    unknown_rank = models.identity(models.FLOAT, None)
    assert kvant.Runner(kvant.Model(unknown_rank, input_shapes=[(None,)]))([1, 2])[0].tolist() == [
        1,
        2,
    ]


def test_a_profile_has_each_layer():
    layers = kvant.Runner(models.two_layers()).profile(noise(4, 16), runs=3)
    assert [(x.name, x.multiply_accumulates) for x in layers] == [
        ("first", 4 * 16 * 32),
        ("second", 4 * 32 * 8),
    ]
    assert all(x.seconds > 0 and "gemm" in x.kernel for x in layers)


def test_a_profile_has_layers_whose_shapes_depend_on_the_data():
    file = models.onnx_file(
        [
            models.node("Compress", ["x", "keep"], ["rows"], axis=0),
            models.node("MatMul", ["rows", "w"], ["y"]),
        ],
        [models.port("x", models.FLOAT, [3, 2]), models.port("keep", models.BOOL, [3])],
        [models.port("y", models.FLOAT, [None, 5])],
        {"w": noise(2, 5)},
    )
    last = kvant.Runner(file).profile(noise(3, 2), [1, 0, 1])[-1]
    assert (last.shapes, last.multiply_accumulates) == ("[2, 2] > [2, 5]", 20)
    assert "gemm" in last.kernel


def test_settings_and_seeds():
    assert kvant.Runner(models.dense(), backend="reference").backend.startswith("reference")
    assert "3 threads" in kvant.Runner(models.dense(), backend="cpu", threads=3).backend
    dice = models.onnx_file(
        [models.node("RandomUniform", [], ["y"], shape=[4])],
        [],
        [models.port("y", models.FLOAT, [4])],
    )
    first, same, other = (kvant.Runner(dice, seed=seed)()[0].tolist() for seed in (1, 1, 2))
    assert first == same != other


def test_frames():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    runner = kvant.Runner(models.identity(TensorProto.UINT8, [1, 4, 6, 3]))
    padded = np.pad(pixels.reshape(4, 18), [(0, 0), (0, 2)]).tobytes()
    for frame in (
        kvant.Frame(pixels),
        kvant.Frame(pixels[..., ::-1], "bgr"),
        kvant.Frame(padded, "rgb", 6, 4, stride=20),
    ):
        assert_array_equal(runner(frame)[0][0], pixels)
    luma, chroma = pixels[..., 0], np.full((2, 6), 128, np.uint8)
    for planes in (np.vstack([luma, chroma]), [luma, chroma]):
        assert_array_equal(
            runner(kvant.Frame(planes, "nv12", color_space="bt601_full"))[0][0, ..., 1], luma
        )

    (dynamic,) = kvant.Model(models.identity(models.FLOAT, [None, 3, None, None])).inputs
    array, _ = dynamic.from_frame(kvant.Frame(pixels), mean=100, deviation=[2, 4, 8])
    assert_array_equal(array[0], ((pixels - 100.0) / [2, 4, 8]).transpose(2, 0, 1))
    array, mapping = dynamic.from_frame(
        kvant.Frame(pixels), fit="letterbox", size=(12, 12), padding=255
    )
    assert array.shape == (1, 3, 12, 12) and np.all(array[..., 0, :] == 1)
    assert (mapping.x(12), mapping.y(2)) == (6, 0)


def test_failures_have_the_class_of_their_status(tmp_path):
    runner, x = kvant.Runner(models.sum_and_product()), noise(1, 2)
    whole = kvant.Runner(models.identity(TensorProto.INT32, [1]))
    unknown = models.onnx_file(
        [models.node("Guess", [], ["y"])], [], [models.port("y", models.FLOAT, [])]
    )
    invalid = kvant.InvalidArgumentError
    for kind, words, action in [
        (FileNotFoundError, "absent.onnx", lambda: kvant.Model(tmp_path / "absent.onnx")),
        (kvant.FileError, "directory|folder", lambda: kvant.Model(tmp_path)),
        (kvant.BadFileError, "not a model", lambda: kvant.Model(b"nonsense")),
        (kvant.UnsupportedError, "Guess", lambda: kvant.Model(unknown)),
        (kvant.LimitError, "limit", lambda: kvant.Model(models.two_layers(), memory_limit=100)),
        (invalid, "zero byte", lambda: kvant.Model("a\0b")),
        (invalid, "abacus", lambda: kvant.Runner(runner.model, backend="abacus")),
        (TypeError, "thread", lambda: kvant.Runner(runner.model, thread=1)),
        (invalid, "takes 'a', 'b'", lambda: runner(x)),
        (invalid, "no input 'c'", lambda: runner(a=x, c=x)),
        (invalid, "twice", lambda: runner(x, a=x)),
        (invalid, r"\[2\]; expected \[rows, 2\]", lambda: runner(x[0], x)),
        (invalid, "do not broadcast", lambda: runner(noise(2, 2), noise(3, 2))),
        (invalid, "expected real numbers", lambda: runner("text", x)),
        (invalid, "expected int32", lambda: whole([0.5])),
        (invalid, "int32 holds", lambda: whole([2**31])),
        (invalid, "no output 'z'", lambda: runner(x, x)["z"]),
        (
            invalid,
            "bytes",
            lambda: kvant.Runner(models.identity(models.FLOAT, [1, 2, 2, 3]))(
                kvant.Frame(bytes(5), "rgb", 2, 2)
            ),
        ),
    ]:
        with pytest.raises(kind, match=words):
            action()
    assert_array_equal(runner(x, x)[0], 2 * x)
