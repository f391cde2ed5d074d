"""FPS files, and `cel similarity`."""

import gzip
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import cel
from cel import similarity
from cel._cli import main, similarity_run

HEADER, RECORDS = "#FPS1\n#num_bits=12\n", "ff03\tten bits\n7f00\tseven\n0000\tnone\n7f00\ttwin\n"
CLEAN = HEADER + RECORDS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.fps").write_text(CLEAN)
    Path("b.fps.gz").write_bytes(gzip.compress(b"7f00\tquery\n"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("ff", "FF"),
        CLEAN.replace("\n", "\n \n"),
        HEADER + RECORDS.replace("\n", "\tCCO\t46.07\n"),
        "\ufeff" + CLEAN.strip(),
        RECORDS,
    ],
)
def test_files_as_they_are_saved(text):
    Path("c.fps").write_bytes(text.encode())
    found = similarity.read_fps("c.fps")
    assert found.ids == ["ten bits", "seven", "none", "twin"]
    assert found.num_bits == (16 if text == RECORDS else 12)
    assert found.bits.dtype == np.uint8
    assert found.bits.tolist() == [[255, 3], [127, 0], [0, 0], [127, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ff0g\tx", "hex digits"),
        ("ff0\tx", "even number"),
        ("ff\tx", "2 hex digits, but num_bits=12 needs 4"),
        ("ff10\tx", "beyond the 12"),
        ("ff03", "a tab and an identifier"),
        ("#num_bits=13", "lines before have 12"),
        ("#num_bits=many", "num_bits must be"),
    ],
)
def test_a_bad_record_has_its_line(line, message):
    Path("c.fps").write_text(f"{CLEAN}\n{line}\n")
    with pytest.raises(cel.Error, match=f"c.fps: line 8: .*{message}"):
        similarity.read_fps("c.fps")


def test_a_matrix_is_streamed(monkeypatch):
    monkeypatch.setattr(similarity_run, "_SCORES", 12)
    main(["similarity", "a.fps", "--out", "m.npy", "--heatmap", "m.png"])
    assert np.array_equal(np.load("m.npy"), np.float32([0.7, 0, 0.7, 0, 1, 0]))
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")
    main(["similarity", "a.fps", "b.fps.gz", "-o", "m.npy", "--metric", "tversky", "--alpha", "0"])
    assert np.load("m.npy").tolist() == [[1], [1], [0], [1]]


def test_hits(capsys):
    main(["similarity", "b.fps.gz", "a.fps", "--threshold", "0.7"])
    expected = "query\ttarget\tscore\nquery\tseven\t1\nquery\ttwin\t1\nquery\tten bits\t0.7\n"
    assert capsys.readouterr().out == expected


def test_identifiers_keep_their_bytes(monkeypatch):
    Path("c.fps").write_bytes(b"ff03\tph\xe9nol\nff03\t\xce\xb1\n")
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    main(["similarity", "c.fps", "-k", "1"])
    assert b"\nph\xe9nol\t\xce\xb1\t1\n" in stream.buffer.getvalue()


def test_bytes_of_zero_and_one():
    bits = np.zeros((1, 16), np.uint8)
    bits[0, [0, 8]] = 1
    packed = np.packbits(bits, axis=1, bitorder="little")
    assert [similarity.Fingerprints(x).num_bits for x in (bits, list(bits))] == [16, 16]
    assert similarity.Fingerprints(packed, num_bits=16).bits.tolist() == [[1, 1]]
    Path("c.fps").write_text("0101\tx\n")
    assert similarity.read_fps("c.fps")[0].num_bits == 16
    targets = np.uint8([[1, 1], [3, 3]])
    for query in (bits, packed, similarity.Fingerprints(packed), scipy.sparse.csr_array(bits)):
        assert similarity.matrix(query, targets).tolist() == [[1, 0.5]]
    assert similarity.search(bits, packed, k=1).data.tolist() == [1]


def test_an_unfolded_fingerprint_is_refused_unread():
    unfolded = SimpleNamespace(GetNumBits=lambda: 2**32 - 1, ToBitString=None)
    for data in (unfolded, [unfolded], scipy.sparse.csr_array((9, 2**32))):
        with pytest.raises(cel.Error, match="at most 4194304 bits, not 429496729"):
            similarity.matrix(data)


def test_no_query_meets_itself_in_any_batch(monkeypatch):
    monkeypatch.setattr(similarity_run, "_QUERIES", 16)
    Path("c.fps").write_text("".join(f"ff03\t{i}\n" for i in range(40)))
    main(["similarity", "c.fps", "-k", "1", "--out", "hits.tsv"])
    expected = [f"{i}\t{int(i == 0)}\t1" for i in range(40)]
    assert Path("hits.tsv").read_text().splitlines()[1:] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.fps", "--out, or search"),
        ("a.fps -o m.tsv", "needs a .npy file"),
        ("a.fps -k 1 -o m.npy", "name a .tsv file"),
        ("a.fps -k 1 -o a.fps", "would replace an input"),
        ("a.fps -o no/m.npy", "does not exist"),
        ("a.fps --threshold 70", "from 0 to 1"),
        ("a.fps long.fps -o m.npy", "12 bits, but the targets have 24 bits"),
        ("m.fps p.fps -k 1", "type 'Morgan/1 radius=2', but the targets 'Morgan/1 radius=3'"),
        ("joined.fps -k 1", "line 3: the type is 'Morgan/1 radius=3'"),
        ("missing.fps -o m.npy", "No such file"),
        ("cut.fps.gz -o m.npy", "truncated"),
    ],
)
def test_errors_write_nothing(arguments, message):
    Path("long.fps").write_text("ffffff\tx\n")
    Path("cut.fps.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    texts = [f"#type=Morgan/1 radius={radius}\nff\tx\n" for radius in (2, 3)]
    for name, text in zip(["m", "p", "joined"], [*texts, "".join(texts)], strict=True):
        Path(f"{name}.fps").write_text(text)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(SystemExit, match=f"cel: error: .*{message}"):
        main(["similarity", *arguments.split()])
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
