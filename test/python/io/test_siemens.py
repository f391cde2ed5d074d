"""Siemens raw data, against twixtools and simulated truths."""

import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
import twixtools

import cel
from cel._mri.scan import Scan
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred, oversampled, readout, write_siemens
from support import assert_close, data_folder, random

IMAGES = random((3, 8, 6), complex)
WIDE = oversampled(IMAGES)


def lines(wide=WIDE, rows=range(8), first=0, flags=(), **options):
    head = {"CenterLin": wide.shape[1] // 2 - first}
    return [readout(wide[:, y], y - first, *flags, head=head, **options) for y in rows]


def test_a_real_scan_has_twixtools_samples():
    file = data_folder("siemens_gre") / "gre3echo.dat"
    blocks = twixtools.read_twix(str(file), verbose=False)[-1]["mdb"]
    expected = np.zeros((1, 1, 1, 1, 1, 1, 1, 768, 256), np.complex64)
    for block in blocks:
        expected[..., block.cLin, :] = block.data
    np.testing.assert_array_equal(load(file), expected, strict=True)


def test_a_real_scan_whose_counters_mix_its_echoes(capsys):
    os.symlink(data_folder("siemens_gre") / "gre3echo.dat", "a.dat")
    assert "768 lines of 256 samples" in failure("sense a.dat x.nii")
    run("info a.dat")
    assert "x 256, y 768" in capsys.readouterr().out
    echoes = load("a.dat").reshape(256, 3, 256)
    save("k.npy", echoes)
    run("sense k.npy x.npy --axes y,echo,x --l2 0")
    assert error(abs(load("x.npy")), abs(centred(echoes.swapaxes(0, 1).conj()))) < 1e-3


@pytest.mark.parametrize("modern", [True, False])
def test_lines_are_placed_by_their_counters(modern):
    junk = random((3, 12), complex)
    blocks = [readout(junk, 4, flag, modern=modern) for flag in ("PHASCOR", "RTFEEDBACK")]
    counters = {"Sli": 1, "Phs": 2, "Rep": 3, "Set": 4, "Eco": 5, "modern": modern}
    for average, offset in enumerate((1, -1)):  # 6/8 partial Fourier, from the far end.
        blocks += lines(WIDE + offset, range(7, 1, -1), 2, Ave=average, **counters)
    kspace = load(write_siemens("a.dat", (8, 6), blocks))
    expected = np.zeros((2, 3, 4, 5, 6, 3, 1, 8, 6), complex)
    expected[1, 2, 3, 4, 5, :, 0, 2:] = centred(IMAGES)[:, 2:]
    assert_close(kspace, expected, 1e-6)


def test_twixtools_reads_what_the_tests_write():
    write_siemens("a.dat", (8, 6), lines())
    found = twixtools.read_twix("a.dat", parse_pmu=False, parse_geometry=False, verbose=False)
    assert_close(np.stack([m.data for m in found[-1]["mdb"]], 1), WIDE, 1e-6)


def test_a_volume_with_a_partial_echo_and_oversampling():
    volume = random((2, 4, 8, 12), complex)
    head = {"CenterCol": 4, "CenterLin": 4, "CenterPar": 2}
    blocks = [readout(volume[:, z, y, 2:], y, Par=z, head=head) for z, y in np.ndindex(4, 8)]
    extra = {f"sKSpace.d{axis}OversamplingForDialog": 0.25 for axis in ("Phase", "Slice")}
    scan = Scan(write_siemens("a.dat", (4, 8, 6), blocks, protocol=extra))
    assert scan.shape[:4] == (6, 8, 4, 2)
    assert load("a.dat").squeeze().any((0, 1, 2)).tolist() == [False] + [True] * 5
    assert scan.geometry.voxel_size == (2, 3.75, 6.25)
    assert nibabel.aff2axcodes(scan.geometry.affine) == ("L", "A", "I")


def test_bipolar_echoes_are_turned_round():
    blocks = lines() + lines(WIDE[..., ::-1], flags=["REFLECT"], Eco=1)
    assert_close(load(write_siemens("a.dat", (8, 6), blocks)).squeeze()[1], centred(IMAGES), 1e-6)


@pytest.mark.parametrize("adjustment", [True, False])
def test_noise_is_scaled_to_the_bandwidth_of_the_scan(adjustment):
    noise = random((3, 96), complex)
    blocks = [readout(noise[:2], 0, "NOISEADJSCAN"), readout(noise, 0, "NOISEADJSCAN")]
    write_siemens(
        "a.dat", (8, 6), *([blocks + lines(), lines()] if adjustment else [blocks + lines()])
    )
    assert_close(load("a.dat", "noise"), noise * (0.5 if adjustment else 2), 1e-6)
    assert_close(load("a.dat").squeeze(), centred(IMAGES), 1e-6)


@pytest.mark.parametrize("separate", [True, False])
def test_a_scan_goes_to_an_image_in_one_command(separate):
    image, maps = (a[..., 0] for a in phantom((32, 36, 1)))
    noise = 1e-3 * random((len(maps), 512), complex)
    blocks = [readout(noise, 0, "NOISEADJSCAN")]
    for counter, place in enumerate([1, 2, 0]):
        wide = oversampled(np.roll(maps, counter, 0) * image * (1 + place))
        where = {"Sli": counter, "position": (10, 20, 6.5 * place)}
        if separate:
            blocks += lines(3j * wide, range(6, 26), 6, ["PATREFSCAN"], **where)
        else:
            blocks += lines(wide, range(7, 26, 2), 0, ["PATREFSCAN"], **where)
        blocks += lines(wide, range(0, 32, 2), **where)
    mode = {"sPat.ucRefScanMode": "0x4" if separate else "0x2"}
    write_siemens("a.dat", image.shape, blocks, protocol=mode)
    run("sense a.dat x.nii.gz --l2 0")
    volume = nibabel.load("x.nii.gz")
    assert error(volume.get_fdata(), abs(image).T[..., None] * [1, 2, 3]) < 0.05
    assert volume.header.get_zooms() == (2, 3, 6.5)
    assert_close(volume.affine @ [18, 16, 2, 1], np.array([-10, -20, 13, 1]), 1e-6)

    # twixtools' own geometry, whose in-plane signs allow for the direction of the transform.
    turn = twixtools.geometry.quat_to_rotmat(0.5**0.5, 0, 0, 0.5**0.5)[:, [1, 0]] * -1
    assert_close(volume.affine[:3, :2], np.diag([-1, -1, 1]) @ turn * [2, 3], 1e-6)


@pytest.mark.parametrize(
    ("blocks", "protocol", "message"),
    [
        (lines, {"sKSpace.ucTrajectory": "0x4"}, "has a spiral trajectory"),
        (lines, {"sSliceAcceleration.lMultiBandFactor": 2}, "several slices at once"),
        (lambda: lines() + lines(rows=[0], Rep=65535), {}, "span 65,536 frames, but fill only 2"),
        (lambda: lines() + lines(Idb=1), {}, "differ only in the counter Idb"),
        (lambda: lines() + lines(WIDE[:2], Sli=1), {}, "have 2 coils, and others 3"),
        (lambda: lines(rows=[3]) + lines(rows=[4], flags=["REFLECT"]), {}, "as EPI does"),
        (lambda: lines(flags=["NOISEADJSCAN"]), {}, "has no kspace lines"),
        (lambda: lines() + lines(WIDE * np.nan, Sli=1), {}, "holds NaN"),
    ],
)
def test_scans_that_are_refused(blocks, protocol, message):
    write_siemens("a.dat", (8, 6), blocks(), protocol=protocol)
    assert message in failure("sense a.dat x.npy")
    assert os.listdir() == ["a.dat"]
    with pytest.raises(cel.Error, match=message):
        load("a.dat")


def test_spokes_under_a_cartesian_protocol_are_refused():
    spokes = np.ones((2, 32, 1)) / (1 + (np.arange(64) - 32) ** 2)
    write_siemens("a.dat", (32, 32), lines(spokes, range(32)))
    assert "may be radial or spiral" in failure("sense a.dat x.npy")


def test_a_spike_at_the_edge_is_no_reason_to_refuse():
    image, maps = (a[..., 0] for a in phantom((32, 36, 1)))
    wide = oversampled(maps * image)
    wide[:, 1, 2] = 5 * abs(wide).max()
    assert Scan(write_siemens("a.dat", image.shape, lines(wide, range(32)))).objection() is None


def test_a_scan_of_zeros():
    write_siemens("a.dat", (8, 6), lines(0 * WIDE))
    assert "holds only zeros" in failure("info a.dat")


def test_damaged_files(capsys):
    whole = Path(write_siemens("a.dat", (8, 6), lines())).read_bytes()
    first = 2 * 10240 + 21
    damaged = [whole[:n] for n in (0, 5, 100, 10244, 15000, first, first + 200, first + 7 * 576)]
    damaged += [whole[: first + 576] + bytes(5000), b"some text, in a file of that suffix\n" * 99]
    damaged.append(whole.replace(b"MeasYaps", bytes(8)))
    for content in damaged:
        Path("a.dat").write_bytes(content)
        assert failure("sense a.dat x.npy").startswith(
            ("cel: error: a.dat: is trunc", "cel: error: a.dat: is damaged")
        )
    assert capsys.readouterr() == ("", "")
    assert os.listdir() == ["a.dat"]
