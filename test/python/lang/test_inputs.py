"""Other libraries' arrays, in each place where CEL takes an array."""

import array
import operator
import tempfile

import numpy as np
import pytest

import cel
from cel._testing import interpret
from support import assert_close, random

x, X = cel.variable("x", (3, 3)), random((3, 3))
DATA = np.array([[1, 2, 0.5], [4, 3, 1.5], [0.25, 6, 2]])  # Exact in any precision.
MASK, INDICES = DATA > 1, np.array([[2, 0, 0]])


class Subclass(np.ndarray):
    pass


class Table:
    """Has what CEL sees of pandas and xarray."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def mapped(a):
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, a)
        return np.load(file.name, "r")


def tensor(change=lambda t: t):
    def make(a):
        t = pytest.importorskip("torch").tensor(a)
        return change(t) if t.is_floating_point() else t

    return make


def jax_array(dtype):
    return lambda a: pytest.importorskip("jax.numpy").asarray(
        a, dtype if a.dtype == float else None
    )


FORMS = {
    "subclass": lambda a: a.view(Subclass),
    "matrix": lambda a: a.view(np.matrix),
    "recarray": lambda a: a.view(np.recarray),
    "memmap": mapped,
    "nothing masked": np.ma.array,
    "objects": lambda a: a.astype(object),
    "half": lambda a: a.astype(np.float16) if a.dtype == float else a,
    "table": Table,
    "tensor": tensor(),
    "transposed tensor": tensor(lambda t: t.T.contiguous().T),
    "tensor with gradient": tensor(lambda t: t.requires_grad_() * 1),
    "bfloat16 tensor": tensor(lambda t: t.bfloat16()),
    "negated tensor": tensor(lambda t: (-1j * t).conj().imag),
    "list of tensors": tensor(lambda t: list(t.requires_grad_())),
    "JAX": jax_array("float32"),
    "JAX bfloat16": jax_array("bfloat16"),
    "pandas": lambda a: pytest.importorskip("pandas").DataFrame(a),
    "nullable pandas": lambda a: pytest.importorskip("pandas").DataFrame(a).convert_dtypes(),
    "xarray": lambda a: pytest.importorskip("xarray").DataArray(a),
}
each_form = pytest.mark.parametrize("form", FORMS)


@each_form
def test_operands_indices_and_kernels(form):
    data, mask, indices = (FORMS[form](a) for a in (DATA, MASK, INDICES))
    cases = [
        (x[indices], X[INDICES]),
        (x[1:, indices], X[1:, INDICES]),
        (x[mask], X[MASK]),
        (cel.take(x, indices), X.take(INDICES)),
        (cel.where(mask, x, data), np.where(MASK, X, DATA)),
        (cel.multiply(mask, x), MASK * X),
        (cel.convolve(x, data), interpret(cel.convolve(x, DATA), x=X)),
        (cel.parameter("p", data) * x, DATA * X),
        (cel.jvp(x * x, x, data if form != "list of tensors" else DATA), 2 * DATA * X),
    ]
    for op in (
        operator.add,
        operator.sub,
        operator.mul,
        operator.truediv,
        operator.matmul,
        operator.lt,
    ):
        same = operator.matmul if (op, form) == (operator.mul, "matrix") else op
        cases.append((op(x, data), same(X, DATA)))
        if form == "nothing masked" or (
            op is operator.matmul and form.endswith(("pandas", "xarray"))
        ):
            continue  # They give the operand on their right no turn.
        cases.append((op(data, x), same(DATA, X)))
    fields, expected = zip(*cases, strict=True)
    for found, wanted in zip(interpret(list(fields), x=X), expected, strict=True):
        assert_close(found, wanted)


@pytest.fixture(scope="module")
def objective():
    return cel.compile(cel.norm2(x + cel.parameter("p", X)))


@each_form
def test_points_parameters_starts_and_bounds(objective, form):
    data = FORMS[form](DATA)
    objective.bind(p=data)
    assert_close(objective.value_and_grad(x=data)[1]["x"], 4 * DATA)
    assert_close(cel.minimize(objective, {"x": data}, bounds={"x": (data, None)}).x["x"], DATA)


def test_conjugated_and_scalar_tensors():
    torch = pytest.importorskip("torch")
    maps = torch.tensor(DATA + 1j)
    assert_close(interpret(x * maps.conj(), x=X), X * (DATA - 1j))
    assert_close(interpret(x[torch.tensor(1), : torch.tensor(2)], x=X), X[1, :2])
    assert_close(interpret(torch.tensor(2.0, requires_grad=True) * x, x=X), 2 * X)


def test_sequences_as_indices():
    assert_close(interpret(x[array.array("i", [2, 0]), range(2)], x=X), X[[2, 0], [0, 1]])


def test_a_library_that_keeps_its_operator_is_named():
    with pytest.raises(cel.Error, match=r"numpy\.ma does not take an expression; apply np"):
        np.ma.array(DATA) + x


def test_one_object_is_one_argument():
    data = Table(DATA)
    assert str(cel.ir.emit(x * data + data)).count("cel.parameter") == 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([np.ma.masked_less(row, 1) for row in DATA], "masked array"),
        (np.rec.fromarrays([DATA, DATA]), "array of numbers, not dtype"),
        (np.array([1.0, None, 2.0]), "array of numbers, not dtype object"),
    ],
)
def test_what_is_no_array_of_numbers(value, message):
    with pytest.raises(cel.Error, match=message):
        x + value


PRODUCTS = [
    lambda a: a @ a,
    lambda a: a[0] @ a[1],
    lambda a: a[None] @ a[None],
    lambda a: a @ DATA,
    lambda a: np.dot(a, MASK),
    lambda a: np.dot(a[0, 0], a),
    lambda a: np.inner(a, a),
    lambda a: np.vdot(a, a),
    lambda a: np.outer(a, a),
    lambda a: np.kron(a, a),
    lambda a: np.tensordot(a, a),
    lambda a: np.einsum("ij,kj->ik", a, a),
    lambda a: np.einsum("ii", a),
    lambda a: np.einsum("ij,ij,j->i", a, a, DATA[0]),
]


def test_products_of_masks_are_numpys():
    found = cel.evaluate([product(x > -0.5) for product in PRODUCTS], x=X)
    for value, product in zip(found, PRODUCTS, strict=True):
        assert value.dtype == product(X > -0.5).dtype
        assert_close(value, product(X > -0.5))
