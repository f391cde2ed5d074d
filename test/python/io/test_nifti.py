"""NIfTI files, against nibabel."""

import gzip
import os
from pathlib import Path

import nibabel
import numpy as np
import pytest

import cel
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from support import assert_close, data_folder, random

ARRAY = random((3, 4, 5), np.float32)
AFFINE = np.array([[0, 0, 3, 1], [-2, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1.0]])


@pytest.mark.parametrize("file", ["a.nii", "a.nii.gz", "A.NII.GZ"])
@pytest.mark.parametrize("array", [ARRAY, 1j * ARRAY, ARRAY[0, 0], np.ones((40000, 2), "i2")])
def test_round_trip(file, array):
    save(file, array)
    np.testing.assert_array_equal(load(file), array, strict=True)


@pytest.mark.parametrize("writer", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_values_are_scaled_and_in_native_order(writer):
    header = writer.header_class(endianness=">")
    writer(ARRAY, AFFINE, header, dtype="i2").to_filename("a.nii")
    assert_close(load("a.nii"), ARRAY, 1e-4)
    writer(ARRAY, AFFINE, header, dtype="f4").to_filename("a.nii")
    np.testing.assert_array_equal(load("a.nii"), ARRAY, strict=True)


def test_a_real_image(capsys):
    file = data_folder("multi_echo") / "phase.nii"
    np.testing.assert_array_equal(load(file), nibabel.load(file).get_fdata())
    run(f"info {file}")
    assert "0.4688 x 0.4688 x 1 mm" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("array", "stored"),
    [
        ([-(2**31), 5], "i4"),
        ([2**40, 5], "f8"),
        (np.array([7], "u8"), "i4"),
        ([True], "u1"),
        (np.array([1.5], "f2"), "f4"),
        (np.array([1.5], np.longdouble), "f8"),
    ],
)
def test_types_are_those_that_fsl_and_spm_read(array, stored):
    save("a.nii", array)
    np.testing.assert_array_equal(
        nibabel.load("a.nii").dataobj, np.array(array, stored), strict=True
    )


def test_orientation_is_true_or_unknown(capsys):
    def codes():
        header = nibabel.load("a.nii").header
        return header["sform_code"], header["qform_code"]

    save("a.nii", ARRAY, voxel_size=(1, 2, 3))
    assert codes() == (0, 0)
    run("info a.nii")
    assert "1 x 2 x 3 mm\nOrientation  unknown" in capsys.readouterr().out
    save("a.nii", ARRAY, affine=AFFINE)
    assert codes() == (1, 1)
    assert_close(nibabel.load("a.nii").get_qform(), AFFINE, 1e-6)
    run("info a.nii")
    assert "x to posterior, y to superior, z to right" in capsys.readouterr().out
    sheared = AFFINE + np.diag([1, 0, 0, 0])
    save("a.nii", ARRAY, affine=sheared)
    assert codes() == (1, 0)
    assert_close(nibabel.load("a.nii").affine, sheared, 1e-6)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([2**60], {}, "fit no type"),
        (ARRAY, {"affine": np.eye(3)}, "4 x 4"),
        (ARRAY, {"affine": np.diag([1, 0, 1, 1])}, "invertible"),
        (ARRAY, {"affine": AFFINE, "voxel_size": (1, 1, 1)}, "only one of them"),
    ],
)
def test_bad_saves(array, options, message):
    with pytest.raises(cel.Error, match=message):
        save("a.nii", array, **options)
    assert not os.listdir()


def test_damaged_files(capfd, caplog):
    save("a.nii", random((30, 40, 5)))
    whole = Path("a.nii").read_bytes()
    packed = bytearray(gzip.compress(whole, 0))
    packed[1000] ^= 1
    huge = whole[:42] + b"\xff\x7f\x00\x01\x00\x01" + whole[48:]
    for file, content, message in [
        ("a.nii", whole[:-1], "is truncated"),
        ("a.nii", whole[:100], "truncated"),
        ("a.nii", b"text" * 200, "another format"),
        ("a.nii", huge, "is truncated"),
        ("a.nii.gz", gzip.compress(huge), "is too large"),
        ("a.nii.gz", gzip.compress(whole)[:-20], "truncated"),
        ("a.nii.gz", packed, "CRC check failed"),
    ]:
        Path(file).write_bytes(content)
        assert message in failure(f"info {file}")
    assert capfd.readouterr() == ("", "") and not caplog.records
