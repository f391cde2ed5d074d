"""Matrices, searches and their components, against NumPy on boolean arrays."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import cel
from cel import similarity
from cel._jit.function import Function
from support import data_folder

pytestmark = pytest.mark.filterwarnings("error::cel.JitWarning")


def families(n, bits, seed=0, density=0.3):
    """Near copies of a few parents, so that all scores occur; with twins, none and all bits."""
    rng = np.random.default_rng(seed)
    parents = (
        np.random.default_rng(bits).random((8, bits)) < np.linspace(0.3, 1.5, 8)[:, None] * density
    )
    x = parents[rng.integers(8, size=n)] ^ (
        rng.random((n, bits)) < rng.random((n, 1)) * density / 3
    )
    x[n // 2], x[n // 3], x[-1], x[1] = False, True, x[0], x[0]
    return x


def reference(x, y, metric="tanimoto"):
    a, b, c = x.sum(1)[:, None], y.sum(1), x.astype(float) @ y.T.astype(float)
    top, bottom = {
        "tanimoto": (c, a + b - c),
        "dice": (2 * c, a + b),
        "cosine": (c, np.sqrt(a * b)),
        "tversky": (10 * c, 7 * (a - c) + 3 * (b - c) + 10 * c),
    }[metric]
    return top / np.maximum(bottom, 1)


def assert_hits(found, scores, threshold=-np.inf, k=None):
    assert found.shape == scores.shape
    for i, line in enumerate(scores):
        best = np.argsort(-line.round(13), kind="stable")[:k]
        wanted = np.sort(best[line[best] >= threshold])
        span = slice(*found.indptr[i : i + 2])
        assert found.indices[span].tolist() == wanted.tolist()
        assert np.abs(found.data[span] - line[wanted]).max(initial=0) < 1e-15


@pytest.mark.parametrize("bits", [1, 167, 248, 256, 1021, 2048])
def test_any_length(bits):
    x, y = families(37, bits), families(700, bits, 1)
    assert np.array_equal(similarity.matrix(x, y), reference(x, y).astype("f"))
    assert_hits(similarity.search(x, y, threshold=0.7), reference(x, y), 0.7)


@pytest.mark.parametrize("name", ["tanimoto", "dice", "cosine", "tversky"])
def test_metrics(name):
    options = {"metric": name} | ({"alpha": 0.7, "beta": 0.3} if name == "tversky" else {})
    x, y = families(70, 166), families(900, 166, 1, density=0.2)
    expected = reference(x, x, name)[np.triu_indices(len(x), 1)]
    assert np.array_equal(similarity.matrix(x, **options), expected.astype("f"))
    for threshold, k in [(0, 5), (0.5, 40), (0.8, 1000), (1, 2)]:
        found = similarity.search(x, y, threshold, k, **options)
        assert_hits(found, reference(x, y, name), threshold, k)


@pytest.mark.parametrize("density", [0.02, 0.4])
def test_folding_loses_no_hit(density):
    x, y = families(50, 2048, 0, density), families(1100, 2048, 1, density)
    scores = reference(x, y)
    for threshold in (0, 0.3, 0.7, 0.9, 1):
        assert_hits(similarity.search(x, y, threshold=threshold), scores, threshold)
    assert_hits(similarity.search(x, y, k=7), scores, k=7)


def test_more_hits_than_the_first_buffer_holds():
    x = families(1500, 166)
    assert_hits(similarity.search(x[:64], x, threshold=0, threads=1), reference(x[:64], x))


def test_thresholds_are_exact():
    x = np.tri(101, 166, -1, dtype=bool)
    for percent in range(1, 101):
        for threshold in (percent / 100, np.float32(percent / 100), Fraction(percent, 100)):
            assert similarity.search(x[100], x, threshold=threshold).indices[0] == percent
    assert similarity.search(x[100], x, threshold=np.nextafter(0.7, 1)).indices[0] == 71


def test_search_among_the_queries():
    x = families(300, 166)
    scores = reference(x, x) - 2 * np.eye(300)
    assert_hits(similarity.search(x, threshold=0.6), scores, 0.6)
    assert_hits(similarity.search(x, k=1), scores, k=1)


@pytest.mark.parametrize("threads", [1, 3])
def test_strips_and_tiles_fill_out(threads):
    x = families(5200, 166)
    out = np.full(5200 * 5199 // 2, np.nan, "f")
    assert similarity.matrix(x, out=out, threads=threads) is out
    assert not np.isnan(out).any()
    for i in (0, 767, 768, 1215, 1216, 4863, 4864, 5000, 5198):
        start = i * 5200 - i * (i + 1) // 2
        expected = reference(x[i : i + 1], x[i + 1 :])[0].astype("f")
        assert np.array_equal(out[start : start + len(expected)], expected)


def test_empty_fingerprints_and_sets():
    zeros = np.zeros((2, 166), bool)
    assert similarity.matrix(zeros, zeros).tolist() == [[0, 0], [0, 0]]
    assert similarity.matrix(zeros[:1]).shape == similarity.matrix([]).shape == (0,)
    assert similarity.matrix(zeros, []).shape == similarity.search(zeros, [], k=1).shape == (2, 0)
    assert similarity.search([], zeros, threshold=0.5).shape == (0, 2)


def test_new_data_compiles_nothing(monkeypatch):
    def use(n, threshold, k):
        x, y = families(n, 166, n), families(3 * n, 166)
        similarity.matrix(x), similarity.matrix(x, y)
        similarity.search(x, y, threshold), similarity.search(x, y, k=k)

    use(40, 0.7, 3)
    monkeypatch.setattr(Function, "_add_version", lambda *_: pytest.fail("compiled again"))
    use(77, 0.4, 9)
    use(500, 0.9, 2)


def test_own_metrics():
    @cel.jit
    def shared(x, y):
        return similarity.count_and(x, y) / max(similarity.count_or(x, y), 1)

    x, y = families(20, 166), families(300, 166, 1)
    assert np.array_equal(similarity.matrix(x, y, shared), reference(x, y).astype("f"))
    assert np.array_equal(
        similarity.matrix(x, y, lambda a, b, c: a - b * c),
        x.sum(1)[:, None] - y.sum(1) * (x.astype(int) @ y.T),
    )
    # It falls as c rises, so pruning would lose its hits.
    found = similarity.search(x, y, k=4, metric=lambda a, b, c: a - 3 * c)
    assert_hits(found, x.sum(1)[:, None] - 3 * (x.astype(int) @ y.T), k=4)


def test_bit_operations():
    x, y = np.random.default_rng(0).integers(2**64, size=(2, 17), dtype=np.uint64)
    found = [f(x, y) for f in (similarity.count_and, similarity.count_or, similarity.count_xor)]
    expected = [np.bitwise_count(z).sum() for z in (x, x & y, x | y, x ^ y)]
    assert [similarity.count(x), *found] == expected


@pytest.mark.parametrize("cpu", [None, ",bits=256", ",bits=512"])
def test_the_targets_take_the_lanes(cpu):
    x, y = families(30, 166), families(1000, 166, 1)
    kernel = cel.jit(similarity.rectangle("tanimoto", similarity.store), cpu=cpu)
    arguments = similarity.pack(x), similarity.pack(y), np.zeros((30, 1000), "f")
    (line,) = (x for x in kernel.explain(*arguments).splitlines() if "for j in" in x)
    assert "vectorised" in line
    kernel(*arguments)
    assert np.array_equal(arguments[2], reference(x, y).astype("f"))


def test_without_the_compiler(tmp_path):
    x = families(12, 300)
    np.save(tmp_path / "x.npy", x)
    script = """if 1:
        import numpy as np, cel, cel._native
        cel._native.Loops = None
        x, s = np.load("x.npy"), cel.similarity
        assert s.matrix(np.ones(9, bool), np.ones((300, 9), bool)).tolist() == [[1] * 300]
        found = s.search(x, x, threshold=0.5), s.search(x, x, k=12, metric="cosine")
        np.save("out.npy", [s.matrix(x, x), *(hits.toarray() for hits in found)])
    """
    names = {"CEL_DISABLE_JIT": "1", "PYTHONPATH": str(Path(cel.__file__).parents[1])}
    command = [sys.executable, "-Werror", "-c", script]
    subprocess.run(command, cwd=tmp_path, env=os.environ | names, check=True)
    scores = reference(x, x)
    expected = [scores, scores * (scores >= 0.5), reference(x, x, "cosine")]
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, rtol=1e-7)


def test_forms_of_input():
    x = families(9, 166)
    given = similarity.Fingerprints(x)
    assert np.array_equal(given.bits, np.packbits(x, axis=1, bitorder="little"))
    for form in (given.bits, x.astype(int), list(x), x.tolist(), np.asfortranarray(x), given[:]):
        assert np.array_equal(similarity.matrix(form, given), reference(x, x).astype("f"))


X = np.ones((3, 166), bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: similarity.matrix(X, np.ones((2, 1021), bool)), "166 bits.* 1021 bits"),
        (lambda: similarity.search(X, np.ones((2, 167), bool), k=1), "166 bits.* 167 bits"),
        (lambda: similarity.matrix(X, out=np.empty(3)), r"float32 of shape \(3,\), not float64"),
        (lambda: similarity.matrix(X, out=np.empty(6, "f")[::2]), "C-contiguous"),
        (lambda: similarity.matrix(X, metric="euclid"), "tanimoto, dice.*'euclid'"),
        (lambda: similarity.matrix(X, metric=lambda x: 1), "two bit vectors"),
        (lambda: similarity.matrix(X, alpha=1), "only to the metric 'tversky'"),
        (lambda: similarity.tversky(-1), "alpha must be a number from 0"),
        (lambda: similarity.matrix(2 * X), "must be boolean"),
        (lambda: similarity.matrix("a.fps"), "read_fps"),
        (lambda: similarity.matrix([X[0], None]), "fingerprint 1 is a NoneType"),
        (lambda: similarity.matrix([X[0], X[0, 1:]]), "fingerprint 1 has length 165"),
        (lambda: similarity.search(X, X), "a threshold, or k"),
        (lambda: similarity.search(X, X, threshold=70), "from 0 to 1"),
        (lambda: similarity.search(X, X, threshold=np.nan), "must be a number"),
        (lambda: similarity.search(X, X, k=0), "positive integer"),
    ],
)
def test_errors(call, message):
    with pytest.raises(cel.Error, match=f"test_similarity.py.*{message}"):
        call()


def test_chebi():
    compounds = similarity.read_fps(data_folder("fingerprints") / "chebi_rdmaccs.fps")
    assert similarity.matrix(compounds)[0] == np.float32(12 / 39)
    hits = similarity.search(compounds, threshold=0.7)
    assert (hits.nnz, (hits.data == 0.7).sum()) == (2 * 33874, 2 * 675)


def test_rdkit_on_its_nci_compounds():
    rdkit = pytest.importorskip("rdkit")
    from rdkit import Chem, DataStructs, RDConfig
    from rdkit.Chem import MACCSkeys, rdFingerprintGenerator

    rdkit.RDLogger.DisableLog("rdApp.*")
    lines = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()
    molecules = [Chem.MolFromSmiles(line.split()[0], sanitize=False) for line in lines]
    assert len(molecules) == 4999
    for molecule in molecules:
        # A few have valences that RDKit refuses.
        molecule.UpdatePropertyCache(strict=False)
        Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048).GetFingerprint
    for make in (MACCSkeys.GenMACCSKeys, morgan):
        vectors = [make(m) for m in molecules]
        expected = np.array([DataStructs.BulkTanimotoSimilarity(v, vectors) for v in vectors])
        assert np.array_equal(similarity.matrix(vectors, vectors), expected.astype("f"))
        found = similarity.search(vectors, vectors, threshold=0.7)
        assert np.array_equal(found.toarray(), expected * (expected >= 0.7))
