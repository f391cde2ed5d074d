"""`cel.io`, against each format's own library and against bytes written by hand."""

import os
import sys

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
from matplotlib.image import imread

import cel
import raw_data
from cel.io import load, save
from raw_data import line
from support import assert_close, random

ARRAY = random((3, 4, 5), np.complex64)
READABLE = ["a.npy", "a.npz", "a.cfl", "a.h5", "a.mat"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(message, function, file, *arguments, **options):
    with pytest.raises(cel.Error, match=rf"test_io\.py:\d+:\d+: {file}: .*{message}"):
        function(file, *arguments, **options)


def write_pair(header, count=12):
    with open("a.hdr", "w", newline="") as stream:
        stream.write(header)
    np.arange(count, dtype=np.complex64).tofile("a.cfl")


@pytest.mark.parametrize("file", [*READABLE, "a", "a.hdr", "A.NPY", "A.CFL", "a.b.hdf5"])
def test_round_trip(file):
    save(file, ARRAY[:, ::-1])
    np.testing.assert_array_equal(load(file), ARRAY[:, ::-1], strict=True)
    assert not [name for name in os.listdir() if name.startswith(".")]


@pytest.mark.parametrize(
    ("file", "reader"), [("a.npz", np.load), ("a.h5", h5py.File), ("a.mat", scipy.io.loadmat)]
)
def test_several_arrays(file, reader):
    mask = ARRAY.real > 0
    save(file, {"file": ARRAY, "mask": mask})
    np.testing.assert_array_equal(reader(file)["file"], ARRAY)
    np.testing.assert_array_equal(load(file, "mask"), mask, strict=True)
    refused("several arrays; name one of 'file', 'mask'", load, file)
    refused("no array named 'x'", load, file, "x")


@pytest.mark.parametrize(
    "header",
    [
        "# Dimensions\n2 3 1 2\n# Command\nones 4 9 9\n# Creator\nBART\n",
        "\ufeff# Command\r\n7 7\r\n# Dimensions \r\n\r\n2\t3  1 2 1 1 1 ",
    ],
)
def test_bart_is_column_major(header):
    write_pair(header)
    a = load("a.cfl")
    assert (a.shape, a.dtype, a[1, 0, 0, 0], a[1, 2, 0, 1]) == ((2, 3, 1, 2), np.complex64, 1, 11)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("", "no '# Dimensions' line"),
        ("# Dimensions\n2 -6\n", "positive integers, not '2 -6'"),
        ("# Dimensions\n0 6\n", "positive integers"),
        ("# Dimensions\n2 5\n", r"96 bytes, but its header's \(2, 5\) needs 80"),
        ("# Dimensions\n4294967296 4294967296 3\n", "truncated: its header claims"),
    ],
)
def test_bad_bart_headers(header, message):
    write_pair(header)
    refused(message, load, "a.cfl")


@pytest.mark.parametrize("file", READABLE)
def test_array_subclasses_are_saved_as_arrays(file):
    for array in (np.ma.array(ARRAY[0]), ARRAY[0].view(np.matrix), ARRAY[0].view(np.recarray)):
        save(file, array)
        np.testing.assert_array_equal(load(file), ARRAY[0], strict=True)


def test_a_tensor_is_saved_as_an_array():
    tensor = pytest.importorskip("torch").tensor(ARRAY, requires_grad=True)
    save("a.npz", {"k": tensor.conj()})
    np.testing.assert_array_equal(load("a.npz"), ARRAY.conj(), strict=True)


def test_half_a_bart_pair():
    save("a.cfl", ARRAY)
    os.rename("a.hdr", "b.hdr")
    refused("header a.hdr is missing", load, "a.cfl")
    refused("data file b.cfl is missing", load, "b")


@pytest.mark.parametrize("file", READABLE)
def test_missing_truncated_and_nan(file):
    refused("No such file", load, file)
    damaged = ARRAY.copy()
    damaged[1, 2, 3] = np.nan
    save(file, damaged)
    refused(r"NaN in 1 of 60 samples, first at \(1, 2, 3\)", load, file)
    np.testing.assert_array_equal(load(file, allow_nan=True), damaged)
    for size in (os.path.getsize(file) - 9, 0):
        os.truncate(file, size)
        refused("truncated", load, file)


def test_huge_claims():
    with open("a.npy", "wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(stream, header)
    refused("claims shape .10000000, 10000000.", load, "a.npy")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (10**7, 10**7), "f8", chunks=(8, 8))
    refused("more than this machine's memory", load, "a.h5")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (2**14, 2**13 + 1), "f8", chunks=(8, 8))
    refused("1,073,872,896 bytes, but it stores only 0", load, "a.h5")


def test_objects_are_not_unpickled():
    np.save("a.npy", np.array([{}]))
    np.savez("a.npz", np.array([{}]))
    for file in ("a.npy", "a.npz"):
        refused("type object, not numbers", load, file)


def test_matlab_7_3():
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["k"] = ARRAY.T.copy().view([("real", "f4"), ("imag", "f4")])
        file["title"] = np.array([[104], [105]], np.uint16)
        file["k"].attrs["MATLAB_class"] = np.bytes_("single")
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
    with open("a.mat", "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    np.testing.assert_array_equal(load("a.mat"), ARRAY, strict=True)


@pytest.mark.parametrize("array", [ARRAY, ARRAY.real > 0, np.arange(8).reshape(2, 2, 2)])
def test_nifti(array):
    save("a.nii.gz", array, voxel_size=(0.5, 2, 3))
    image = nibabel.load("a.nii.gz")
    np.testing.assert_array_equal(image.dataobj, array)
    assert (image.header.get_zooms(), image.header.get_xyzt_units()[0]) == ((0.5, 2, 3), "mm")


def test_png_shows_the_magnitude():
    save("a.png", ARRAY[:1])
    assert_close(imread("a.png")[..., 0], abs(ARRAY[0]) / abs(ARRAY[0]).max(), 0.01)


@pytest.mark.parametrize(
    ("file", "data", "options", "message"),
    [
        ("a.txt", ARRAY, {}, "cannot write this kind"),
        ("none/a.npy", ARRAY, {}, "folder none does not exist"),
        ("a.npy", {"a": ARRAY}, {}, "holds one array"),
        ("a.npy", "text", {}, "must be a number"),
        ("a.npy", ARRAY, {"voxel_size": (1, 1, 1)}, "only NIfTI"),
        ("a.nii", ARRAY, {"voxel_size": (1, 0, 1)}, "positive numbers"),
        ("a.nii", ARRAY, {"voxel_size": (1, 1)}, "needs 3 voxel sizes"),
        ("a.mat", {"_a": ARRAY}, {}, "not a MATLAB name"),
        ("a.png", ARRAY, {}, "two axes"),
    ],
)
def test_bad_saves(file, data, options, message):
    refused(message, save, file, data, **options)
    assert not os.listdir()


@pytest.mark.parametrize(("file", "data"), [("a.h5", {"a": 1, "a/b": 2}), ("a.cfl", [1e300])])
def test_a_save_that_fails_midway_keeps_the_old_file(file, data):
    save(file, ARRAY)
    before = sorted(os.listdir())
    refused("cannot write it", save, file, data)
    np.testing.assert_array_equal(load(file), ARRAY)
    assert sorted(os.listdir()) == before


def test_a_missing_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    refused("pip install h5py", load, "a.h5")
    refused("pip install h5py", save, "a.h5", ARRAY)


@pytest.mark.parametrize("width", [6, 7])
@pytest.mark.parametrize("mode", ["embedded", "separate"])
def test_ismrmrd_lines_are_placed_by_their_counters(mode, width):
    images = random((2, 3, 8, width), complex)
    wide = [raw_data.oversampled(image) for image in images]
    junk = random((3, 5), complex)
    lines = [line(junk, 0, 19), line(junk, 2, 27), line(wide[0][:, 3], 2, 20)]
    # The counters start at row 1, as in a partial Fourier scan, and two averages cancel an error.
    for repetition, y in [(1, 7), (0, 4), (1, 1), (0, 2)]:
        for average, offset in enumerate((1, -1)):
            samples = wide[repetition][:, y] + offset
            lines.append(line(samples, y - 1, repetition=repetition, average=average))
    raw_data.write("a.h5", (8, width), lines, center=3, mode=mode)

    mask = np.zeros((2, 1, 8, 1))
    mask[0, :, [2, 4]] = mask[1, :, [1, 7]] = 1
    mask[0, :, 3] = mode == "embedded"
    kspace, expected = load("a.h5"), raw_data.centred(images)
    assert kspace.shape == (1, 1, 2, 1, 1, 3, 1, 8, width)
    assert_close(kspace.squeeze(), mask * expected, 1e-6)
    assert_close(load("a.h5", "calibration").squeeze()[:, 3], expected[0, :, 3], 1e-6)


def test_ismrmrd_partial_echo_stays_unmeasured():
    raw_data.write("a.mrd", (1, 8), [line(np.ones((1, 12)), 0, center=4)])
    assert (load("a.mrd").ravel() != 0).tolist() == [False] * 2 + [True] * 6


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((9,), {}, "line 9 of encoding step 1 is outside the matrix of 4"),
        ((0, 19), {}, "no kspace lines"),
        ((0,), {"shape": (4, 2)}, "8 samples centred on 4 do not fit a matrix of 4"),
    ],
)
def test_bad_ismrmrd(arguments, options, message):
    lines = [line(np.ones((2, 8)), *arguments)]
    refused(message, load, raw_data.write("a.h5", lines=lines, **{"shape": (4, 4), **options}))
