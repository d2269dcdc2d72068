"""Signals, threads, forks and exits, each in an interpreter of its own."""

import textwrap

import pytest

START = """
import os, signal, threading, time
import kvant, kvant.onnxruntime, kvant.tflite, models, numpy as np

def later(action):
    threading.Timer(0.2, action).start()

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
"""


@pytest.fixture
def program(python):
    return lambda code: python(code=START + textwrap.dedent(code))


@pytest.mark.parametrize("call", ["runner(n)", "session.run(None, {'rounds': n})"])
def test_ctrl_c_stops_a_run_and_leaves_it_usable(program, call):
    program(f"""
        runner = kvant.Runner(models.counter())
        session = kvant.onnxruntime.InferenceSession(models.counter())
        call = lambda n: {call}[0]
        for handler in (signal.default_int_handler, lambda *_: signal.default_int_handler(2, None)):
            later(interrupt)
            call(np.array(1))
            signal.signal(signal.SIGINT, handler)
            try:
                call(models.ENDLESS)
                assert False
            except KeyboardInterrupt:
                assert call(np.array(3)) == 3
    """)


def test_a_run_goes_on_if_the_handler_raises_nothing_and_can_be_cancelled(program):
    program("""
        runner, seen = kvant.Runner(models.counter()), []

        def handler(*_):
            seen.append(runner(2)[0])
            later(runner.cancel)

        signal.signal(signal.SIGINT, handler)
        later(interrupt)
        try:
            runner(models.ENDLESS)
            assert False
        except kvant.CancelledError:
            assert seen == [2]
    """)


def test_threads_take_turns_on_one_runner(program):
    program("""
        from concurrent.futures import ThreadPoolExecutor
        runner = kvant.Runner(models.identity(models.FLOAT, [None]))
        inputs = [models.noise(1 + 997 * (i % 19), seed=i) for i in range(2000)]
        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(lambda x: np.array_equal(runner(x)[0], x), inputs))
    """)


def test_runners_work_after_a_fork(program):
    program("""
        import multiprocessing
        x = models.noise(4000, 16)
        runner = kvant.Runner(models.two_layers(), threads=2)
        session = kvant.onnxruntime.InferenceSession(models.two_layers())

        def work(rows):
            return runner(x[:rows])[0].tobytes() + session.run(None, {"x": x[:rows]})[0].tobytes()

        expected = [work(rows) for rows in (7, 4000)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(work, [4000, 7, 4000]) == [expected[1], *expected]
        assert work(7) == expected[0]
    """)


def test_a_runner_that_was_busy_at_a_fork_says_so(program):
    program("""
        runner = kvant.Runner(models.counter())
        threading.Thread(target=runner, args=[models.ENDLESS], daemon=True).start()
        time.sleep(0.3)
        if os.fork() == 0:
            try:
                runner(1)
            except kvant.Error as error:
                os._exit(0 if "forked" in str(error) else 1)
            os._exit(1)
        assert os.wait()[1] == 0
    """)


def test_python_may_exit_while_daemon_threads_run(program):
    program("""
        def work():
            runner, x = kvant.Runner(models.two_layers()), models.noise(50, 16)
            while True:
                runner(x)

        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
    """)


def test_the_extension_survives_any_arguments(program):
    program("""
        import random
        from kvant import _native
        model = kvant.Model(models.sum_and_product())
        x = models.noise(1, 2)
        tensor = 0, (1, 2), x, None
        values = [
            None, 0, -1, 2**70, 1.5, b"", "a", (), [], {}, x, tensor,
            (2, (5,), b"", (3, 0, 1, b"", b"x")), (x, x), (0, 9),
            [(1, 2), (1, 2)], ("", "", 1, None, 0),
            model._handle, kvant.Runner(model)._handle, lambda *_: None, True,
        ]
        random.seed(0)
        for name, function in vars(_native).items():
            if name[0] == "_" or name.startswith("save"):
                continue
            count = {"run": 5, "output": 2, "copy_array": 2}.get(name)
            count = count or function.__doc__.count("arg")
            for _ in range(3000):
                try:
                    function(*random.choices(values, k=count))
                except Exception:
                    pass
    """)


def test_a_million_calls_leak_nothing(program):
    program("""
        import ctypes, gc, sys
        class Heap(ctypes.Structure):
            _fields_ = [("field", ctypes.c_size_t * 10)]
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        file, x, codes = models.sum_and_product(), models.noise(1, 2), np.int8([[1, 2, 3, 4]])
        runner, session = kvant.Runner(file), kvant.onnxruntime.InferenceSession(file)
        interpreter = kvant.tflite.Interpreter(model_content=models.dense())
        interpreter.allocate_tensors()

        def held_after(rounds):
            for i in range(rounds):
                runner(x, x)
                session.run(None, {"a": x, "b": x})
                interpreter.set_tensor(2, codes), interpreter.invoke(), interpreter.get_tensor(1)
                if i % 100 == 0:
                    kvant.quantize_per_tensor(x, threads=1).dequantize()
                    kvant.Runner(file, threads=1)(x.tolist(), x)
                    try:
                        runner(x, x[0])
                    except ValueError:
                        pass
            gc.collect()  # which also empties the lists of free objects
            heap = mallinfo().field
            return np.array([heap[4] + heap[7], sys.getallocatedblocks(), sys.getrefcount(x)])

        before = held_after(20_000)
        growth = held_after(200_000) - before
        assert np.all(growth < [20_000, 200, 1]), growth
    """)
