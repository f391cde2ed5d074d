"""A linear field as a `LinearOperator` of SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator  # type: ignore[import-untyped]

from .._compile.fields import CompiledFields
from .._core.arrays import Array, fit
from .._core.errors import error
from .._core.expression import Expression, Kind
from .._lang.derivatives import adjoint
from .variables import variables_like, variables_of

_ROUNDING = 256  # How many epsilons two ways to one product may differ by.


class _Product:
    """Takes the flattened variable `x` to the flattened field `y`."""

    def __init__(self, y: Expression, x: Expression, values: dict[str, Array]) -> None:
        self._compiled, self._values = CompiledFields([y]), values
        self._name, self._shape, self._dtype = x._attrs["name"], x.shape, x.dtype

    def __call__(self, vector: Array) -> Array:
        if self._dtype.kind != "c" and np.iscomplexobj(vector):
            return self(vector.real) + 1j * self(vector.imag)
        values = self._values | {self._name: np.asarray(vector).reshape(self._shape)}
        return self._compiled(values)[0].reshape(-1)

    def of_pairs(self, vector: Array) -> Array:
        """A complex number takes two entries, in the vector and in the result."""
        if np.iscomplexobj(vector):
            return self.of_pairs(vector.real) + 1j * self.of_pairs(vector.imag)
        reals = np.ascontiguousarray(vector, np.finfo(self._dtype).dtype)
        result = self(reals.reshape(-1).view(self._dtype))
        return result.view(result.real.dtype)

    def is_complex_linear(self) -> bool:
        """Whether it commutes with i. One random vector tells, as any other would be special."""
        size = int(np.prod(self._shape))
        probe = np.random.default_rng(0).standard_normal(2 * size).view(complex)
        plain, turned = self(probe), self(1j * probe)
        slack = _ROUNDING * np.finfo(plain.dtype).eps * abs(plain).max()
        return not abs(turned - 1j * plain).max() > slack


class _Operator(LinearOperator):  # type: ignore[misc]
    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype[Any],
        forward: Callable[[Array], Array],
        backward: Callable[[Array], Array],
    ) -> None:
        super().__init__(dtype, shape)
        self._forward, self._backward = forward, backward

    def _matvec(self, vector: Array) -> Array:
        return self._forward(vector)

    def _rmatvec(self, vector: Array) -> Array:
        return self._backward(vector)


_NO_MATRIX = (
    "from a real variable to a complex field, an operator is linear only over the reals; use lsqr, "
    "lsmr or A.H @ A, or pass as_real=True for a real matrix"
)


class _FromReals(_Operator):
    """Its adjoint is no complex matrix, so it refuses what solvers for such matrices ask of it."""

    def _matvec(self, vector: Array) -> Array:
        if vector.imag.any():
            raise error(_NO_MATRIX)
        return self._forward(vector.real)

    def _matmat(self, columns: Array) -> Any:
        if np.iscomplexobj(columns) and columns.shape[1] > 1:
            raise error(_NO_MATRIX)
        return super()._matmat(columns)

    def _rmatmat(self, columns: Array) -> Array:
        raise error(_NO_MATRIX)

    def _adjoint(self) -> "_ToReals":
        return _ToReals(self)


class _ToReals(_Operator):
    def __init__(self, original: _FromReals) -> None:
        super().__init__(original.shape[::-1], original.dtype, original.rmatvec, original.matvec)
        self._original = original

    def _adjoint(self) -> _FromReals:
        return self._original

    def dot(self, x: Any) -> Any:
        if not isinstance(x, _FromReals) or x.shape[0] != self.shape[1]:
            return super().dot(x)
        forward, backward = _Normal(self._original, x), _Normal(x, self._original)
        return _Operator((self.shape[0], x.shape[1]), np.finfo(x.dtype).dtype, forward, backward)


class _Normal:
    """The real matrix `left.H @ right`."""

    def __init__(self, left: _FromReals, right: _FromReals) -> None:
        self._left, self._right = left, right

    def __call__(self, vector: Array) -> Array:
        if np.iscomplexobj(vector):
            return self(vector.real) + 1j * self(vector.imag)
        return self._left._backward(self._right._forward(vector))


def to_linear_operator(
    y: Expression,
    x: Expression | str | None = None,
    /,
    *,
    as_real: bool = False,
    **values: ArrayLike,
) -> Any:
    """A `scipy.sparse.linalg.LinearOperator` from the variable `x` to `y`, both flattened.

    `y` must be linear in `x`, and `values` fixes its other variables. `x` defaults to the one that
    has no value. The operator's adjoint is `cel.adjoint`. With `as_real`, it is a real matrix, in
    which a complex number takes two entries. A map that is linear only over the reals needs that.
    """
    variables = variables_of(y)
    free = [name for name in variables if name not in values]
    name = x._attrs.get("name") if isinstance(x, Expression) else x
    if len(free) != 1 or (x is not None and name != free[0]) or values.keys() - variables.keys():
        raise error(
            "a linear operator needs one variable as its input and a value for each other; the "
            f"variables are {list(variables)}, and values were given for {list(values)}"
        )
    source = variables.pop(free[0])
    fixed = {
        name: fit(values[name], x.shape, x.dtype, f"variable {name!r}").copy()
        for name, x in variables.items()
    }
    (seed,) = variables_like([y], [y])
    backward = _Product(adjoint(y, source, seed), seed, fixed)
    forward = _Product(y, source, fixed)

    shape, dtype = (y.size, source.size), np.result_type(y.dtype, source.dtype)
    if as_real:
        rows, columns = (x.size * (1 + (x._kind is Kind.COMPLEX)) for x in (y, source))
        return _Operator(
            (rows, columns), np.finfo(dtype).dtype, forward.of_pairs, backward.of_pairs
        )
    if source._kind is Kind.REAL:
        return (_Operator if y._kind is Kind.REAL else _FromReals)(shape, dtype, forward, backward)
    if y._kind is Kind.REAL or not forward.is_complex_linear():
        raise error(
            f"the field is linear in {free[0]!r} only over the reals, so it has no complex matrix; "
            "pass as_real=True for a real one, in which a complex number takes two entries"
        )
    return _Operator(shape, dtype, forward, backward)
