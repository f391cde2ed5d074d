"""Random functions, with carried dependences, overlapping views and empty ranges."""

import pytest

from random_arrays import compare_arrays
from random_loops import compare, compare_mixed
from random_nests import SHAPES, compare_nest


@pytest.mark.parametrize(
    ("first", "options"),
    [(0, {}), (100, {"symbolic": list("abcxynm")}), (200, {"cpu": "x86-64", "threads": 3})],
)
def test_random_nests_agree_with_the_interpreter(first, options):
    explanations = "".join(compare(seed, **options) for seed in range(first, first + 40))
    for step in ("vectorised", "distributed", "interchanged", "serial"):
        assert step in explanations


def test_nests_that_are_restructured_agree_with_the_interpreter():
    explanations = "".join(compare_nest(seed) for seed in range(5 * len(SHAPES)))
    for step in (
        "wavefront",
        "borders",
        "split at",
        "strips of 32",
        "runs ahead",
        "screened",
        "unrolled",
        "bands",
        "copies",
    ):
        assert step in explanations


def test_mixed_types_agree_with_the_interpreter():
    assert sum(map(compare_mixed, range(40))) >= 34


def test_whole_arrays_agree_with_the_interpreter():
    assert sum(map(compare_arrays, range(30))) >= 26
