"""Each canonicalization rule fires, leaves the ops that it should, and keeps the value."""

import re
from pathlib import Path

import numpy as np
import pytest

from mlir_text import COMPLEX, GRID, MASK, REAL, Function

# Each case is a formula, in the names of `build`, and the ops left of it.
PDLL = {
    "IftOfFt": ("ift(ft(z))", ""),
    "FtOfIft": ("ft(ift(z, [1], True), [1], True)", ""),
    "SliceOfPad": ("window('slice', window('pad', x, (7, 9), 1, 2), GRID, 1, 2)", ""),
    "DotOfIsometries": ("dot(ft(z), ft(w))", "dot"),
    "RealOfComplex": ("real(complex(x, y))", ""),
    "ImagOfComplex": ("imag(complex(x, y))", ""),
    "ComplexOfParts": ("complex(real(z), imag(z))", ""),
    "ComplexOfReal": ("complex(x, 0)", "convert"),
    "ConjOfConj": ("conj(conj(z))", ""),
    "RealOfEmbedding": ("real(convert(x))", ""),
    "ImagOfEmbedding": ("imag(convert(x))", "constant"),
    "ConjOfEmbedding": ("conj(convert(x))", "convert"),
    "EmbeddingPlusComplex": ("add(convert(x), complex(y, x))", "add complex"),
    "ComplexPlusEmbedding": ("add(complex(y, x), convert(x))", "add complex"),
    "EmbeddingTimesConstant": ("mul(1j, convert(x))", "constant complex"),
    "ExpOfImaginary": ("exp(complex(0, x))", "cos sin complex"),
    "AddZero": ("add(0, x)", ""),
    "SubZero": ("sub(z, 0)", ""),
    "ZeroMinus": ("sub(0, z)", "neg"),
    "NegOfNeg": ("neg(neg(x))", ""),
    "AddNeg": ("add(x, neg(y))", "sub"),
    "SubNeg": ("sub(x, neg(y))", "add"),
    "MulZero": ("mul(0, x)", "constant"),
    "MulOne": ("mul(z, 1)", ""),
    "MulMinusOne": ("mul(-1, z)", "neg"),
    "DivOne": ("div(x, 1)", ""),
    "StrongMulZero": ("strong_mul(log(x), 0)", "constant"),
    "StrongMulRegular": ("strong_mul(3, x)", "constant mul"),
    "MergeFactors": ("mul(2j, mul(z, 3))", "constant mul"),
    "DotZero": ("dot(0, z)", "constant"),
    "NotOfNot": ("op('not', op('not', m))", ""),
    "AndTrue": ("op('and', 1, m)", ""),
    "OrFalse": ("op('or', m, 0)", ""),
    "ProjectTwice": ("project(m, project(m, log(x)))", "log project"),
    "ProjectAgain": ("project(m, project(n, project(m, x)))", "project project"),
    "ProjectAll": ("project(constant(1, m), x)", ""),
    "ProjectNone": ("project(constant(0, m), log(x))", "constant"),
    "ProjectZero": ("project(m, constant(0, x))", "constant"),
    "WhereTrue": ("where(constant(1, m), x, y)", ""),
    "WhereFalse": ("where(constant(0, m), x, y)", ""),
    "WhereSame": ("where(m, x, x)", ""),
    "WhereElseZero": ("where(m, log(x), 0)", "log project"),
    "SquareOfRealAbs": ("mul(abs(x), abs(x))", "mul"),
    "SquareOfComplexAbs": ("pow(abs(z), 2)", "real imag mul mul add"),
    "SquareOfNorm": ("pow(sqrt(dot(z, z)), 2)", "dot"),
    "MaximumOfAbsAndZero": ("maximum(abs(x), 0)", "abs"),
    "MaximumOfRootAndZero": ("maximum(sqrt(abs(x)), 0)", "abs sqrt"),
    "MaximumOfBothSigns": ("maximum(x, neg(x))", "abs"),
    "SignTimesAbs": ("mul(sign(x), abs(x))", ""),
    "AbsTimesSign": ("mul(abs(x), sign(x))", ""),
    "DotOfAbs": ("dot(abs(z), abs(z))", "dot"),
    "SumOfSquares": ("sum(pow(x, 2))", "dot"),
    "SumOfSquaredMagnitudes": ("sum(pow(abs(ft(z)), 2))", "dot"),
}

NATIVE = [
    ("add(x, sum_rows_back(exp(constant(2, x))))", "constant add"),
    ("dot(constant(1 + 2j, z), constant(3 - 1j, z))", "constant"),
    ("pow(z, 0)", "constant"),
    ("pow(z, 5)", "mul mul mul"),
    ("pow(x, -0.5)", "sqrt constant div"),
    ("convert(convert(m, REAL))", "convert"),
    ("ft(ft(z, [0]), [1])", "ft"),
    ("ift(ft(z, [0, 1], True), [0], True)", "ft"),
    ("ft(view('reshape', z, (12, 1)), [1])", "reshape"),
    ("exp(mul(rows(r), 2))", "constant mul exp broadcast"),
    ("rows(view('broadcast', sum(x), (4,), axes=[]))", "reduce broadcast"),
    ("view('broadcast', view('reshape', r, (1, 4)), GRID, axes=[0, 1])", "broadcast"),
    ("sum(view('reduce', x, (3,), axes=[1]))", "reduce"),
    ("view('transpose', view('transpose', x, (4, 3), axes=[1, 0]), GRID, axes=[1, 0])", ""),
    ("view('reshape', view('reshape', x, (12,)), (2, 6))", "reshape"),
    ("roll(roll(x, [1, 3]), [2, -7])", ""),
    ("window('slice', window('slice', x, (3, 3), 2, -1), (2, 2), 0, 2)", "slice"),
    ("window('pad', window('pad', x, (7, 9), 1, 2), (9, 9), 8, -1)", "pad"),
]

NEAR_MISSES = [
    ("ift(ft(z, [0]), [1])", "ft ift"),
    ("ift(ft(z), centered=True)", "ft ift"),
    ("ft(ft(z))", "ft ft"),
    ("ft(ft(z, [0], True), [1])", "ft ft"),
    ("dot(ft(z), ift(w))", "ft ift dot"),
    ("dot(ft(z), ft(w, [0]))", "ft ft dot"),
    ("window('slice', window('pad', x, (7, 9), 1, 2), (2, 2), 1, 2)", "pad slice"),
    ("window('pad', window('slice', x, (2, 2), 1, 1), GRID, 1, 1)", "slice pad"),
    ("complex(real(z), imag(w))", "real imag complex"),
    ("project(m, project(n, x))", "project project"),
    ("mul(convert(m, REAL), log(x))", "convert log mul"),
    ("where(m, n, 0)", "constant where"),
    ("mul(sqrt(x), sqrt(x))", "sqrt mul"),
    ("pow(x, 2.5)", "constant pow"),
    ("sum(mul(z, z))", "mul reduce"),
    ("mul(mul(x, 1e25), 1e25)", "constant mul mul"),
    ("mul(rows(r), x)", "broadcast mul"),
    ("window('pad', constant(1, x), (7, 9), 1, 2)", "constant pad"),
]


def build(formula):
    f = Function()
    kinds = {"x": REAL, "y": REAL, "z": COMPLEX, "w": COMPLEX, "m": MASK, "n": MASK}
    names = {name: f.argument(kind) for name, kind in kinds.items()}
    names |= {"r": f.argument(REAL, (4,)), "GRID": GRID, "REAL": REAL}
    names["rows"] = lambda r: f.view("broadcast", r, GRID, axes=[1])
    names["sum_rows_back"] = lambda x: names["rows"](f.view("reduce", x, (4,), axes=[0]))
    names["window"] = lambda name, x, shape, start, step: f.view(
        name, x, shape, starts=[start] * 2, strides=[step] * 2
    )
    for name in set(re.findall(r"(\w+)\(", formula)) - set(names):
        names[name] = getattr(f, name, lambda *operands, name=name: f.op(name, *operands))
    return f, eval(formula, names)


@pytest.mark.parametrize(("formula", "left"), [*PDLL.values(), *NATIVE, *NEAR_MISSES])
def test_rule(formula, left):
    f, result = build(formula)
    pipeline = "cse,canonicalize,cse"
    assert sorted(f.ops_after(result, pipeline)) == sorted(left.split())
    np.testing.assert_allclose(f.run(result, pipeline), f.run(result), rtol=1e-12, atol=1e-14)


def test_every_pdll_rule_has_a_case():
    rules = Path(__file__).parents[3] / "lib/Dialect/Cel/IR/Rules.pdll"
    assert set(re.findall(r"^Pattern (\w+)", rules.read_text(), re.MULTILINE)) == set(PDLL)
