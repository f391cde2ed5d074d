"""Tanimoto matrices and searches, and the ladder from pure Python to one composed kernel."""

import ctypes
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from measuring import median_seconds, seconds
from rows import Quantity, Row, Run

THRESHOLD = 0.7
RUNGS = ("python", "bit-operations", "metric", "cached", "row", "matrix")


def _of(function: str, *arguments, key: str = "seconds", **options) -> Quantity:
    return Quantity((Run(f"suites.similarity:{function}", arguments, **options),), key)


def rows(quick: bool) -> list[Row]:
    n, targets, queries = (3000, 5000, 100) if quick else (50_000, 100_000, 1000)
    cel, rdkit = _of("cel_matrix", n), _of("rdkit_matrix", n, needs=("rdkit",))
    table = [
        Row("similarity/c++", "C++ / CEL", _of("cpp_matrix", n), cel, True, 1.5),
        Row("similarity/rdkit", "RDKit / CEL", rdkit, cel, True, 20),
    ]
    for name, density in {"sparse": 0.025, "dense": 0.4}.items():
        problem = targets, queries, density
        times = _of("fpsim2_search", *problem, needs=("FPSim2",)), _of("cel_search", *problem)
        table.append(Row(f"similarity/search-{name}", "FPSim2 / CEL", *times, True, 3))
    for rung in RUNGS[1:]:
        python, this = (_of("ladder", x, n, threads=1) for x in ("python", rung))
        generation = _of("ladder", rung, n, key="compile_seconds", threads=1)
        if rung == "metric":
            cached = _of("ladder", "cached", n, threads=1)
            table.append(Row("ladder/metric", "this / cached", this, cached, True, 1))
        else:
            table.append(Row(f"ladder/{rung}", "Python / this", python, this, True, 1))
        table.append(Row(f"ladder/{rung}-compile", "seconds", generation, 1, False, 2))
    return table


def fingerprints(n: int, bits: int, density: float) -> np.ndarray:
    """Series of about 20 analogues, which vary in size and favour the same bits."""
    rng = np.random.default_rng(0)
    weights = rng.gamma(0.3 if density < 0.1 else 3, size=bits)
    odds = (density * weights / weights.mean()).astype("f")
    sizes = rng.lognormal(0, 0.3, (n // 20, 1)).astype("f")
    cores = rng.random((n // 20, bits), "f") < odds * sizes
    pieces = []
    for start in range(0, n, 5000):
        a, b = cores[rng.integers(len(cores), size=(2, min(5000, n - start)))]
        changed = rng.random(a.shape, "f") < rng.random((len(a), 1), "f") / 3
        pieces.append(np.where(changed, b, a))
    return np.concatenate(pieces)


def _words(x: np.ndarray) -> np.ndarray:
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % 64)])
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def _scores(query: np.ndarray, words: np.ndarray) -> np.ndarray:
    common, either = (np.bitwise_count(x).sum(1) for x in (query & words, query | words))
    return common / np.maximum(either, 1)


def _check(found, expected) -> None:
    if not np.array_equal(np.float32(found), np.float32(expected)):
        sys.exit("the answer differs from NumPy's")


def _condensed(x: np.ndarray, fill) -> dict[str, float]:
    n, words = len(x), _words(x)
    out = np.empty(n * (n - 1) // 2, "f")
    fill(out)
    for i in np.linspace(0, n - 2, 20, dtype=int):
        start = i * n - i * (i + 1) // 2
        _check(out[start : start + n - i - 1], _scores(words[i], words[i + 1 :]))
    return {"seconds": median_seconds(lambda: fill(out))}


def cel_matrix(n: int, threads: int) -> dict[str, float]:
    from cel import similarity

    x = fingerprints(n, 166, 0.25)
    given = similarity.Fingerprints(x)
    return _condensed(x, lambda out: similarity.matrix(given, out=out, threads=threads))


def cpp_matrix(n: int, threads: int) -> dict[str, float]:
    from yardsticks import load_library

    x = fingerprints(n, 166, 0.25)
    words, kernel = _words(x), load_library(Path(__file__).with_name("tanimoto.cpp")).tanimoto
    return _condensed(x, lambda out: kernel(words.ctypes, ctypes.c_int64(n), out.ctypes, threads))


def rdkit_matrix(n: int, threads: int) -> dict[str, float]:
    """Scaled from every 500th row, and credited with perfect use of the threads."""
    from rdkit import DataStructs

    x = fingerprints(n, 166, 0.25)
    vectors = [DataStructs.CreateFromBitString((y + np.uint8(48)).tobytes().decode()) for y in x]
    bulk, tails = DataStructs.BulkTanimotoSimilarity, [vectors[i:] for i in range(0, n, 500)]
    _check(bulk(vectors[0], vectors), _scores(_words(x[:1]), _words(x)))
    time = min(seconds(lambda: [len(bulk(x[0], x)) for x in tails]) for _ in range(5))
    return {"seconds": time / sum(map(len, tails)) * n * (n - 1) / 2 / threads}


def cel_search(n: int, queries: int, density: float, threads: int) -> dict[str, float]:
    from cel import similarity

    x = fingerprints(n, 2048, density)
    targets, words = similarity.Fingerprints(x), _words(x)

    def run():
        return similarity.search(x[:queries], targets, threshold=THRESHOLD, threads=threads)

    hits = run()
    for i in range(10):
        scores = _scores(words[i], words)
        _check(hits[i].toarray()[0], scores * (scores >= THRESHOLD))
    return {"seconds": median_seconds(run)}


def fpsim2_search(n: int, queries: int, density: float, threads: int) -> dict[str, float]:
    """The faster of its own workers and a query for each thread. Queries are converted before."""
    from FPSim2 import FPSim2Engine
    from FPSim2.io import create_db_file

    words = _words(fingerprints(n, 2048, density))
    counts = np.bitwise_count(words).sum(1)
    records = np.column_stack([np.arange(n, dtype=np.uint64), words, counts])
    # It builds a database only from molecules, so this one's contents are replaced.
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/targets.h5"
        create_db_file([["CCO", 1]], file, "smiles", "Morgan", {"radius": 2, "fpSize": 2048})
        engine = FPSim2Engine(file)
    engine.storage.fps = records[np.argsort(counts, kind="stable")]
    engine.storage.popcnt_bins = engine.storage.calc_popcnt_bins(engine.fps)
    engine.load_query = lambda i, *_, **__: records[i]

    def find(i: int, workers: int = 1):
        return engine.similarity(i, THRESHOLD, n_workers=workers)

    for i in range(10):
        found, scores = set(find(i)["mol_id"]), _scores(words[i], words)
        # It compares in f32, so a score of exactly 0.7 may fall either way.
        if (
            not {*np.flatnonzero(scores > THRESHOLD)}
            <= found
            <= {*np.flatnonzero(scores >= THRESHOLD)}
        ):
            sys.exit("the hits differ from NumPy's")
    with ThreadPoolExecutor(threads) as pool:
        shared = min(seconds(lambda: list(pool.map(find, range(queries)))) for _ in range(2))
    return {"seconds": min(shared, seconds(lambda: [find(i, threads) for i in range(queries)]))}


def ladder(rung: str, n: int, threads: int) -> dict[str, float]:
    """Seconds for n pairs, and apart from them the seconds that generating code takes."""
    import cel
    from cel import similarity as s

    x = fingerprints(n + 1, 166, 0.25)
    words, packed = _words(x), s.pack(x)
    vectors, out = list(words), np.zeros((1, n + 1), "f")
    table = [i.bit_count() for i in range(256)]
    lists = words.view(np.uint32).tolist()
    pairs, scores = n, out[0, 1:]

    def count(vector):
        return sum(
            table[w & 255] + table[w >> 8 & 255] + table[w >> 16 & 255] + table[w >> 24]
            for w in vector
        )

    def python(x, y):
        common = count([u & v for u, v in zip(x, y, strict=True)])
        return common / max(common + count([u ^ v for u, v in zip(x, y, strict=True)]), 1)

    def compare(x, y):
        common = s.count_and(x, y)
        return common / max(common + s.count_xor(x, y), 1)

    def each(metric, items):
        scores[:] = [metric(items[0], y) for y in items[1:]]

    if rung == "metric":
        # As in the report, the metric is generated for each pair, and the time includes that.
        times = []
        for y in vectors[1:21]:
            fresh = cel.jit(compare)
            times.append([seconds(partial(f, vectors[0], y)) for f in (fresh.explain, fresh)])
            _check([fresh(vectors[0], y)], _scores(words[0], y[None]))
        generation, time = np.median(times, axis=0)
        return {"seconds": n * (generation + time), "compile_seconds": generation}
    if rung == "matrix":
        given = s.Fingerprints(x[:5001])
        pairs = len(given) * (len(given) - 1) // 2
        scores = np.ones(pairs, "f")
    cached, row = cel.jit(compare), cel.jit(s.row("tanimoto", s.store), threads=threads)
    run = {
        "python": lambda: each(python, lists),
        "bit-operations": lambda: each(compare, vectors),
        "cached": lambda: each(cached, vectors),
        "row": lambda: row(packed, 0, packed, 1, n + 1, out),
        "matrix": lambda: s.matrix(given, out=scores, threads=threads),
    }[rung]
    first, time = seconds(run), median_seconds(run)
    checked = min(n, 5000)
    _check(scores[:checked], _scores(words[0], words[1 : checked + 1]))
    return {"seconds": time * n / pairs, "compile_seconds": max(first - time, 0)}
