"""Faults planted in the final code, after tiling and vectorising, are refused."""

import re

import pytest

import cel

# A product, with panels, a register tile, a masked last tile and threads.
PRODUCT = """
!a = memref<{rows}x600xf32>
!b = memref<600x203xf32>
!c = memref<{rows}x203xf32>
module attributes {{jit.assume = 2}} {{
  func.func @main(%a: !a, %b: !b, %c: !c) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %m = arith.constant 203 : index
    %l = arith.constant 600 : index
    %n = memref.dim %a, %c0 : !a
    %height = memref.dim %c, %c0 : !c
    scf.for %i = %c0 to %n step %c1 {{
      scf.for %j = %c0 to %m step %c1 {{
        %zero = arith.constant 0.0 : f32
        %sum = scf.for %k = %c0 to %l step %c1 iter_args(%old = %zero) -> f32 {{
          %x = memref.load %a[%i, %k] : !a
          %y = memref.load %b[%k, %j] : !b
          %xy = arith.mulf %x, %y : f32
          %new = arith.addf %old, %xy : f32
          scf.yield %new : f32
        }}
        %row = jit.index %i, %height site 0
        memref.store %sum, %c[%row, %j] : !c
      }}
    }}
    return
  }}
}}"""


@pytest.fixture(scope="module", params=["500", "?"], ids=["static", "symbolic"])
def final(request):
    module = cel.ir.parse(PRODUCT.format(rows=request.param))
    text = str(module.run("jit-parallelize{cores=2}", "jit-expand"))
    for step in ("packs", "for registers", "jit.chunks", "vector.maskedstore"):
        assert step in text
    assert "jit.trusted" not in text
    return text


def lower(text):
    return str(cel.ir.parse(text).run("convert-jit-to-llvm"))


def test_the_code_as_it_was_made_is_accepted(final):
    assert "llvm.func" in lower(final)


def plant(text, pattern, replacement):
    """The text with each match replaced, one at a time."""
    matches = list(re.finditer(pattern, text))
    assert matches
    return [text[: x.start()] + x.expand(replacement) + text[x.end() :] for x in matches]


def refuses(text):
    try:
        lower(text)
    except cel.Error as refusal:
        return re.search("overrun|race|cannot tell which element|each chunk once", str(refusal))[0]
    return None


def test_an_access_that_loses_its_mask_overruns(final):
    store = r"vector.maskedstore (\S+\]), \S+, (\S+) : (\S+), \S+, (\S+)"
    load = r"vector.maskedload (\S+\]), \S+, \S+ : (\S+), \S+, \S+ into (\S+)"
    # The array of results is the last argument; a panel has room for a whole vector.
    result = re.findall(r"(%arg\d+): memref", final.partition("func.func @main")[2])[2]
    source = re.findall(r"(%arg\d+): memref", final.partition("func.func @main")[2])[1]
    faulty = [
        *plant(
            final, store.replace(r"(\S+\])", rf"({result}\S+)"), r"vector.store \2, \1 : \3, \4"
        ),
        *plant(final, load.replace(r"(\S+\])", rf"({source}\S+)"), r"vector.load \1 : \2, \3"),
    ]
    assert set(map(refuses, faulty)) == {"overrun"}


def test_a_panel_that_is_too_short_is_refused(final):
    (faulty,) = plant(
        final, r"memref.alloc\(%\w+\) : memref<\?xf32>", r"memref.alloc(%c1) : memref<?xf32>"
    )
    assert refuses(faulty) == "cannot tell which element"


def test_a_store_that_moves_overruns(final):
    move = r"%moved = arith.addi \3, %c203 : index\nvector.store \1, \2[%moved]"
    faulty = plant(final, r"vector.store (\S+), (%arg\d+)\[(\S+)\]", move)
    assert set(map(refuses, faulty)) == {"overrun"}


def test_chunks_that_store_to_one_row_race(final):
    store = r"(jit.offset \[)%\w+(,.*\n *(%cst\w* = .*\n *)?vector.\w*store (\S+ )?%arg)"
    assert set(map(refuses, plant(final, store, r"\1%c0\2"))) <= {"race", "overrun"}


def test_chunks_that_start_together_race(final):
    chunk = re.search(r"jit.chunks.*\n *\^bb0\((%\w+): index\)", final)[1]
    faulty = re.sub(rf"arith.muli {chunk}, %(?!c-1\b)", "arith.muli %c0, %", final)
    assert refuses(faulty) == "race"


def test_an_address_without_indices_is_refused(final):
    faulty = plant(final, r"(vector.store \S+, %\w+)\[\S+\]", r"\1[%c0]")
    assert set(map(refuses, faulty)) == {"cannot tell which element"}


def test_a_stream_that_runs_a_chunk_twice_is_refused(final):
    assert refuses(final.replace("avop.run @chunk [1]", "avop.run @chunk [0]")) == "each chunk once"
