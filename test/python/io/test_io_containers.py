"""Arrays inside MATLAB's containers, and behind HDF5's links."""

import io
import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import cel
from cel._cli.outputs import check_outputs
from cel._io.files import open_stored
from cel.io import load, save
from commands import scratch  # noqa: F401
from support import random

K = random((2, 3), np.complex64)
MASK = K.real > 0
CLASSES = {"f": "single", "F": "single", "d": "double", "D": "double", "?": "logical"}


def cell(rows):
    result = np.empty((len(rows), len(rows[0])), object)
    for i, j in np.ndindex(result.shape):
        result[i, j] = rows[i][j]
    return result


def workspace():
    echoes = np.array([[(K, 1.0), (2 * K, 2.0)]], [("k", object), ("te", object)])
    sparse = scipy.sparse.csc_array
    return {
        "scan": {"k": K, "name": "head", "info": {"mask": MASK, "keep": sparse(MASK)}},
        "echo": echoes,
        "c": cell([[K, 2 * K], [{"k": 3 * K}, cell([[4 * K]])]]),
        "A": sparse(K.astype(complex) * MASK),
        "keep": sparse(MASK),
        "zeros": sparse((2, 3)),
        "title": "text",
    }


def put_7_3(group, name, value):
    """Lays a value out as MATLAB does."""

    def numbers(array):
        if array.dtype.kind == "c":
            return array.copy().view([("real", array.real.dtype), ("imag", array.real.dtype)])
        return array.astype(np.uint8) if array.dtype == bool else array

    def references(values):
        store = group.file.require_group("#refs#")
        found = [put_7_3(store, str(len(store)), x).ref for x in values.T.flat]
        return np.array(found, h5py.ref_dtype).reshape(values.T.shape)

    if isinstance(value, dict):
        item, kind = group.create_group(name), "struct"
        for key, field in value.items():
            put_7_3(item, key, field)
    elif isinstance(value, str):
        item, kind = group.create_dataset(name, data=np.uint16([[*value.encode()]]).T), "char"
    elif scipy.sparse.issparse(value):
        item, kind = group.create_group(name), CLASSES[value.dtype.char]
        item.attrs["MATLAB_sparse"], item["jc"] = value.shape[0], np.uint64(value.indptr)
        if value.nnz:
            item["ir"], item["data"] = np.uint64(value.indices), numbers(value.data)
    elif (value := np.atleast_2d(value)).dtype.names:
        item, kind = group.create_group(name), "struct"
        for key in value.dtype.names:
            item[key] = references(value[key])
    elif value.dtype == object:
        item, kind = group.create_dataset(name, value.T.shape, h5py.ref_dtype), "cell"
        item[...] = references(value)
    else:
        item, kind = group.create_dataset(name, data=numbers(value.T)), CLASSES[value.dtype.char]
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item


@pytest.fixture(params=["6", "7", "7.3"])
def write(request):
    def write(variables):
        if request.param != "7.3":
            return scipy.io.savemat("a.mat", variables, do_compression=request.param == "7")
        with h5py.File("a.mat", "w", userblock_size=512) as root:
            for name, value in variables.items():
                put_7_3(root, name, value)
        with open("a.mat", "r+b") as stream:
            stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")

    return write


def test_matlab_containers(write):
    write(workspace())
    for name, expected in {
        "scan/k": K,
        "scan(1).k": K,
        "/scan/info/mask": MASK,
        "scan.info.keep": MASK,
        "echo(2).k": 2 * K,
        "echo(1, 2)/te": np.array([[2.0]]),
        "c{3}": 2 * K,
        "c{2,1}.k": 3 * K,
        "c{4}{1}": 4 * K,
        "A": K.astype(complex) * MASK,
        "keep": MASK,
        "zeros": np.zeros((2, 3)),
    }.items():
        np.testing.assert_array_equal(load("a.mat", name), expected, name, strict=True)
    for name, message in {
        None: "several arrays; name one of 'A', 'c{1}', 'c{2}/k',",
        "echo": "'echo' is a struct array; name one of 'echo(1)/k', 'echo(1)/te', 'echo(2)/k'",
        "title": "'title' is of the class char",
        "c{0}": "no array named 'c{0}'",
        "c{3,1}": "no array named",
        "scan(2).k": "no array named",
    }.items():
        with pytest.raises(cel.Error) as caught:
            load("a.mat", name)
        assert message in str(caught.value)


def test_the_matlab_array_that_needs_no_name(write):
    for variables in ({"scan": {"k": K, "name": "head"}}, {"k": K, "settings": {"te": 4.0}}):
        write(variables)
        np.testing.assert_array_equal(load("a.mat"), K)
    write({"te": 4.0, "scan": {"k": K}})
    with pytest.raises(cel.Error, match="several arrays"):
        load("a.mat")


def test_a_sparse_matrix_that_is_too_large_for_an_array(write):
    write({"A": scipy.sparse.eye_array(10**5, format="csc")})
    with pytest.raises(cel.Error, match=r"sparse matrix of shape \(100000, 100000\)"):
        load("a.mat")


def test_matlab_objects_and_narrowed_numbers():
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(of_class, *parts):
        return element(14, element(6, struct.pack("<II", of_class, 0)) + b"".join(parts))

    def head(name, columns):
        return element(5, struct.pack("<ii", 1, columns)) + element(1, name)

    def string(name):
        texts = (element(1, text) for text in (name, b"MCOS", b"string"))
        return matrix(17, *texts, matrix(13, head(b"", 1), element(6, bytes(4))))

    fields = element(5, struct.pack("<i", 2)) + element(1, b"s\0n\0")
    doubles_as_bytes = matrix(6, head(b"", 2), element(2, bytes([3, 200])))
    scipy.io.savemat(stream := io.BytesIO(), {"k": K})
    Path("a.mat").write_bytes(
        stream.getvalue()
        + string(b"label")
        + matrix(2, head(b"scan", 1), fields, string(b""), doubles_as_bytes)
        + matrix(9, head(b"", 64), element(2, bytes(64)))
    )
    np.testing.assert_array_equal(load("a.mat"), K, strict=True)
    np.testing.assert_array_equal(load("a.mat", "scan.n"), np.array([[3.0, 200]]), strict=True)


@pytest.fixture
def linked():
    os.mkdir("store")
    save("store/other.h5", {"group/d": K})
    with h5py.File("store/a.h5", "w") as root:
        root["external"] = h5py.ExternalLink("other.h5", "/group")
        root["soft"] = h5py.SoftLink("/external/d")
        root["round/up"] = root
        root["again"] = h5py.ExternalLink("a.h5", "/")
        root["self"] = h5py.SoftLink("/self")
        root["dangling"] = h5py.SoftLink("/none")
        root["lost"] = h5py.ExternalLink("none.h5", "/d")
        root["type"] = np.dtype("f4")
    return "store/a.h5"


@pytest.mark.parametrize("read", [load, open_stored])
def test_hdf5_links(linked, read):
    for name in (None, "soft", "/external/d", "round/up/round/up/soft", "again/soft"):
        np.testing.assert_array_equal(read(linked, name)[...], K)
    for name, message in {
        "self": "'self' is a link to /self, which cannot be opened",
        "dangling/d": "'dangling' is a link to /none,",
        "lost": "is a link to /d in none.h5",
        "round": "no array named 'round'; name one of 'soft'$",
        "soft/d": "no array named",
    }.items():
        with pytest.raises(cel.Error, match=message):
            read(linked, name)


def test_a_file_that_an_input_links_to_is_an_input(linked):
    with pytest.raises(cel.Error, match=r"would replace an input, store/a\.h5"):
        check_outputs(arrays=[Path("store/other.h5")], inputs=[Path(linked)])


def test_a_virtual_dataset_needs_all_its_parts():
    os.mkdir("store")
    layout = h5py.VirtualLayout((2, *K.shape), K.dtype)
    with h5py.File("store/a.h5", "w") as root:
        root["own"] = K
        save("store/part.h5", 2 * K)
        layout[0] = h5py.VirtualSource(".", "own", K.shape)
        layout[1] = h5py.VirtualSource("part.h5", "data", K.shape)
        root.create_virtual_dataset("all", layout)
    np.testing.assert_array_equal(load("store/a.h5", "all"), [K, 2 * K])
    for spoil in (lambda: save("store/part.h5", {"other": K}), lambda: os.remove("store/part.h5")):
        spoil()
        with pytest.raises(cel.Error, match=r"needs data in .*part\.h5, which is missing"):
            load("store/a.h5", "all")


@pytest.mark.parametrize("names", [("re", "im"), ("Real", "Imag"), ("r", "i"), ("x", "y")])
def test_hdf5_pairs(tmp_path, names):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["d"] = np.array([(1, -2), (3, 4)], [(name, np.int16) for name in names])
    if names[0] == "x":
        with pytest.raises(cel.Error, match=r"'d' holds values of type .*'x'"):
            cel.io.load(tmp_path / "a.h5", "d")
    else:
        assert cel.io.load(tmp_path / "a.h5").tolist() == [1 - 2j, 3 + 4j]
