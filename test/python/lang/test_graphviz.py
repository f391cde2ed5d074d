"""The export of term graphs."""

import json
import re
import shutil
import subprocess

import pytest

import cel

NAME = 'a"]; evil -> x [label="\\N &lt; <b>|{é}\\'


def test_shared_nodes_appear_once_and_edges_keep_their_order():
    x = cel.variable("x", 3)
    y = cel.sin(x)
    text = (y - x * y).to_dot()
    titles = dict(re.findall(r'(n\d+) \[.*label="(\w+)', text))
    assert list(titles.values()) == ["x", "sin", "mul", "sub"]
    edges = [f"{titles[a]} {titles[b]}" for a, b in re.findall(r"(n\d+) -> (n\d+)", text)]
    assert edges == ["sin x", "mul x", "mul sin", "sub sin", "sub mul"]


def test_a_stencil_shows_its_body():
    x = cel.variable("x", 3)
    text = cel.to_dot([cel.stencil(lambda u: u[1] * x - 2, x, boundary="clamp"), x])
    cluster = text[text.index("subgraph") : text.index("  }")]
    assert re.findall(r'label="([^\\"]+)', cluster) == ["at [1]", "mul", "2", "sub"]
    assert "clamp" in text


def test_a_loop_shows_its_step():
    x = cel.variable("x", 3)
    loop = cel.iterate(lambda u: cel.stencil(lambda v: v[1] * x, u), x, 5)
    assert loop.to_dot().count("subgraph") == 2
    assert "steps=5" in loop.to_dot()


def test_names_are_escaped():
    (label,) = re.findall(r'label="((?:[^"\\]|\\.)*)"\]\n', cel.variable(NAME).to_dot())
    assert label == r"a\"]; evil -> x [label=\"\\N &amp;lt; <b>|{é}\\\nreal ()"


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_as_text():
    x = cel.variable(NAME, 3)
    text = cel.grad(cel.norm2(cel.stencil(lambda u: u[1] - u, x)), x).to_dot()
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson"], input=text, text=True))
    assert NAME in [step.get("text") for n in drawn["objects"] for step in n.get("_ldraw_", ())]
