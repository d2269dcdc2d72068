import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kvant.onnxruntime as ours
import models
import numpy as np
import onnxruntime as theirs
import pytest
from models import noise
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from same_calls import assert_same, assert_same_failure

A, B = noise(3, 2), noise(3, 2, seed=1)
FEED = {"a": A, "b": B}


def both(scenario):
    """Makes a test of a function whose results must be the same on the two modules."""

    def test():
        assert_same(scenario(ours), scenario(theirs))

    return test


def session_of(ort, *arguments, **named):
    return ort.InferenceSession(models.sum_and_product(), *arguments, **named)


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@both
def test_descriptions(ort):
    session = session_of(ort, providers=["CPUExecutionProvider"])
    facts = (
        "producer_name graph_name graph_description domain description version custom_metadata_map"
    )
    return (
        described(
            session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
        ),
        [getattr(session.get_modelmeta(), name) for name in facts.split()],
        session.get_providers(),
        session.get_provider_options(),
        ort.InferenceSession(models.counter()).get_modelmeta().version,
    )


@both
def test_runs(ort):
    session = session_of(ort)
    return [
        session.run(None, FEED),
        session.run([], {"b": B[:1], "a": A[:0]}),
        session.run(["product", "sum"], {"a": A.tolist(), "b": [[1, 2]]}),
        session.run(
            output_names=("sum",),
            input_feed={"a": np.asfortranarray(A), "b": np.broadcast_to(B[0], (3, 2))},
        ),
        session.run(None, {"a": ort.OrtValue.ortvalue_from_numpy(A), "b": B}, ort.RunOptions()),
        ort.InferenceSession(models.counter()).run(None, {"rounds": np.array(5)}),
    ]


@both
def test_types(ort):
    results = []
    for name in models.TYPES:
        x = np.array([0, 1], name)
        session = ort.InferenceSession(
            models.identity(helper.np_dtype_to_tensor_dtype(x.dtype), [2])
        )
        value = ort.OrtValue.ortvalue_from_numpy(x)
        results += [
            described(session.get_inputs()),
            session.run(None, {"x": x}),
            value.data_type(),
            value.element_type(),
        ]
    return results


@both
def test_strings_and_maps_of_a_classifier(ort):
    results = []
    for labels, kind in (
        ({"classlabels_strings": ["no", "yes\nsir"]}, TensorProto.STRING),
        ({"classlabels_int64s": [4, 9]}, models.INT64),
    ):
        own = {key.replace("int64s", "ints"): value for key, value in labels.items()}
        row = helper.make_map_type_proto(kind, helper.make_tensor_type_proto(models.FLOAT, []))
        file = models.onnx_file(
            [
                models.node(
                    "LinearClassifier",
                    ["x"],
                    ["label", "scores"],
                    domain="ai.onnx.ml",
                    coefficients=[1.0, 0, 0, 1],
                    intercepts=[0.0, 0],
                    **own,
                ),
                models.node("ZipMap", ["scores"], ["rows"], domain="ai.onnx.ml", **labels),
            ],
            [models.port("x", models.FLOAT, [None, 2])],
            [
                models.port("label", kind, [None]),
                helper.make_value_info("rows", helper.make_sequence_type_proto(row)),
            ],
        )
        session = ort.InferenceSession(file)
        results += [described(session.get_outputs()), session.run(None, {"x": A})]
    return results


@both
def test_options(ort):
    options = ort.SessionOptions()
    names = [
        name
        for name in dir(theirs.SessionOptions)
        if name[0] != "_" and not callable(getattr(theirs.SessionOptions(), name))
    ]
    defaults = [getattr(getattr(options, name), "value", getattr(options, name)) for name in names]
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("rows", 3)
    session = session_of(
        ort,
        sess_options=options,
        providers=[("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})],
    )
    session.set_providers(["CPUExecutionProvider"])
    entry = session.get_session_options().get_session_config_entry(
        "session.intra_op.allow_spinning"
    )
    return (
        defaults,
        entry,
        described(session.get_inputs()),
        session.run(None, FEED),
        session.end_profiling(),
    )


@both
def test_values_and_binding(ort):
    session, a, product = session_of(ort), A.copy(), np.zeros((3, 2), np.float32)
    value = ort.OrtValue.ortvalue_from_numpy(a)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", value)
    binding.bind_input("b", "cpu", 0, np.float32, B.shape, B.ctypes.data)
    binding.bind_output("product", "cpu", 0, np.float32, product.shape, product.ctypes.data)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    value.update_inplace(2 * A)
    total = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding.bind_ortvalue_output("sum", total)
    session.run_with_iobinding(binding)
    values = session.run_with_ort_values(["sum"], {"a": value, "b": value})
    facts = value.shape(), value.device_name(), value.is_tensor(), value.data_ptr() == a.ctypes.data
    return first, product, total.numpy(), [x.numpy() for x in binding.get_outputs() + values], facts


@both
def test_what_the_original_lets_pass(ort):
    class Derived(ort.InferenceSession):
        def __init__(self):
            super().__init__(models.sum_and_product(), {})
            self._model = self._input_names = "its own"

        def run(self):
            binding = self.io_binding()
            (
                binding.bind_cpu_input("a", A),
                binding.bind_cpu_input("b", B),
                binding.bind_output("sum"),
            )
            self.run_with_iobinding(binding)
            return binding.copy_outputs_to_cpu()

    cpu = "CPUExecutionProvider"
    return (
        Derived().run(),
        [
            session_of(ort, providers=odd, provider_options=[]).get_providers()
            for odd in (cpu, {cpu}, [None], [[cpu, {}]])
        ],
        session_of(ort).run(None, FEED | {"c": None}),
        ort.InferenceSession(models.counter()).run(None, {"rounds": np.array([5])}),
        described(session_of(ort)._inputs_meta),
    )


def bound(ort, output):
    session = session_of(ort)
    binding = session.io_binding()
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    if output is not None:
        binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(output))
    session.run_with_iobinding(binding)


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    return options


def gather(ort):
    ports = [models.port("x", models.FLOAT, [3, 2]), models.port("i", models.INT64, [1])]
    file = models.onnx_file(
        [models.node("Gather", ["x", "i"], ["y"])], ports, [models.port("y", models.FLOAT, [1, 2])]
    )
    ort.InferenceSession(file).run(None, {"x": A, "i": np.array([3])})


@pytest.mark.parametrize(
    "action",
    [
        *(
            lambda ort, a=a: session_of(ort).run(None, {"a": a, "b": B})
            for a in (A.astype(float), A[0], A.T, A[:2], None, "text", 1.0)
        ),
        lambda ort: session_of(ort).run(None, {"a": A}),
        lambda ort: session_of(ort).run(None, {"a": A, "c": B}),
        lambda ort: session_of(ort).run(None, FEED | {"c": B}),
        lambda ort: session_of(ort).run(None, [A, B]),
        lambda ort: session_of(ort).run(["z"], FEED),
        lambda ort: session_of(ort).run("sum", FEED),
        lambda ort: session_of(ort).run(None, FEED, terminated(ort)),
        lambda ort: session_of(ort).io_binding().bind_cpu_input("c", A),
        lambda ort: bound(ort, None),
        lambda ort: bound(ort, A[:1].copy()),
        gather,
        lambda ort: ort.InferenceSession("absent.onnx"),
        lambda ort: ort.InferenceSession(b"nonsense"),
        lambda ort: ort.InferenceSession(5),
        lambda ort: ort.InferenceSession(models.sum_and_product().replace(b"Mul", b"Mux")),
        lambda ort: ort.SessionOptions().get_session_config_entry("absent"),
        lambda ort: setattr(ort.SessionOptions(), "threads", 1),
    ],
)
def test_failures(action):
    assert_same_failure(action, ours, theirs)


def test_other_byte_orders_and_providers():
    session = session_of(
        ours,
        providers=["TensorrtExecutionProvider", "CUDAExecutionProvider"],
        provider_options=[{}, {}],
    )
    assert session.get_providers()[-1] == "CPUExecutionProvider"
    assert_array_equal(session.run(["sum"], {"a": A.astype(">f4"), "b": B})[0], A + B)


def test_options_that_would_change_results_are_errors():
    for action in (
        lambda: ours.SessionOptions().add_initializer("w", ours.OrtValue.ortvalue_from_numpy(A)),
        lambda: ours.SessionOptions().register_custom_ops_library("libops.so"),
        lambda: ours.RunOptions().add_active_adapter(None),
    ):
        with pytest.raises(ours.capi.onnxruntime_pybind11_state.NotImplemented):
            action()


def test_files_that_options_ask_for(tmp_path):
    options = ours.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    session = session_of(ours, options)
    session.run(None, FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["cat"] for event in events] == ["Session", "Node", "Node"]
    assert_same(
        theirs.InferenceSession(tmp_path / "optimized.onnx").run(None, FEED),
        session.run(None, FEED),
    )


def test_threads_run_one_session_at_once():
    session = ours.InferenceSession(models.two_layers())
    feeds = [{"x": noise(1 + 37 * (i % 23), 16, seed=i)} for i in range(200)]
    with ThreadPoolExecutor(6) as pool:
        assert_same(
            list(pool.map(lambda feed: session.run(None, feed), feeds)),
            [session.run(None, feed) for feed in feeds],
        )


def test_a_run_goes_on_beside_an_endless_one_until_that_is_terminated():
    session, options = ours.InferenceSession(models.counter()), ours.RunOptions()
    ended, failures = threading.Event(), []
    session.run_async(
        None,
        {"rounds": models.ENDLESS},
        lambda _, data, error: (data.append(error), ended.set()),
        failures,
        options,
    )
    time.sleep(0.1)
    assert session.run(None, {"rounds": np.array(3)}) == [3]
    options.terminate = True
    assert ended.wait(60) and "cancelled" in failures[0]
