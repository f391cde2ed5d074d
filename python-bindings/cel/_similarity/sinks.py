"""What to do with a score: `sink(state, i, j, score)`, where the state is arrays and numbers."""

from typing import Any

from .._jit.function import jit


@jit
def store(state: Any, i: int, j: int, score: Any) -> None:
    """The state is a matrix."""
    state[i, j] = score


@jit
def store_condensed(state: Any, i: int, j: int, score: Any) -> None:
    """The state is `(out, n)`: a vector in SciPy's condensed order, for n fingerprints."""
    out, n = state
    out[i * (2 * n - i - 3) // 2 - 1 + j] = score


@jit
def keep_above(state: Any, i: int, j: int, score: Any) -> None:
    """The state is `(threshold, found, pairs, scores)`. `found[0]` also counts what did not fit."""
    threshold, found, pairs, scores = state
    if score >= threshold:
        at = found[0]
        if at < len(scores):
            pairs[at, 0], pairs[at, 1], scores[at] = i, j, score
        found[0] = at + 1


@jit
def _beats(score: Any, index: Any, other_score: Any, other_index: Any) -> Any:
    return score > other_score or (score == other_score and index < other_index)


@jit
def keep_best(state: Any, i: int, j: int, score: Any) -> None:
    """The state is `(indices, scores)`, each with k columns. A row is a heap, the worst first.

    Fill `scores` with the least score to accept, and `indices` with a number past the last target.
    """
    indices, scores = state[0][i], state[1][i]
    if _beats(score, j, scores[0], indices[0]):
        at = 0
        while 2 * at + 1 < len(scores):
            child = 2 * at + 1
            other = min(child + 1, len(scores) - 1)
            if _beats(scores[child], indices[child], scores[other], indices[other]):
                child = other
            if not _beats(score, j, scores[child], indices[child]):
                break
            scores[at], indices[at] = scores[child], indices[child]
            at = child
        scores[at], indices[at] = score, j
