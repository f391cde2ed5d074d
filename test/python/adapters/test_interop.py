"""Other libraries' arrays, the adapters for SciPy and PyTorch, and `cel.ir`."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse.linalg

import cel
from support import assert_close, random

x, z = cel.variable("x", (3, 4)), cel.variable("z", 4, complex)
X, Z = random((3, 4)), random(4, complex, 1)
WEIGHTS = random((3, 4), complex, 2) + 3


@pytest.fixture(scope="module")
def objective():
    return cel.compile(cel.norm2(z - Z) + cel.norm2(cel.sinh(x - X)) + cel.parameter("c", 0.0))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "reversed": lambda a: np.repeat(a[::-1], 2, 0)[::-2],
    "swapped bytes": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "DLPack": OnlyDlpack,
    "strided DLPack": lambda a: OnlyDlpack(np.repeat(a, 2, -1)[..., ::2]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_bits(objective, layout):
    arrange = LAYOUTS[layout]
    expected = objective.value_and_grad(x=2 * X, z=2 * Z)
    np.testing.assert_equal(objective.value_and_grad(x=arrange(2 * X), z=arrange(2 * Z)), expected)
    assert_close(cel.evaluate(cel.parameter("p", arrange(X)) * arrange(Z)), X * Z)


def test_a_dlpack_export_that_fails(objective):
    with pytest.raises(cel.Error, match=r"variable 'x' is not an array: .*byte order"):
        objective.value_and_grad(x=OnlyDlpack(X.astype(">f8")), z=Z)


def test_scipy_finds_the_minimum(objective):
    function = cel.to_scipy(objective)
    start = function.pack(x=0 * X, z=[1, 2j, 0, 0])
    assert start[12:16].tolist() == [1, 0, 0, 2]
    found = scipy.optimize.minimize(function, start, jac=True, method="L-BFGS-B", tol=1e-14)
    assert_close(function.unpack(found.x)["x"], X, 1e-6)
    assert_close(function.unpack(found.x)["z"], Z, 1e-6)
    with pytest.raises(cel.Error, match=r"real vector of shape \(20,\)"):
        function(X)


def test_scipy_gets_doubles_from_a_single_precision_scalar():
    function = cel.to_scipy(abs(cel.variable("s", (), np.complex64) - 1j) ** 2)
    value, gradient = function([1, 3])
    assert (value, gradient.dtype, gradient.tolist()) == (5, np.float64, [2, 4])


@pytest.mark.parametrize("method", ["Newton-CG", "TNC", "BFGS"])
def test_scipy_can_take_differences_of_a_single_precision_model(method):
    s = cel.variable("s", 4, np.float32)
    compiled = cel.compile(cel.sum(cel.cosh(s - cel.parameter("aim", 0.0))))
    function = cel.to_scipy(compiled)
    for aim in (3, 2):
        compiled.bind(aim=aim)
        given = (lambda v: function(v)[0]) if method == "BFGS" else function
        found = scipy.optimize.minimize(given, np.ones(4), jac=given is function, method=method)
        assert_close(found.x, np.full(4, aim), 1e-4)
    assert function.unpack(found.x)["s"].dtype == np.float32


def test_linear_operator_is_the_matrix():
    operator = cel.to_linear_operator(WEIGHTS @ cel.ft(z))
    matrix = WEIGHTS @ np.fft.fft(np.eye(4), norm="ortho")
    assert (operator.shape, operator.dtype) == ((3, 4), complex)
    assert_close(operator @ np.eye(4), matrix)
    assert_close(operator.H @ np.eye(3), matrix.conj().T)


def test_least_squares_for_a_real_image():
    operator = cel.to_linear_operator(cel.ft(WEIGHTS * x), "x")
    data = np.fft.fft2(WEIGHTS * (X + 1j), norm="ortho").ravel()
    assert_close(scipy.sparse.linalg.lsqr(operator, data, 0, 1e-14, 1e-14)[0], X.ravel(), 1e-9)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("map", [np.conj, np.real, lambda z: z + 1e-3j * z[::-1].imag])
def test_a_map_that_is_linear_over_the_reals_is_a_real_matrix(map, dtype):
    y = map(WEIGHTS @ cel.variable("z", 4, dtype))
    with pytest.raises(cel.Error, match=r"only over the reals.*pass as_real=True"):
        cel.to_linear_operator(y)
    operator = cel.to_linear_operator(y, as_real=True)
    columns = [map(WEIGHTS @ unit.view(complex)).copy() for unit in np.eye(8)]
    matrix = np.transpose([column.view(float) for column in columns])
    assert (operator.shape, operator.dtype) == (matrix.shape, np.finfo(dtype).dtype)
    assert_close(operator @ np.eye(8), matrix, 1e-6)
    assert_close(operator.H @ (1j * np.eye(len(matrix))), 1j * matrix.T, 1e-6)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_hessian_of_least_squares_stays_complex(dtype):
    u, v = (cel.variable(name, 4, dtype) for name in "uv")
    operator = cel.to_linear_operator(cel.hvp(cel.norm2(WEIGHTS @ u - 1), u, v), u=Z)
    assert_close(operator @ np.eye(4), 2 * WEIGHTS.conj().T @ WEIGHTS, 1e-6)


@pytest.mark.parametrize("rows", [5, 9])
def test_spectra_from_a_real_variable_are_right_or_refused(rows):
    matrix = random((rows, 7), complex)
    y = matrix @ cel.variable("r", 7)
    operator, linalg = cel.to_linear_operator(y), scipy.sparse.linalg
    expected = np.linalg.svdvals(np.vstack([matrix.real, matrix.imag]))[1::-1]
    assert_close(linalg.eigsh(operator.H @ operator, 2)[0], expected**2, 1e-9)
    assert_close(
        linalg.lsmr(operator, operator @ np.ones(7), 0, 1e-14, 1e-14, maxiter=99)[0],
        np.ones(7),
        1e-9,
    )
    with pytest.raises(cel.Error, match="linear only over the reals"):
        linalg.svds(operator, 2)
    pairs = cel.to_linear_operator(y, as_real=True)
    assert_close(linalg.svds(pairs, 2)[1], expected, 1e-9)


def test_linear_operator_of_a_derivative():
    v = cel.variable("v", x.shape)
    operator = cel.to_linear_operator(cel.jvp(cel.sin(x), x, v), v, x=X)
    for product in (operator.matvec, operator.rmatvec):
        assert_close(product(WEIGHTS.ravel()), (np.cos(X) * WEIGHTS).ravel())


@pytest.mark.parametrize(
    ("y", "message"),
    [(x * x, "'mul' here is nonlinear"), (x * z, r"variables are \['x', 'z'\]"), (x > 0, "mask")],
)
def test_what_is_no_linear_operator(y, message):
    with pytest.raises(cel.Error, match=message):
        cel.to_linear_operator(y)


def test_ir_round_trip_and_passes():
    module = cel.ir.emit(cel.ift(cel.ft(z)))
    assert str(cel.ir.parse(str(module))) == str(module)
    for passes in (
        ["cse,canonicalize"],
        ["--cse", "canonicalize"],
        ["builtin.module(canonicalize)"],
    ):
        assert "cel.ft" not in str(cel.ir.run_passes(str(module), *passes))
    assert "cel.ft" in str(module.run())


def test_ir_marks_objectives():
    assert "cel.objective" in str(cel.ir.emit(x.sum()))
    assert "cel.objective" not in str(cel.ir.emit(x.sum(), objective=False))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cel.ir.parse("\nfunc.func @f( {"), "<input>:2:"),
        (lambda: cel.ir.parse(b""), "expected MLIR text, not bytes"),
        (lambda: cel.ir.run_passes("", "cel-expnad"), "'cel-expnad' does not refer to"),
        (lambda: cel.ir.run_passes("", "cel-check-model"), "expected one func.func"),
    ],
)
def test_ir_errors(call, message):
    with pytest.raises(cel.Error, match=message):
        call()
