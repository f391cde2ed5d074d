"""The names of the solvers' methods."""

import re

from .._core.errors import error

METHODS = ("auto", "lbfgs", "cg", "fista", "primal-dual", "lm", "gauss-newton")  # As in CelMethod.
_SPELLINGS = {name.replace("-", ""): name for name in METHODS} | {
    "lbfgsb": "lbfgs",
    "conjugategradient": "cg",
    "conjugategradients": "cg",
    "levenbergmarquardt": "lm",
}


def read_method(name: str | None) -> str:
    if name is None:
        return "auto"
    found = _SPELLINGS.get(re.sub("[-_ ]", "", name.lower())) if isinstance(name, str) else None
    if found is None:
        raise error(f"the method is one of {', '.join(map(repr, METHODS[1:]))}, not {name!r}")
    return found
