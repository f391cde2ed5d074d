"""What `device="cuda"` means for each call, command and adapter."""

import _thread
import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cel
from cel._cli import main
from cel._compile.devices import read_device
from cel._compile.fields import CompiledFields
from gpu import stand_in
from gpu.tensors import Tensor
from support import assert_close, random

N = 12
X, Y = random(N), random(N, seed=1)
x = cel.variable("x", N)
MISFIT = cel.norm2(x - cel.sin(cel.parameter("y", Y)))
QUARTIC = MISFIT + cel.sum(x**4)


@pytest.fixture(autouse=True)
def driver():
    stand_in.load()
    yield
    stand_in.clear_fault()


@pytest.fixture(scope="module")
def compiled():
    stand_in.load()
    return cel.compile(MISFIT, device="cuda")


@pytest.fixture
def objective(compiled):
    compiled.bind(y=Y)
    return compiled


def check(objective, at, point=X, y=Y):
    value, gradient = objective.value_and_grad(x=at)
    assert value == pytest.approx(((point - np.sin(y)) ** 2).sum(), rel=1e-12)
    assert_close(np.asarray(gradient["x"]), 2 * (point - np.sin(y)))
    return gradient["x"]


def test_numpy_gives_numpy(objective):
    assert objective.device == "cuda:0"
    assert type(check(objective, X)) is np.ndarray
    assert type(check(objective, list(X))) is np.ndarray


def test_tensors_stay_on_the_device(objective):
    at, y = Tensor(X), Tensor(2 * Y)
    objective.bind(y=y)
    assert type(check(objective, at, y=2 * Y)) is cel.DeviceArray
    with stand_in.counting() as counts:
        _, gradient = objective.value_and_grad(x=at)
    assert (counts["to_device_bytes"], counts["to_host_bytes"]) == (0, 8)
    check(objective, gradient["x"], 2 * (X - np.sin(2 * Y)), 2 * Y)


def test_repeated_calls_allocate_nothing_and_free_all(objective):
    for _ in range(4):
        check(objective, X)
    with stand_in.counting() as counts:
        for scale in range(8):
            check(objective, scale * X, scale * X)
    assert (counts["allocations"], counts["live_bytes"]) == (0, 0)


def test_a_copy_has_its_own_bindings(objective):
    objective.bind(y=Tensor(2 * Y))
    copies = copy.copy(objective), pickle.loads(pickle.dumps(objective))
    objective.bind(y=Y)
    for other in copies:
        assert other.device == "cuda:0"
        check(other, X, y=2 * Y)


def test_any_thread_may_call(objective):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda scale: check(objective, scale * X, scale * X), range(1, 33)))


def test_evaluate():
    assert_close(cel.evaluate(x * Y, x=X, device="cuda"), X * Y)
    value, mask = cel.evaluate([x * Y, x > 0], {"x": Tensor(X)}, device="cuda:0")
    assert (value.device, mask.dtype) == ("cuda:0", bool)
    np.testing.assert_array_equal(np.asarray(mask), X > 0)
    assert_close(cel.evaluate(2 * cel.variable("device", N), device=X), 2 * X)


def test_profile_and_check_gradient_use_the_device(objective):
    rows = objective.profile(x=X)
    assert rows
    assert all(row.calls > 0 and row.bound == "" for row in rows)
    assert "nan" not in repr(rows)
    with stand_in.counting() as counts:
        assert cel.check_gradient(objective, x=X) < 1e-7
    assert counts["launches"] > 0


@pytest.mark.parametrize("steps", [0, 5])
def test_profile_gives_the_lines_and_the_work_of_each_kernel(steps):
    x = cel.variable("x", 4096, np.float32)
    y = cel.iterate(cel.sin, x, steps) if steps else x
    rows = cel.compile(cel.norm2(y - 1), device="cuda").profile(x=np.ones(x.shape))
    heaviest = max(rows, key=lambda row: row.bytes)
    assert heaviest.calls == (steps or 1)
    assert "test_device.py:" in heaviest.lines
    # It reads and writes a few whole fields in each call.
    assert 2 <= heaviest.bytes / (heaviest.calls * 4 * 4096) <= 5
    assert heaviest.flops >= heaviest.calls * 4096


def test_what_a_gpu_lacks_is_refused_by_name(objective, tmp_path):
    for name, value in {"threads": 2, "dispatcher": True, "comm": object()}.items():
        with pytest.raises(cel.Error, match=f"{name} is for the CPU"):
            cel.compile(MISFIT, device="cuda", **{name: value})
    with pytest.raises(cel.Error, match="on cuda:0 cannot be exported"):
        objective.export(tmp_path / "model")
    with pytest.raises(cel.Error, match="compiled already, for cuda:0"):
        cel.minimize(objective, X, device="cpu")
    for name in ("gpu", "cuda:", "cuda:-1", 0):
        with pytest.raises(cel.Error, match="device must be 'cpu', 'cuda' or 'cuda:N'"):
            cel.compile(MISFIT, device=name)


def test_a_failed_kernel_is_an_error(objective):
    stand_in.fail_launch()
    with pytest.raises(cel.Error, match=r"cuda:0.*CUDA_ERROR_LAUNCH_FAILED"):
        objective.value_and_grad(x=X)


def test_a_kernel_that_fails_in_a_solve_is_an_error(objective):
    with pytest.raises(cel.Error, match="CUDA_ERROR_LAUNCH_FAILED"):
        cel.minimize(QUARTIC, X, device="cuda", callback=lambda _: stand_in.fail_launch())


def wave(steps, **options):
    source = cel.variable("source", steps)

    def step(u, pulse):
        u = 0.9 * cel.sin(cel.roll(u, 1, 0)) + cel.pad(pulse[None], (3, N - 4))
        return u, u[5]

    last, trace = cel.iterate(step, x, steps, inputs=source, **options)
    return cel.norm2(last) + cel.norm2(trace - 1)


@pytest.mark.parametrize("memory", [None, 2000])
def test_time_loops(memory):
    f, at = wave(20, memory=memory), {"x": X, "source": random(20)}
    value, gradient = cel.compile(f, device="cuda").value_and_grad(**at)
    expected = cel.compile(f).value_and_grad(**at)
    assert value == pytest.approx(expected[0], rel=1e-12)
    for name in at:
        assert_close(gradient[name], expected[1][name])


def test_ctrl_c_stops_a_long_loop():
    last = cel.iterate(lambda u: cel.sin(cel.roll(u, 1, 0)), x, steps=10**7)
    objective = cel.compile(cel.norm2(last), device="cuda")
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        objective.value_and_grad(x=X)
    assert_close(cel.evaluate(2 * x, x=X, device="cuda"), 2 * X)


@pytest.mark.parametrize(("place", "kind"), [(np.array, np.ndarray), (Tensor, cel.DeviceArray)])
def test_a_solve_answers_where_it_started(place, kind):
    seen, start = [], place(X)
    options = {"bounds": {"x": (-0.2, place(abs(Y)))}, "history": True, "method": "lbfgs"}
    result = cel.minimize(QUARTIC, start, device="cuda", callback=seen.append, **options)
    expected = cel.minimize(QUARTIC, start, **options)
    assert type(result.x["x"]) is type(seen[0].x["x"]) is kind
    assert_close(np.asarray(result.x["x"]), expected.x["x"], 1e-6)
    assert not np.allclose(np.asarray(seen[0].x["x"]), expected.x["x"])
    for name, values in expected.history.items():
        assert result.history[name][-1] == pytest.approx(values[-1], rel=1e-6)
    np.testing.assert_array_equal(start.numpy() if place is Tensor else start, X)
    with pytest.raises(cel.Error, match="the start of variable 'x' is not finite"):
        cel.minimize(QUARTIC, place(X * np.nan), device="cuda")


def test_a_solve_moves_only_sums_while_it_runs():
    big = cel.variable("x", 4096)
    f = cel.sum(cel.cosh(big - cel.parameter("y", random(4096))))
    with stand_in.counting() as counts:
        result = cel.minimize(f, np.zeros(4096), device="cuda", method="lbfgs", max_iterations=8)
    assert result.nit == 8
    assert max(counts["to_device_bytes"], counts["to_host_bytes"]) < 4 * 8 * 4096


@pytest.mark.parametrize("place", [np.array, Tensor])
def test_prox(objective, place):
    def positive(array, step):
        assert isinstance(array, np.ndarray) == (place is np.array)
        return place(np.maximum(np.asarray(array), 0))

    result = cel.minimize(objective, place(X), prox={"x": positive})
    assert_close(np.asarray(result.x["x"]), np.maximum(np.sin(Y), 0), 1e-6)


def test_a_warm_start_crosses_devices():
    f = MISFIT + 0.3 * cel.sum(abs(x[1:] - x[:-1]))
    first = cel.minimize(f, Tensor(X), device="cuda", max_iterations=20)
    second = cel.minimize(f, first, max_iterations=20)
    third = cel.minimize(f, second, device="cuda")
    assert third.fun == pytest.approx(cel.minimize(f, X).fun, rel=1e-5)


def test_a_checkpoint_is_resumed(tmp_path):
    def interrupt(iterate):
        if iterate.nit == 3:
            raise KeyboardInterrupt

    options = {"device": "cuda", "checkpoint": tmp_path, "checkpoint_interval": 0}
    stopped = cel.minimize(QUARTIC, X, method="lbfgs", callback=interrupt, **options)
    assert stopped.stop is cel.Stop.INTERRUPTED
    resumed = cel.minimize(QUARTIC, X, method="lbfgs", max_iterations=2, **options)
    expected = cel.minimize(QUARTIC, X, method="lbfgs", max_iterations=2)
    assert resumed.nit == 2
    assert_close(resumed.x["x"], expected.x["x"], 1e-9)


def test_the_derivative_of_a_solve(objective):
    result = cel.minimize(objective, Tensor(X))
    gradient = cel.implicit_vjp(objective, result, Tensor(X))["y"]
    assert type(gradient) is cel.DeviceArray
    assert_close(np.asarray(gradient), X * np.cos(Y), 1e-7)


def test_compiled_fields_refuse_nan_in_coordinates_on_the_host():
    at = cel.variable("at", (1, 3))
    fields = CompiledFields([cel.interpolate(np.arange(4.0), at)], device=read_device("cuda"))
    assert_close(fields({"at": np.array([[0, 1.5, 3]])})[0], [0, 1.5, 3])
    with pytest.raises(cel.Error, match="NaN in the coordinates, from variable 'at'"):
        fields({"at": np.array([[0, np.nan, 3]])})


def test_torch_with_tensors_on_the_host(objective):
    torch = pytest.importorskip("torch")
    at = torch.tensor(X, requires_grad=True)
    for function in (cel.to_torch(objective), cel.to_torch(cel.sin(x) * Y, device="cuda")):
        with stand_in.counting() as counts:
            assert torch.autograd.gradgradcheck(function.apply, [at])
        assert counts["launches"] > 0
    assert torch.autograd.gradcheck(cel.to_torch(objective, solve={"x0": X}).apply, [at])


@pytest.mark.parametrize("form", ["model.py", "compiled.py", "model/model.mlir"])
def test_the_solve_command(form, tmp_path):
    text = "import cel\nf = cel.norm2(cel.variable('x', 12) - cel.parameter('y', [2.0] * 12))\n"
    (tmp_path / "model.py").write_text(text)
    (tmp_path / "compiled.py").write_text(f"{text}f = cel.compile(f)")
    if form.endswith(".mlir"):
        cel.compile(cel.norm2(x - cel.parameter("y", np.full(N, 2.0)))).export(tmp_path / "model")
    command = ["solve", str(tmp_path / form), "--out", str(tmp_path / "out"), "--device", "cuda"]
    with stand_in.counting() as counts:
        main(command)
    assert counts["launches"] > 0
    assert_close(np.load(tmp_path / "out/x.npy"), np.full(N, 2.0), 1e-9)


@pytest.mark.parametrize(
    ("command", "leading", "options"),
    [("sense", "coil", ["--tv", "0.01"]), ("flow", "encoding,coil", ["--venc", "100"])],
)
def test_the_mri_commands(command, leading, options, tmp_path):
    y, z = np.mgrid[-1:1:16j, -1:1:16j]
    maps = np.stack([1 + y / 2, 1 - y / 2]).astype(np.complex64)
    image = (y**2 + z**2 < 0.6) * np.exp(1j * np.array([0, 1])[:, None, None] * (y**2 + z**2 < 0.1))
    images = np.fft.ifftshift(maps * image[:, None], (-2, -1))
    kspace = np.fft.fftshift(np.fft.fft2(images, norm="ortho"), (-2, -1))
    kspace += 0.01 * random(kspace.shape, complex)
    np.save(tmp_path / "k.npy", kspace if command == "flow" else kspace[1])
    np.save(tmp_path / "maps.npy", maps)
    options = [*options, "--axes", f"{leading},y,x", "--maps", str(tmp_path / "maps.npy")]
    options += ["--maps-axes", "coil,y,x", "--iterations", "60"]
    for device in ("cpu", "cuda"):
        files = [str(tmp_path / name) for name in ("k.npy", f"{device}.npy")]
        with stand_in.counting() as counts:
            main([command, *files, *options, "--device", device])
        assert (counts["launches"] > 0) == (device == "cuda")
    assert_close(np.load(tmp_path / "cuda.npy"), np.load(tmp_path / "cpu.npy"), 1e-2)
