"""What the compiler says about text and options that it cannot use."""

import pytest

from cel import _native

EMPTY = "avop.stream @s {}"


def attribute(value):
    return f"module attributes {{test.a = {value}}} {{}}"


def affine(expression):
    return attribute(f"affine_map<(d0) -> ({expression})>")


def aliases(n):
    return "#a0 = 0\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(n)) + attribute(f"#a{n}")


@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "module {" * n + "}" * n,
        lambda n: attribute("[" * n + "]" * n),
        lambda n: attribute("tuple<" * n + "i1" + ">" * n),
        lambda n: attribute('["]",' * n + "0" + "]" * n),
        lambda n: attribute("[ // ]\n" * n + "]" * n),
        lambda n: affine("- " * n + "d0"),
        lambda n: affine("d0" + " mod 7" * n),
        aliases,
    ],
)
def test_nesting_is_limited(nest):
    assert _native.run_passes(nest(100), "").count("module") >= 1
    with pytest.raises(_native.Error, match=r"<input>:\d+:\d+: .* deeper than the limit of 128"):
        _native.run_passes(nest(100_000), "")


def test_length_is_not_nesting():
    assert "dense" in _native.run_passes(attribute(f"dense<{[-1] * 999}> : tensor<999xi8>"), "")
    modules = "".join(f"module @model_{i} {{}}\n" for i in range(999))
    assert "@model_998" in _native.run_passes(f"module {{ {modules} }}", "")


def test_a_hazard_is_reported_at_both_source_lines_and_without_ir():
    box = "[#avop.box<write @t at 0 sizes [8] strides [1]>]"
    text = f"""
    avop.buffer @t temporary bytes 8
    func.func @k(%t: memref<8xi8>) {{ return }}
    avop.stream @s cores 2 depth 1 {{
      avop.run @k [] core 0 {box} loc("model.py":3:1)
      avop.run @k [] core 1 {box} loc(fused["model.py":7:2, "model.py":9:9])
    }}"""
    with pytest.raises(_native.Error) as error:
        _native.Program(text, 2)
    assert str(error.value).splitlines() == [
        "model.py:7:2: hazard: operation 1 (@k on core 1) writes bytes [0, 8) of @t",
        "model.py:3:1: while operation 0 (@k on core 0) writes bytes [0, 8) of @t;"
        " no-ops needed on core 0: 1",
    ]


def test_an_unknown_function_is_named():
    text = """
    func.func private @not_in_libm()
    func.func @k() { call @not_in_libm() : () -> () return }
    avop.stream @s { avop.run @k [] [] }"""
    with pytest.raises(_native.Error, match=r"cannot link the kernels: .*not_in_libm"):
        _native.Program(text, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("\n  avop.what", 1), "<input>:2:3: custom op 'avop.what' is unknown"),
        ((EMPTY, 1025), "expected 1 to 1024"),
        ((EMPTY, 1, "z80"), "unknown CPU 'z80'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(_native.Error, match=message):
        _native.Program(*arguments)


def test_an_unknown_pass_is_named():
    with pytest.raises(_native.Error, match="'no-such-pass' does not refer to a registered pass"):
        _native.run_passes(EMPTY, "no-such-pass")
