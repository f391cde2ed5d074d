"""An expert's PDLL rules, given to `cel.compile`."""

import numpy as np
import pytest

import cel

x = cel.variable("x", 2)
f = cel.sum(cel.exp(x))


def swap(old, new, name="Swap"):
    return f"Pattern {name} => replace op<cel.{old}>(x: Value) with op<cel.{new}>(x);\n"


def value(f, rules):
    return cel.compile(f, rules=rules).value_and_grad(x=[1, 2])[0]


def test_an_edited_file_is_not_found_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CEL_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / 'a "b" {c}, é'
    folder.mkdir()
    path = folder / "mine.pdll"
    path.write_bytes(b'// Windows\r\n#include "more.pdll"\r\n')
    for name in ("sinh", "cosh"):
        (folder / "more.pdll").write_text(swap("exp", name))
        for rules in ([path], str(path)):
            assert value(f, rules) == pytest.approx(getattr(np, name)([1, 2]).sum())
    assert value(f, []) == pytest.approx(np.exp([1, 2]).sum())
    assert len(list((tmp_path / "cache").glob("llvmcache-*"))) == 3


def test_text_is_found_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CEL_CACHE_DIR", str(tmp_path))
    rules = [swap("exp", "tan"), swap("tan", "neg")]
    assert [value(f, rules), value(f, rules)] == [-3, -3]
    assert len(list(tmp_path.glob("llvmcache-*"))) == 1


def test_minimize_takes_rules():
    result = cel.minimize(cel.norm2(cel.exp(x) - 3), {"x": [1, 2]}, rules=[swap("exp", "neg")])
    assert result.x["x"] == pytest.approx([-3, -3])


def test_rules_see_the_gradient():
    objective = cel.compile(cel.sum(cel.sin(x)), rules=swap("cos", "neg"))
    assert objective.value_and_grad(x=[1, 2])[1]["x"].tolist() == [-1, -2]


def test_rules_see_what_built_in_rules_would_rewrite():
    rule = """Pattern Cube => replace
        op<cel.pow>(x: Value, op<cel.constant> {re = attr<"3.0 : f64">}) with x;"""
    assert value(cel.sum(x**3 + x**2), rule) == 8


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            swap("log", "sin") + "Pattern Broken {\n replace op<cel.exp>(x: Value) with y;\n}",
            r"in 'rules\[0\]', at rule 'Broken': rules\[0\]:3:.*undefined reference to `y`",
        ),
        ([swap("log", "sin"), swap("epx", "sin")], r"rules\[1\]:1:.*'Swap'.* names 'cel.epx'"),
        (swap("exp", "exp", "Same"), "rule 'Same' never settles"),
        (
            swap("exp", "tan", "There") + swap("tan", "exp", "Back"),
            "(?s)rule 'There' never settles.*takes turns with rule 'Back'",
        ),
        (swap("exp", "conj", "Wrong"), "(?s)rule 'Wrong' built invalid IR.*must be"),
        ("Pattern Few => replace op<cel.exp>(x: Value) with op<cel.add>(x);", "rule 'Few' built"),
        ("Pattern Self { let e = op<cel.exp>(_: Value); replace e with e; }", "'Self'"),
        ("Constraint Zero(x: Op); Pattern Odd { let e: [Op<cel.exp>, Zero]; erase e; }", "'Odd'"),
        ("missing.pdll", "there is no file of rules 'missing.pdll'"),
        ([3], "a rule is a path or PDLL text, not int"),
    ],
)
def test_errors_name_the_rule(rules, message):
    with pytest.raises(cel.Error, match=message):
        cel.compile(f, rules=rules)
