"""Value numbering of sizes and positions, which tells what shapes are known to agree."""

import operator
import re
from collections.abc import Callable
from typing import TypeAlias

# A constant, or the first name that was given to this value.
Term: TypeAlias = int | str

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


class Terms:
    def __init__(self, pinned: set[str]) -> None:
        # The op that defines each name.
        self.texts: dict[str, str] = {}
        # Integer arguments whose values may be used, at the price of pinning them.
        self.arguments: dict[str, int] = {}
        self.known: dict[str, Term] = {}
        # For a size that comes from broadcasting, the sizes that it covers.
        self.covers: dict[Term, frozenset[Term]] = {}
        self._pinned = pinned
        self._first: dict[tuple[str, tuple[Term, ...]], str] = {}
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

    def _apply(self, name: str, op: str, terms: tuple[Term, ...]) -> Term:
        if op == "arith.floordivsi" and not (isinstance(terms[1], int) and terms[1] > 0):
            return name
        if op == "arith.select" and isinstance(terms[0], int):
            return terms[1 if terms[0] else 2]
        if op in ("arith.addi", "arith.subi") and terms[1] == 0:
            return terms[0]
        if all(isinstance(x, int) for x in terms):
            value = int(_FOLDS[op](*terms))
            return value if abs(value) < 2**63 else name
        first = self._first.setdefault((op, terms), name)
        self._recipes[first] = op, terms
        return first

    def rebuild(
        self, term: Term, mark: int, emit: Callable[[str], str], built: dict[Term, str | None]
    ) -> str | None:
        """Computes `term` again from the names that are older than `mark`, if they suffice."""
        if term not in built:
            if isinstance(term, int):
                built[term] = emit(f"arith.constant {term} : index")
            elif term in self._recipes:
                op, terms = self._recipes[term]
                names = [x for each in terms if (x := self.rebuild(each, mark, emit, built))]
                is_whole = len(names) == len(terms)
                built[term] = emit(f"{op} {', '.join(names)} : index") if is_whole else None
            else:
                is_shared = self.texts.get(term, "").startswith("jit.index")
                built[term] = term if is_older(term, mark) and not is_shared else None
        if name := built[term]:
            self.known[name] = term
        return name


def is_older(name: str, mark: int) -> bool:
    return name.startswith("%w") or int(name[2:]) < mark
