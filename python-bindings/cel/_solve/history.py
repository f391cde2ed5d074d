"""Records values after each iteration of a solve."""

from collections.abc import Collection, Mapping

import numpy as np

from .._compile.parts import Parts
from .._compile.program import emit_fields
from .._core.arrays import Array
from .._core.errors import error
from .._core.expression import Expression, Kind

_MAX_TERMS, _MAX_LABEL = 64, 72


class History:
    """Holds "fun", and the fields that `wanted` names or, if it is true, the terms of `f`."""

    def __init__(
        self,
        wanted: bool | Mapping[str, Expression],
        f: Expression | None,
        variables: Mapping[str, Array],
        named: Collection[str],
        parts: Parts,
    ) -> None:
        if isinstance(wanted, bool | np.bool_):
            wanted = _terms(f) if wanted and f is not None else {}
        if not isinstance(wanted, Mapping):
            raise error(f"history is True, False or a dict of fields, not {type(wanted).__name__}")
        for name, term in wanted.items():
            if not isinstance(term, Expression) or term.shape or term._kind is not Kind.REAL:
                raise error(f"the history of {name!r} must be a real scalar expression")
        if "fun" in wanted:
            raise error("the name 'fun' is taken by the history of the objective itself")
        self._names = ["fun", *wanted]
        self._rows: list[list[float]] = []
        parts.check_alike({"the history": self._names})
        if wanted:
            module, own = emit_fields(list(wanted.values()), fit=False)
            # Named parameters are as the objective has them bound now.
            for name in set(module.named) & set(named):
                own[name] = parts.parameters[name]
                module.parameters[name].check(own[name])
            if unknown := module.variables.keys() - variables.keys():
                raise error(f"the history uses {min(unknown)!r}, which the objective does not")
            self._point = {name: variables[name] for name in module.variables}
            self._device = parts.device
            self._module, self._program = parts.load(module, own)

    def record(self, value: float) -> None:
        row = [value]
        if len(self._names) > 1:
            row += map(float, self._device.run(self._module, self._program, self._point))
        self._rows.append(row)

    def finish(self, iterations: int, value: float) -> dict[str, Array]:
        """The solver's last word on the value replaces its running one."""
        if len(self._rows) == iterations > 0:
            self._rows[-1][0] = value
        columns = np.reshape(self._rows, (-1, len(self._names))).T
        return dict(zip(self._names, columns.copy(), strict=True))


def _terms(f: Expression) -> dict[str, Expression]:
    """What `f` adds and subtracts, by formula."""
    terms: dict[str, Expression] = {}
    pending = [(f, False)]
    while pending:
        node, negated = pending.pop()
        if node._op in ("add", "sub") and len(terms) + len(pending) + 2 <= _MAX_TERMS:
            left, right = node._operands
            pending += [(right, negated != (node._op == "sub")), (left, negated)]
        elif not (node._op == "constant" and node._attrs["value"] == 0):
            term = -node if negated else node
            label = str(term)
            if len(label) > _MAX_LABEL:
                label = f"{label[: _MAX_LABEL - 3]}..."
            taken = label in terms or label == "fun"
            terms[f"{label} [{len(terms)}]" if taken else label] = term
    return terms
