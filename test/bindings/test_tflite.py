import kvant.tflite as ours
import models
import numpy as np
import pytest
from ai_edge_litert import interpreter as theirs
from numpy.testing import assert_array_equal
from same_calls import assert_same, assert_same_failure

X = np.int8([[3, 0, 5, 1], [-2, 4, 1, 1], [1, 1, 9, 0]])
INPUT, SUMS, CODES = 2, 3, 4  # indexes in `models.dense`


def both(scenario):
    def test():
        assert_same(scenario(ours), scenario(theirs))

    return test


def ready(lite, batch=1, **options):
    interpreter = lite.Interpreter(model_content=models.dense(batch), **options)
    interpreter.allocate_tensors()
    return interpreter


def results_for(interpreter, x):
    interpreter.set_tensor(INPUT, x)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


@both
def test_details(lite):
    results = []
    for file in (models.dense(), models.dense(-1)):
        interpreter = lite.Interpreter(model_content=file)
        results += [
            interpreter.get_input_details(),
            interpreter.get_output_details(),
            interpreter.get_tensor_details(),
            interpreter.get_signature_list(),
        ]
    return results


@both
def test_runs(lite):
    interpreter = ready(
        lite, num_threads=2, experimental_op_resolver_type=lite.OpResolverType.BUILTIN
    )
    first = results_for(interpreter, X[:1])
    second = results_for(interpreter, np.asfortranarray(X)[1:2])
    write, read = interpreter.tensor(INPUT), interpreter.tensor(np.int32(CODES))
    write()[0] = X[2]
    interpreter.invoke()
    return first, second, read().copy(), interpreter.get_tensor(INPUT), interpreter.get_tensor(0)


@both
def test_resizing_dynamic_and_fixed_dimensions(lite):
    results = []
    for batch in (-1, 1):
        interpreter = ready(lite, batch)
        for rows in (3, 2, 1, 3):
            interpreter.resize_tensor_input(INPUT, [rows, 4], strict=batch == -1)
            results.append(interpreter.get_input_details())
            interpreter.resize_tensor_input(CODES, [rows, 3])
            interpreter.allocate_tensors()
            results += [results_for(interpreter, X[:rows]), interpreter.get_output_details()]
    return results


@both
def test_inner_tensors(lite):
    plain = lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = ready(
        lite, experimental_preserve_all_tensors=True, experimental_op_resolver_type=plain
    )
    results = results_for(interpreter, X[:1])
    return (
        results,
        interpreter.get_signature_list(),
        [interpreter.get_tensor(x["index"]) for x in interpreter.get_tensor_details()],
    )


@both
def test_signatures(lite):
    interpreter = lite.Interpreter(model_content=models.totals())
    add, scale = map(interpreter.get_signature_runner, ("add", "scale"))
    results = [
        interpreter.get_signature_list(),
        interpreter.num_subgraphs(),
        add(step=np.float32([2])),
    ]
    for size in (3, 1):
        results += [
            scale(list=np.arange(1, 1 + size, dtype=np.float32)),
            scale.get_input_details(),
            scale.get_output_details(),
        ]
        interpreter.reset_all_variables()
        results.append(add(step=np.float32([size])))
    return results, ready(lite).get_signature_runner()(x=X)


@both
def test_variable_tensors_are_reset(lite):
    interpreter = lite.Interpreter(model_content=models.recurrent())
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.float32([[1]]))
    totals = []
    for resets in (False, False, True):
        if resets:
            interpreter.reset_all_variables()
        interpreter.invoke()
        totals.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).item())
    assert totals == [1, 2, 1]


@both
def test_a_derived_class(lite):
    class Derived(lite.Interpreter):
        def __init__(self):
            super().__init__(model_content=models.dense())
            self._model = self._runner = self._file = "its own"

    interpreter = Derived()
    interpreter.allocate_tensors()
    return results_for(interpreter, X[:1])


def resized(lite, shape, **options):
    interpreter = ready(lite)
    interpreter.resize_tensor_input(INPUT, shape, **options)
    return interpreter


@pytest.mark.parametrize(
    "action",
    [
        *(
            lambda lite, x=x: ready(lite).set_tensor(INPUT, x)
            for x in (X, X[0], X[:1].astype(np.uint8), X[:1].tolist(), None)
        ),
        lambda lite: ready(lite).set_tensor(99, X),
        lambda lite: ready(lite).get_tensor(99),
        lambda lite: ready(lite).get_tensor(-1),
        lambda lite: ready(lite).get_tensor("y"),
        lambda lite: ready(lite).get_tensor_details(1),
        lambda lite: lite.Interpreter(model_content=models.dense()).invoke(),
        lambda lite: lite.Interpreter(model_content=models.dense()).set_tensor(INPUT, X[:1]),
        lambda lite: lite.Interpreter(model_content=models.dense()).get_tensor(CODES),
        lambda lite: resized(lite, [3, 4], strict=True),
        lambda lite: resized(lite, [3, 4]).invoke(),
        lambda lite: resized(lite, [1, 5]).allocate_tensors(),
        lambda lite: ready(lite).get_signature_runner("train"),
        lambda lite: ready(lite).get_signature_runner()(z=X),
        lambda lite: ready(lite).get_signature_runner()(),
        lambda lite: ready(lite).get_signature_runner()(x=X.astype(np.float32)),
        lambda lite: lite.Interpreter(model_content=models.totals()).get_signature_runner(),
        lambda lite: lite.Interpreter(),
        lambda lite: lite.Interpreter("absent.tflite"),
        lambda lite: lite.Interpreter(model_content=b"nonsense, and more"),
        lambda lite: ready(lite, num_threads=0),
    ],
)
def test_failures(action):
    assert_same_failure(action, ours, theirs)


def test_a_view_stays_safe_after_a_resize_and_after_its_interpreter():
    interpreter = ready(ours)
    view = interpreter.tensor(INPUT)()
    view[...] = 7
    interpreter.resize_tensor_input(INPUT, [3000, 4])
    interpreter.allocate_tensors()
    interpreter.invoke()
    del interpreter
    assert view.tolist() == [[7] * 4]


def test_the_file_may_go_but_not_change(tmp_path):
    path = tmp_path / "model.tflite"
    for spoil in (path.unlink, lambda: path.write_bytes(b"other")):
        path.write_bytes(models.dense())
        interpreter = ours.Interpreter(path)
        spoil()
        interpreter.resize_tensor_input(INPUT, [3, 4])
        if path.exists():
            with pytest.raises(RuntimeError, match="changed"):
                interpreter.allocate_tensors()
        else:
            interpreter.allocate_tensors()
            assert results_for(interpreter, X)[0].shape == (3, 3)


def test_other_formats_and_delegates():
    interpreter = ours.Interpreter(
        model_content=models.sum_and_product(),
        experimental_delegates=[ours.experimental.load_delegate("libvx_delegate.so")],
    )
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], np.array([[1, 3]], ">f4"))
    interpreter.invoke()
    assert_array_equal(
        interpreter.get_tensor(interpreter.get_output_details()[1]["index"]), [[1, 9]]
    )
    with pytest.raises(ValueError, match="Failed to load delegate"):
        ours.load_delegate("libedgetpu.so.1")
