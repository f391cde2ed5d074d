"""The runtime's threads, in processes with limits and habits of their own."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import cel
from cel import _native, _testing

CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(_native.default_threads() < 2, reason="needs two CPUs")

PRELUDE = """
import os, resource, threading, time
import numpy as np
import cel
from cel import _testing

point = np.linspace(0, 1, 1 << 20)
f = cel.sum(cel.sin(cel.variable("x", point.shape, point.dtype)))

def call(objective):
    '''Checks the answer, and gives the threads that ran kernels.'''
    assert abs(objective.value_and_grad(x=point)[0] / np.sin(point).sum() - 1) < 1e-12
    return sorted({event.thread for event in _testing.trace(objective, x=point)})

def others():
    return [int(task) for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]

def limit_memory(spare):
    pages = int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + spare, -1))
"""


def output_of(script, cpus=CPUS[:2], **variables):
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "KMP_"))}
    # NumPy's BLAS must start no threads of its own.
    clean |= {"PYTHONPATH": str(Path(cel.__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"}
    source = f"import os; os.sched_setaffinity(0, {cpus})" + PRELUDE + textwrap.dedent(script)
    done = subprocess.run(
        [sys.executable, "-c", source], env=clean | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


MASKS = """
    call(cel.compile(f))
    print([sorted(os.sched_getaffinity(task)) for task in [0, *others()]])
"""


@needs_two_cpus
def test_threads_are_pinned_only_when_asked():
    a, b = CPUS[:2]
    assert output_of(MASKS) == str([[a, b], [a, b]])
    assert output_of(MASKS, OMP_PLACES=f"{{{b}}},{{{a}}}", OMP_PROC_BIND="close") == str([[b], [a]])
    primary = {"OMP_PLACES": f"{{{b}}},{{{a}}}", "OMP_PROC_BIND": "primary"}
    assert output_of(MASKS, **primary) == str([[b], [b]])


@needs_two_cpus
def test_pinning_stays_within_the_affinity_mask():
    places = {"OMP_PLACES": "threads", "OMP_PROC_BIND": "spread"}
    assert output_of(MASKS, CPUS[1:2], **places) == str([CPUS[1:2]])
    assert output_of(MASKS, CPUS[1:2], **places, OMP_NUM_THREADS="2") == str([CPUS[1:2]] * 2)


@needs_two_cpus
def test_many_cores_fold_onto_the_cpus_and_a_dispatcher_takes_one():
    script = """
        print(call(cel.compile(f, threads=64)), len(others()))
        print(call(cel.compile(f, dispatcher=True)), len(others()))
        print(call(cel.compile(f, threads=64, dispatcher=True)), len(others()))
    """
    assert output_of(script).splitlines() == ["[0, 1] 1", "[1] 1", "[1, 2] 2"]


@pytest.mark.parametrize(("limit", "threads"), [(1, "[0] [0]"), (3, "[0, 1, 2] [1, 2]")])
def test_fewer_threads_than_asked(limit, threads):
    script = "print(*(call(cel.compile(f, dispatcher=either)) for either in (False, True)))"
    assert output_of(script, OMP_NUM_THREADS="8", OMP_THREAD_LIMIT=str(limit)) == threads


@pytest.mark.parametrize(
    "setting",
    [
        *(f"OMP_NUM_THREADS={text}" for text in ("", "-1", "abc", "1.5", "1,,1", "9" * 14)),
        "OMP_STACKSIZE=1000G",
        "OMP_STACKSIZE=1K",
        "GOMP_CPU_AFFINITY=1,,2",
    ],
)
@needs_two_cpus
def test_odd_openmp_variables_are_ignored(setting):
    assert output_of("print(call(cel.compile(f)))", **dict([setting.split("=")])) == "[0, 1]"


@needs_two_cpus
@pytest.mark.parametrize("setting", ["OMP_PROC_BIND=true", "OMP_PLACES=threads"])
def test_another_openmp_has_pinned_the_main_thread(setting):
    script = """
        import ctypes
        ctypes.CDLL("libgomp.so.1")
        assert len(os.sched_getaffinity(0)) == 1
        print(call(cel.compile(f)), len({min(os.sched_getaffinity(t)) for t in [0, *others()]}))
    """
    assert output_of(script, **dict([setting.split("=")])) == "[0, 1] 2"


# Each would take much longer than the limit. The timer counts this process's own work.
LONG_CALLS = {
    "compile": """
        y = x = cel.variable("x", 1000)
        for _ in range(12_000):
            y = 0.9 * cel.sin(y) + 0.1 * x
        text = _testing.mlir(cel.norm2(y))
        long_call = lambda: cel._native.Program(text, 2)
    """,
    "one operation": """
        x = cel.variable("x", 1_000_000)
        objective = cel.compile(cel.sum(cel.sin(x[:, None] * x)))
        long_call = lambda: objective.value_and_grad(x=np.ones(x.shape))
    """,
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_signal_ends_a_long_call(name):
    script = """
        import signal
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        before = time.process_time()
        try:
            long_call()
        except KeyboardInterrupt:
            print(time.process_time() - before < 5)
        call(cel.compile(f))
    """
    assert output_of(LONG_CALLS[name] + script, CEL_CACHE_DIR="") == "True"


def test_threads_that_cannot_start_are_done_without():
    script = """
        objective = cel.compile(f)
        limit_memory(100 << 20)
        print(len(call(objective)) < 64)
    """
    assert output_of(script, OMP_NUM_THREADS="64") == "True"


def test_a_failed_allocation_is_an_error():
    script = """
        objective = cel.compile(f)
        call(objective)
        big = np.zeros(1 << 26)
        other = cel.compile(cel.sum(cel.sin(cel.variable("x", big.shape, big.dtype))))
        limit_memory(64 << 20)
        try:
            other.value_and_grad(x=big)
        except cel.Error as error:
            print(error)
        call(objective)
    """
    assert "cannot allocate 512.0 MiB" in output_of(script)


@pytest.mark.parametrize("dispatcher", [False, True])
def test_idle_threads_sleep(dispatcher):
    # Left to itself, OpenMP would spin for 200 ms.
    script = f"""
        objective = cel.compile(f, dispatcher={dispatcher})
        objective.value_and_grad(x=point)
        before = time.process_time()
        time.sleep(0.3)
        print(len(others()), time.process_time() - before)
    """
    threads, spent = output_of(script, OMP_NUM_THREADS="2").split()
    assert int(threads) >= 1
    assert float(spent) < 0.05


# Each operation counts itself, then sleeps for as many microseconds as the variable says.
NAPS = """
avop.buffer @nap variable bytes 4 : tensor<i32>
avop.buffer @ran result bytes 400 : tensor<400xi1>
func.func private @usleep(i32) -> i32
func.func @k(%i: index, %nap: memref<1xi32>, %ran: memref<400xi8>) {
  %one = arith.constant 1 : i8
  memref.store %one, %ran[%i] : memref<400xi8>
  %time = affine.load %nap[0] : memref<1xi32>
  %status = func.call @usleep(%time) : (i32) -> i32
  return
}
avop.stream @evaluate { RUNS }
""".replace(
    "RUNS",
    "\n".join(
        f"avop.run @k [{i}] [#avop.box<read @nap at 0 sizes [4] strides [1]>,"
        f" #avop.box<write @ran at {i} sizes [1] strides [1]>]"
        for i in range(400)
    ),
)


@pytest.mark.parametrize("dispatcher", [False, True])
def test_another_python_thread_can_stop_a_long_call(dispatcher):
    """That thread can only run if the call has released the GIL."""
    program, ran = _native.Program(NAPS, 2), np.zeros(400, bool)
    program.set_dispatcher(dispatcher)

    def press():
        while not ran.any():
            os.sched_yield()
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Thread(target=press)
    try:
        presser.start()
        with pytest.raises(KeyboardInterrupt):
            program.run([np.array(100_000, np.int32)], [ran])
    finally:
        presser.join()
        signal.signal(signal.SIGINT, previous)
    assert ran.sum() < 100
    program.run([np.array(0, np.int32)], [ran])
    assert ran.all()


def test_a_call_from_each_thread_of_the_hosts_own_region():
    x = np.linspace(0, 1, 1 << 18)
    objective = cel.compile(cel.sum(cel.variable("x", x.shape, x.dtype) ** 3), threads=2)
    expected, found = objective.value_and_grad(x=x)[0], []
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
        lambda _: found.append(objective.value_and_grad(x=x)[0])
    )
    ctypes.CDLL(_native.__file__).GOMP_parallel(body, None, 3, 0)
    assert found == [expected] * 3


def test_arguments_may_share_memory():
    """Inputs are only read, and a solve works on copies."""
    memory = np.linspace(1, 2, 3000)
    original, (a, b) = memory.copy(), (memory[:2000], memory[1000:])
    x, y = (cel.variable(name, a.shape, a.dtype) for name in "xy")
    objective = cel.compile(cel.norm2(x - 2 * cel.parameter("p", a)) + cel.norm2(y + x))
    _, gradients = objective.value_and_grad(x=a, y=b)
    np.testing.assert_allclose(gradients["x"], 2 * b)
    solved = cel.minimize(objective, {"x": a, "y": b}, bounds={"x": (a, None)})
    np.testing.assert_allclose(solved.x["x"], 2 * a, rtol=1e-4)
    np.testing.assert_allclose(solved.x["y"], -2 * a, rtol=1e-4)
    np.testing.assert_array_equal(memory, original)


def test_a_time_loop_uses_the_dispatcher():
    x = np.linspace(0, 1, 1 << 16)
    f = cel.sum(cel.iterate(cel.sin, cel.variable("x", x.shape, x.dtype), 3))
    objective = cel.compile(f, threads=2, dispatcher=True)
    assert objective.value_and_grad(x=x)[0] == pytest.approx(np.sin(np.sin(np.sin(x))).sum())
    assert min(event.thread for event in _testing.trace(objective, x=x)) == 1
