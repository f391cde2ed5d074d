"""Value numbering of sizes and positions, which tells what shapes are known to agree."""

import operator
import re
from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

# A constant, or the first name that was given to this value.
Term: TypeAlias = int | str
# The factor of each name. The constant is that of "".
Sum: TypeAlias = dict[str, int]

_FOLDS: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.floordivsi": operator.floordiv,
    "arith.cmpi slt,": operator.lt,
    "arith.cmpi eq,": operator.eq,
    "arith.select": lambda test, yes, no: yes if test else no,
}
# How many bounds a proof may substitute in turn.
MAX_STEPS = 7


def _age(name: str) -> int:
    return int(name[2:]) if name.startswith("%v") else 0


def is_older(name: str, mark: int) -> bool:
    return _age(name) < mark


def _combine(x: Sum, y: Sum, factor: int) -> Sum:
    total = Counter(x)
    total.update({name: factor * own for name, own in y.items()})
    return {name: own for name, own in total.items() if own}


class Terms:
    def __init__(self, pinned: set[str]) -> None:
        # The op that defines each name.
        self.texts: dict[str, str] = {}
        # Integer arguments whose values may be used, at the price of pinning them.
        self.arguments: dict[str, int] = {}
        # The bounds of each loop's index.
        self.ranges: dict[str, tuple[str, str]] = {}
        self.known: dict[str, Term] = {}
        # For a size that comes from broadcasting, the sizes that it covers.
        self.covers: dict[Term, frozenset[Term]] = {}
        self._pinned = pinned
        self._first: dict[object, str] = {}
        self._sums: dict[str, Sum] = {}
        self._recipes: dict[str, tuple[str, tuple[Term, ...]]] = {}

    def __getitem__(self, name: str) -> Term:
        if name not in self.known:
            self.known[name] = self._find(name)
        return self.known[name]

    def _find(self, name: str) -> Term:
        if name in self.arguments:
            self._pinned.add(name)
            return self.arguments[name]
        text = self.texts.get(name, "")
        op, operands = text.partition(" %")[0], re.findall(r"%\w+", text)
        if op.startswith("jit.exact"):
            op = f"arith.{op[-3:]}i"
        elif op == "jit.index":
            return self._first.setdefault((op, tuple(self[x] for x in operands)), name)
        elif op == "arith.index_cast":
            return value if isinstance(value := self[operands[0]], int) else name
        elif not text.endswith(": index"):
            return name
        if op == "jit.check":
            return self[operands[1]]
        if op.startswith("arith.constant"):
            return int(op.split()[1])
        return self._apply(name, op, tuple(self[x] for x in operands)) if op in _FOLDS else name

    def _sum(self, term: Term) -> Sum:
        return {"": term} if isinstance(term, int) else self._sums.get(term, {term: 1})

    def _apply(self, name: str, op: str, terms: tuple[Term, ...]) -> Term:
        if op == "arith.floordivsi" and not (isinstance(terms[1], int) and terms[1] > 0):
            return name
        if op == "arith.select" and isinstance(terms[0], int):
            return terms[1 if terms[0] else 2]
        factors = [x for x in terms if isinstance(x, int)]
        if len(factors) == len(terms):
            total = {"": int(_FOLDS[op](*terms))}
        elif op in ("arith.addi", "arith.subi"):
            total = _combine(self._sum(terms[0]), self._sum(terms[1]), _FOLDS[op](0, 1))
        elif op == "arith.muli" and factors:
            total = _combine({}, self._sum(terms[terms[0] == factors[0]]), factors[0])
        else:
            first = self._first.setdefault((op, terms), name)
            self._recipes[first] = op, terms
            return first
        if any(abs(factor) >= 2**63 for factor in total.values()):
            return name
        if total.keys() <= {""}:
            return total.get("", 0)
        if [*total.values()] == [1]:
            return next(iter(total))
        first = self._first.setdefault(frozenset(total.items()), name)
        self._sums[first] = total
        return first

    def is_at_most(self, x: str, y: str) -> bool:
        """As far as the bounds of the loops around them show."""
        return self._is_natural(_combine(self._sum(self[y]), self._sum(self[x]), -1), MAX_STEPS)

    def _is_natural(self, total: Sum, steps: int) -> bool:
        if not (name := max(total, key=lambda x: (_age(x), x), default="")):
            return total.get("", 0) >= 0
        factor, (op, terms) = total[name], self._recipes.get(name, ("", ()))
        bounds, quantifier = [], any
        if name in self.ranges:
            end = self._sum(self[self.ranges[name][factor < 0]])
            bounds = [_combine(end, {"": 1}, -(factor < 0))]
        elif op in ("arith.minsi", "arith.maxsi"):
            bounds = [self._sum(x) for x in terms]
            quantifier = any if (op == "arith.maxsi") == (factor > 0) else all
        elif factor > 0 and self.texts.get(name, "").startswith(("memref.dim", "jit.index")):
            bounds = [{}]
        rest = _combine(total, {name: 1}, -factor)
        return steps > 0 and quantifier(
            self._is_natural(_combine(rest, bound, factor), steps - 1) for bound in bounds
        )

    def rebuild(
        self, term: Term, mark: int, emit: Callable[[str], str], built: dict[Term, str | None]
    ) -> str | None:
        """Computes `term` again from the names that are older than `mark`, if they suffice."""

        def apply(op: str, *names: str | None) -> str | None:
            return emit(f"{op} {', '.join(map(str, names))} : index") if all(names) else None

        def again(part: Term) -> str | None:
            return self.rebuild(part, mark, emit, built)

        if term in built:
            return built[term]
        name: str | None
        if isinstance(term, int):
            name = emit(f"arith.constant {term} : index")
        elif term in self._sums:
            name = again(0)
            for part, factor in self._sums[term].items():
                name = apply(
                    "arith.addi", name, apply("arith.muli", again(part or 1), again(factor))
                )
        elif term in self._recipes:
            name = apply(self._recipes[term][0], *map(again, self._recipes[term][1]))
        else:
            # The first of several equal checks need not be on this path.
            is_shared = self.texts.get(term, "").startswith("jit.index")
            name = term if is_older(term, mark) and not is_shared else None
        if name:
            self.known[name] = term
        built[term] = name
        return name
