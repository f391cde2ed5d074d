"""A short run of test/differential; `tools/dev soak` makes a long one."""

import contextlib
import signal

import pytest

from differential.generator import Generator
from differential.interpreted import Interpreted
from differential.program import Program
from differential.runner import Case, Outcome, Runner, best_reference, host_runs
from differential.sandbox import Failure, Sandbox

# The medium ones have no long transforms, which are slow on the interpreter.
CASES = [Case.of(seed, "tiny") for seed in range(60)]
CASES += [Case.of(seed, "medium") for seed in range(8)]


@pytest.fixture(scope="module")
def runner():
    with contextlib.closing(Runner(best_reference())) as runner:
        yield runner


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.size}-{case.seed}")
def test_program(runner, case):
    outcome = runner.run(case)
    assert outcome.kind == "ok", f"tools/dev soak {outcome}"


def test_a_wrong_value_is_found_and_shrunk(runner):
    # Only the compiled side makes holes.
    lines = [
        ("t0", "variable('t0', array(0, (9,)))"),
        ("t1", "cel.sin(t0) * cel.flip(t0, 0)"),
        ("t2", "t1 + holes(mask(0, (9,), 'j', 0.5), array(1, (9,)))"),
        ("t3", "cel.norm2(cel.ft(t2))"),
    ]
    program = Program(lines, ["t3"], objective=True, single=False, threads=1)
    runner.sandbox.call("load", program)
    outcome = runner.shrink(Outcome(CASES[0], *runner.judge(), program))
    assert outcome.kind == "mismatch"
    assert "holes" in str(outcome) and "sin" not in str(outcome) and "cel.ft" not in str(outcome)


class Unruly:
    kill, pause = staticmethod(signal.raise_signal), staticmethod(signal.pause)


def test_a_crash_and_a_hang_are_failures():
    sandbox = Sandbox(Unruly, 60)
    with pytest.raises(Failure, match=r"crash.*SIGKILL"):
        sandbox.call("kill", signal.SIGKILL)
    sandbox.seconds = 0.1
    with pytest.raises(Failure, match="hang"):
        sandbox.call("pause")


def test_both_references_get_the_same_programs():
    pytest.importorskip("pywt")
    pytest.importorskip("torch")
    from differential.peers import Peers

    for seed in range(20):
        ours, theirs = (
            Generator(seed, "tiny", side()).program("") for side in (Interpreted, Peers)
        )
        assert ours == theirs


def test_shares_of_a_long_run():
    cases = [Case.of(seed) for seed in range(12_345, 13_345)]
    assert sum(case.size != "tiny" for case in cases) >= 300
    assert sum(case.cpu == "x86-64-v3" for case in cases) >= 500 * host_runs("x86-64-v3")
