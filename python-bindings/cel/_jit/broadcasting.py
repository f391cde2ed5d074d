"""NumPy's rules for shapes, for sizes that may be known only when the code runs."""

from collections.abc import Callable, Sequence

from . import arrays
from .ir import BOOL, INT, Array, Number, Printer

Shape = Sequence[Number]


def is_same(p: Printer, a: Number, b: Number) -> bool:
    return p.terms[a.name] == p.terms[b.name]


def is_one(p: Printer, size: Number) -> bool:
    return p.terms[size.name] == 1


def _check(
    p: Printer,
    fine: str,
    size: Number,
    message: str,
    shapes: Sequence[Shape],
    error: type[Exception] = ValueError,
) -> None:
    """A failure can report one number, so any other size that is not constant shows as `?`."""

    def show(x: Number) -> str:
        term = p.terms[x.name]
        return str(term) if isinstance(term, int) else "{0}" if is_same(p, x, size) else "?"

    texts = [f"({','.join(map(show, shape))}{',' * (len(shape) == 1)})" for shape in shapes]
    p.check(fine, size.name, INT, error, message.format(*texts))


def _either_is(p: Printer, *pairs: tuple[Number, str | int]) -> str:
    tests = [p.test("eq", INT, size.name, other) for size, other in pairs]
    while len(tests) > 1:
        tests.append(p.apply("ori", BOOL, tests.pop(), tests.pop()))
    return tests[0]


def _join(p: Printer, a: Number, b: Number, check: Callable[[str, Number], None]) -> Number:
    terms = p.terms
    first, second = (terms.covers.get(terms[x.name], frozenset([terms[x.name]])) for x in (a, b))
    if second <= first or is_one(p, b):
        return a
    if first <= second or is_one(p, a):
        return b
    if isinstance(terms[b.name], int):
        a, b = b, a
    check(_either_is(p, (a, b.name), (a, 1), (b, 1)), b)
    if isinstance(terms[a.name], int):
        return a
    name = p.apply("select", INT, p.test("eq", INT, a.name, 1), b.name, a.name)
    both = first | second
    term = next((x for x, covered in terms.covers.items() if covered == both), terms[name])
    terms.known[name], terms.covers[term] = term, both
    return Number(INT, (name,))


def broadcast(
    p: Printer,
    shapes: Sequence[Shape],
    error: type[Exception] = ValueError,
    message: str = "operands could not be broadcast together with shapes",
) -> list[Number]:
    def check(fine: str, size: Number) -> None:
        _check(p, fine, size, message + " {}" * len(shapes), shapes, error)

    result: list[Number] = []
    for shape in shapes:
        for k, size in enumerate(reversed(shape)):
            result[k : k + 1] = [_join(p, result[k], size, check) if k < len(result) else size]
    return result[::-1]


def check_fits(p: Printer, given: Shape, wanted: Shape) -> None:
    """That an array of one shape can be assigned to an array of the other."""
    message = "could not broadcast input array from shape {} into shape {}"
    for k, size in enumerate(reversed(given), 1):
        if not (is_one(p, size) or (k <= len(wanted) and is_same(p, size, wanted[-k]))):
            fine = _either_is(p, (size, 1), (size, wanted[-k].name if k <= len(wanted) else 1))
            _check(p, fine, size, message, [given, wanted])


def aligned(p: Printer, a: Number, b: Number, shapes: Sequence[Shape]) -> Number:
    """The length of a sum of products, which broadcasts nothing."""
    if is_same(p, a, b):
        return a
    _check(p, _either_is(p, (a, b.name)), a, "shapes {} and {} not aligned", shapes)
    # A parallel loop may run its statements before the check fails.
    return Number(INT, (p.apply("minsi", INT, a.name, b.name),))


def is_stretched(p: Printer, array: Array, shape: Shape) -> bool:
    """Whether its elements are known to be used many times."""
    return sum(not is_one(p, x) for x in array.shape) < sum(not is_one(p, x) for x in shape)


def stretched(p: Printer, array: Array, shape: Shape, indices: Sequence[str]) -> Array:
    """The element of `array` that broadcasting to `shape` puts at these indices."""
    positions, doubts = [], p.setting.doubts
    for k, size in enumerate(reversed(array.shape), 1):
        if is_one(p, size):
            positions.append(p.constant(0, INT))
        elif k <= len(shape) and is_same(p, size, shape[-k]):
            positions.append(indices[-k])
        elif k <= len(shape) and doubts is not None:
            doubts[p.terms[size.name], p.terms[shape[-k].name]] = size.name, shape[-k].name
            positions.append(indices[-k])
        else:
            index = zero = p.constant(0, INT)
            if k <= len(shape):
                index = p.apply("select", INT, p.test("eq", INT, size.name, 1), zero, indices[-k])
            # A parallel loop may come here before the check of the shapes fails.
            site = p.site(ValueError, "an axis of size {1} could not be broadcast")
            positions.append(p.op(f"jit.index {index}, {size.name} site {site}", index, size.name))
    return arrays.element_at(p, array, positions[::-1])
