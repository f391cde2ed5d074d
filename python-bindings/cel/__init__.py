"""CEL compiles objectives over real and complex fields, with their gradients, to vector code."""

import importlib as _importlib
import typing as _typing

from . import ct, linalg, penalties
from ._api import compile
from ._compile.check import check_gradient
from ._compile.density import density_compensation
from ._compile.fields import evaluate
from ._core import pickling as _pickling  # noqa: F401 (registers pickle)
from ._core.device_array import DeviceArray
from ._core.errors import Error
from ._core.expression import Expression
from ._core.leaves import parameter, variable
from ._lang import formula as _formula  # noqa: F401 (registers str())
from ._lang import numpy as _numpy  # noqa: F401 (registers NumPy's functions)
from ._lang.convolve import convolve
from ._lang.derivatives import adjoint, gauss_newton, grad, hvp, jvp, vjp
from ._lang.elementary import (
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
from ._lang.graphviz import to_dot
from ._lang.indexing import take
from ._lang.interpolate import interpolate
from ._lang.iterate import iterate
from ._lang.linear import dot, ft, ift, mean, norm, norm2, sum, tensordot
from ._lang.nufft import nufft
from ._lang.pointwise import (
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
from ._lang.products import einsum, matmul, outer, trace, vdot
from ._lang.rearrange import (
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
from ._lang.reductions import all, any, cumprod, cumsum, max, min, prod, std, var
from ._lang.shapes import (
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
from ._lang.stencil import stencil
from ._lang.wavelets import dwt, idwt
from ._lang.windows import window_sum
from ._solve.implicit import implicit_vjp
from ._solve.minimize import Stop, minimize

__version__ = "0.1.0"

__all__ = [
    "DeviceArray",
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
    "ct",
    "cumprod",
    "cumsum",
    "density_compensation",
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
    "interpolate",
    "io",
    "ir",
    "isfinite",
    "isinf",
    "isnan",
    "iterate",
    "jit",
    "jvp",
    "linalg",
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
    "nufft",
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
    "window_sum",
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
