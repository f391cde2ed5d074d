"""CEL compiles objectives over real and complex fields, with their gradients, to vector code."""

import importlib as _importlib
import typing as _typing

from . import _formula as _formula
from . import _numpy as _numpy
from . import penalties
from ._check import check_gradient
from ._convolve import convolve
from ._derivatives import adjoint, gauss_newton, grad, hvp, jvp, vjp
from ._elementary import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    cbrt,
    ceil,
    exp2,
    expm1,
    floor,
    isfinite,
    isinf,
    isnan,
    log1p,
    log2,
    log10,
    logaddexp,
    mod,
    reciprocal,
    round,
    sinc,
    tan,
    tanh,
    xlogy,
)
from ._errors import Error
from ._expression import Expression
from ._graphviz import to_dot
from ._indexing import take
from ._iterate import iterate
from ._leaves import parameter, variable
from ._linear import dot, ft, ift, mean, norm, norm2, sum, tensordot
from ._minimize import Stop, minimize
from ._objective import compile, evaluate
from ._pointwise import (
    abs,
    add,
    angle,
    arctan2,
    clip,
    conj,
    cos,
    cosh,
    divide,
    exp,
    hypot,
    imag,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    real,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    where,
)
from ._products import einsum, matmul, outer, trace, vdot
from ._rearrange import (
    diagonal,
    expand_dims,
    fftshift,
    hstack,
    ifftshift,
    ravel,
    repeat,
    split,
    squeeze,
    swapaxes,
    tile,
    vstack,
)
from ._reductions import all, any, cumprod, cumsum, max, min, prod, std, var
from ._shapes import (
    broadcast_to,
    concatenate,
    diff,
    flip,
    moveaxis,
    pad,
    reshape,
    roll,
    stack,
    transpose,
)
from ._solve.implicit import implicit_vjp
from ._stencil import stencil
from ._wavelets import dwt, idwt

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Expression",
    "JitWarning",
    "Stop",
    "abs",
    "add",
    "adjoint",
    "all",
    "angle",
    "any",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "broadcast_to",
    "cbrt",
    "ceil",
    "check_gradient",
    "clip",
    "compile",
    "concatenate",
    "conj",
    "convolve",
    "cos",
    "cosh",
    "cumprod",
    "cumsum",
    "diagonal",
    "diff",
    "divide",
    "dot",
    "dwt",
    "einsum",
    "evaluate",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "fftshift",
    "flip",
    "floor",
    "ft",
    "gauss_newton",
    "grad",
    "hstack",
    "hvp",
    "hypot",
    "idwt",
    "ifftshift",
    "ift",
    "imag",
    "implicit_vjp",
    "io",
    "ir",
    "isfinite",
    "isinf",
    "isnan",
    "iterate",
    "jit",
    "jvp",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimize",
    "minimum",
    "mod",
    "moveaxis",
    "mri",
    "multiply",
    "negative",
    "norm",
    "norm2",
    "outer",
    "pad",
    "parameter",
    "penalties",
    "popcount",
    "power",
    "prod",
    "ravel",
    "real",
    "reciprocal",
    "repeat",
    "reshape",
    "roll",
    "round",
    "sign",
    "similarity",
    "sin",
    "sinc",
    "sinh",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stencil",
    "subtract",
    "sum",
    "swapaxes",
    "take",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "to_dot",
    "to_linear_operator",
    "to_scipy",
    "to_torch",
    "trace",
    "transpose",
    "var",
    "variable",
    "vdot",
    "vjp",
    "vstack",
    "where",
    "xlogy",
]

# These load on first use, to keep `import cel` quick.
if _typing.TYPE_CHECKING:
    from . import io, ir, mri, similarity
    from ._adapters.linear_operator import to_linear_operator
    from ._adapters.scipy import to_scipy
    from ._adapters.torch import to_torch
    from ._jit.function import JitWarning, jit
    from ._jit.library import popcount
else:

    def __getattr__(name):
        if name in ("io", "ir", "mri", "similarity"):
            return _importlib.import_module(f".{name}", __name__)
        if name in ("to_linear_operator", "to_scipy", "to_torch"):
            module = f"._adapters.{name.removeprefix('to_')}"
            return getattr(_importlib.import_module(module, __name__), name)
        if name in ("JitWarning", "jit", "popcount"):
            # Together, as jitted code finds `cel.popcount` in this module's dictionary.
            global JitWarning, jit, popcount
            from ._jit.function import JitWarning, jit
            from ._jit.library import popcount

            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
