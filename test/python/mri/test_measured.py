"""Which samples and frames count as measured: aborted scans, calibration, round-off, counters."""

import os

import nibabel
import numpy as np
import pytest

import cel
import raw_data
from cel._mri.centre import amplitude
from cel._mri.measured import missed_centre, roundoff, without_roundoff
from cel._mri.scan import Scan
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred
from support import assert_close, random

N = 32
IMAGE, COILS = (a[..., 0] for a in phantom((N, N, 1)))
KSPACE = (centred(COILS * IMAGE) + 0.002 * random(COILS.shape, complex)).astype(np.complex64)
WIDE = raw_data.oversampled(COILS * IMAGE)
ROWS = np.arange(N)
FORMATS = pytest.mark.parametrize("file", ["k.h5", "k.dat"])
SIEMENS = {"repetition": "Rep", "slice": "Sli", "set": "Set", "phase": "Phs", "average": "Ave"}


def lines(file, rows=ROWS, gain=1, calibration=False, first=0, **counters):
    if file.endswith(".h5"):
        flags = [20] * calibration
        return [raw_data.line(gain * WIDE[:, y], y - first, *flags, **counters) for y in rows]
    named = {SIEMENS[name]: value for name, value in counters.items()}
    flags, head = ["PATREFSCAN"] * calibration, {"CenterLin": N // 2 - first}
    return [
        raw_data.readout(gain * WIDE[:, y], y - first, *flags, head=head, **named) for y in rows
    ]


def write(file, readouts, mode=None):
    if file.endswith(".dat"):
        protocol = {"sPat.ucRefScanMode": "0x2"} if mode == "embedded" else {}
        return raw_data.write_siemens(file, (N, N), readouts, protocol=protocol)
    raw_data.write(file, (N, N), readouts, mode=mode or "other")
    if mode is None:
        raw_data.edit_header(file, ("<calibrationMode>other</calibrationMode>", ""))


def round_trip(kspace, rank=2):
    axes = range(-rank, 0)
    return np.fft.fftn(np.fft.ifftn(kspace, axes=axes).astype(kspace.dtype), axes=axes)


@FORMATS
@pytest.mark.parametrize(
    ("order", "count"),
    [
        (ROWS, 14),
        (ROWS, 17),
        (ROWS[::-1], 6),
        (np.argsort(abs(ROWS - N // 2), kind="stable"), 8),
        (np.argsort(ROWS % 4, kind="stable"), 20),
    ],
    ids=["rising", "at the centre", "falling", "centric", "segmented"],
)
def test_an_aborted_scan_is_refused(file, order, count, capsys):
    write(file, lines(file, order) + lines(file, order[:count], repetition=1))
    cause = f"stops after {count} of the 32 lines of repetition 1"
    assert cause in failure(f"sense {file} x.npy")
    assert cause in failure(f"flow {file} x.npy --venc 1")
    assert os.listdir() == [file]
    run(f"info {file}")
    assert f"Problem      {cause}" in capsys.readouterr().out


def test_a_scan_is_aborted_in_all_its_interleaved_slices():
    places = np.ndindex(2, N, 3)
    readouts = [lines("k.h5", [y], repetition=r, slice=s)[0] for r, y, s in places]
    write("k.h5", readouts[: 3 * N + 31])
    assert "after 11 of the 32 lines of slice 0, repetition 1" in failure("sense k.h5 x.npy")


@pytest.mark.parametrize(("count", "flags"), [(26, ""), (14, "--temporal-tv 0.01")])
def test_an_aborted_scan_that_still_gives_an_image(count, flags, capsys):
    write("k.h5", lines("k.h5") + lines("k.h5", ROWS[:count], repetition=1))
    run(f"sense k.h5 x.npy {flags}")
    assert f"stops after {count} of the 32 lines" in capsys.readouterr().out
    assert error(abs(load("x.npy")[1]), abs(IMAGE)) < 0.1


@pytest.mark.parametrize(
    "frames",
    [
        [ROWS[:20]] * 2,
        [ROWS[r::3] for r in (0, 1, 2, 0, 2)],
        [[*range(12, 20), *range(12), *range(20, N)], range(12, 20), range(12, 20)],
        [np.flatnonzero(random(N, seed=seed) > 0.3) for seed in range(9)],
    ],
    ids=["partial Fourier", "interleaved", "keyhole", "random"],
)
def test_frames_that_differ_by_design_are_not_aborted(frames, capsys):
    write("k.h5", [x for r, rows in enumerate(frames) for x in lines("k.h5", rows, repetition=r)])
    run("info k.h5")
    printed = capsys.readouterr().out
    assert "Problem" not in printed and "Note" not in printed


def test_an_aborted_radial_scan_is_refused():
    readouts = lines("k.h5") + lines("k.h5", ROWS[:12], repetition=1)
    raw_data.write("k.h5", (N, N), readouts, trajectory="radial")
    spokes = np.multiply.outer(np.exp(1j * np.pi * ROWS / N), np.arange(-N, N) / 2).T
    save("t.cfl", np.stack([spokes.real, spokes.imag, 0 * spokes.real]))
    assert "stops after 12 of the 32 lines" in failure("sense k.h5 x.npy --trajectory t.cfl")


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        (ROWS < 14, "has samples only in lines 0 to 13 of 32"),
        ((ROWS > 16) & (ROWS % 2 == 0), "has samples only in lines 18 to 30 of 32"),
        (abs(ROWS - 16) > 7, "lacks lines 9 to 23 of 32"),
    ],
)
def test_an_array_that_misses_the_centre_is_refused(kept, cause, capsys):
    frames = np.stack([KSPACE, KSPACE * kept])
    save("k.npy", frames)
    save("f.npy", np.stack([frames, frames]))
    axes = "--axes repetition,coil,x,y"
    for flags in ("", "--joint-wavelet 0.01", "--low-rank 0.01"):
        assert f"k.npy: repetition 1 {cause}" in failure(f"sense k.npy x.npy {axes} {flags}")
    flow = "flow f.npy x.npy --venc 1 --axes encoding,phase,coil,x,y"
    assert f"frame 1, encoding 0 {cause}" in failure(flow)
    assert sorted(os.listdir()) == ["f.npy", "k.npy"]
    run(f"info k.npy {axes}")
    assert f"Problem      repetition 1 {cause}" in capsys.readouterr().out
    with pytest.raises(cel.Error, match=f"test_measured.py.*k-space {cause}"):
        cel.mri.sense(frames[1], COILS)
    with pytest.raises(cel.Error, match=f"frame 1 {cause}"):
        cel.mri.sense(frames, frames=True)
    with pytest.raises(cel.Error, match=f"encoding 1 {cause}"):
        cel.mri.flow(frames, COILS, venc=1)


def test_joined_frames_take_turns_at_the_centre():
    frames = KSPACE * (np.arange(4)[:, None] == ROWS // 8)[:, None, None]
    found = cel.mri.sense(frames, COILS, basis=np.ones((4, 1)), l2=0).x["image"]
    assert error(found[0], IMAGE) < 0.02
    with pytest.raises(cel.Error, match="frame 0 has samples only in lines 0 to 7"):
        cel.mri.sense(frames[:2], COILS, basis=np.ones((2, 1)))


def test_random_lines_do_not_miss_the_centre():
    masks = np.random.default_rng(0).random((500, 1, 128)) < 0.2
    assert not any(map(missed_centre, masks))


@FORMATS
@pytest.mark.parametrize(
    ("mode", "where"),
    [
        (None, {}),
        ("other", {}),
        ("embedded", {}),
        (None, {"average": 1}),
        (None, {"first": 8}),
        (None, {"repetition": 1}),
    ],
)
def test_a_separate_calibration_that_the_header_does_not_declare(file, mode, where):
    write(file, lines(file, range(8, 24), 3j, True, **where) + lines(file, ROWS[::2]), mode)
    expected = centred(COILS * IMAGE)
    assert_close(load(file).squeeze(), expected * (ROWS % 2 == 0)[:, None], 1e-5)
    run(f"sense {file} x.npy --l2 0")
    assert error(abs(load("x.npy")), abs(IMAGE)) < 0.05


@FORMATS
@pytest.mark.parametrize(("mode", "step"), [(None, 2), ("embedded", 2), ("embedded", 1)])
def test_embedded_calibration_stays_in_kspace(file, mode, step):
    write(file, lines(file, range(9, 24, step), calibration=True) + lines(file, ROWS[::2]), mode)
    mask = (ROWS % 2 == 0) | (abs(ROWS - 16) < 8)
    assert_close(load(file).squeeze(), centred(COILS * IMAGE) * mask[:, None], 1e-5)


CENTRE = abs(ROWS - 15.5) < 6
MASKS = {
    "lines": (ROWS % 3 == 1) | CENTRE,
    "points": (random((N, N)) > 0.3) | np.outer(CENTRE, CENTRE),
    "partial": np.outer(ROWS > 5, ROWS < 24),
    "both": np.outer(ROWS > 5, (ROWS % 2 == 0) | CENTRE),
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("exact", [KSPACE, 1e-9 * KSPACE[:1], 1e7 * KSPACE.astype(complex)])
def test_roundoff_is_not_measured(exact, mask):
    given = round_trip(exact * mask)
    before = given.copy()
    cleared, sizes = without_roundoff(given, 2)
    np.testing.assert_array_equal(cleared, before * mask)
    np.testing.assert_array_equal(sizes, amplitude(cleared))
    np.testing.assert_array_equal(given, before)


def test_roundoff_in_a_volume():
    image, maps = phantom((16, N, N))
    exact = (centred(maps * image, (1, 2, 3)) * MASKS["points"]).astype(np.complex64)
    np.testing.assert_array_equal(without_roundoff(round_trip(exact, 3), 3)[0] != 0, exact != 0)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 10, np.inf])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_smooth_objects_faint_samples_are_measured(width, dtype):
    x, y = np.indices((64, 64)) - 32
    blob = np.exp(-(x**2 + y**2) / (2 * width**2) + 0.3j * np.sin(x * np.pi / 32))
    kspace = centred(blob[None].astype(dtype))
    assert without_roundoff(kspace, 2)[0] is kspace
    if width < 6:
        skipped = (y % 2 == 1) & (abs(y) > 4)
        gaps = roundoff(amplitude(round_trip(kspace * ~skipped)))
        assert gaps[32, 37] and not (gaps & ~skipped & (abs(y) < 8)).any()


def test_every_entry_point_passes_over_roundoff(capsys, monkeypatch):
    exact = KSPACE * MASKS["lines"]
    given = round_trip(exact)
    assert given.all(axis=0).mean() > 0.9
    assert_close(cel.mri.espirit(given), cel.mri.espirit(exact), 1e-3)
    expected = cel.mri.sense(exact).x["image"]
    assert error(cel.mri.sense(given).x["image"], expected) < 1e-3

    monkeypatch.setattr("cel._mri.frames._KEPT", 0)
    save("k.npy", [given, given])
    run("sense k.npy x.npy --axes echo,coil,x,y")
    assert error(load("x.npy")[1], expected) < 1e-3
    run("info k.npy --axes echo,coil,x,y")
    assert f"{MASKS['lines'].mean():.1%}, or" in capsys.readouterr().out

    flows = (cel.mri.flow([k, k], COILS, venc=1, max_iterations=20) for k in (given, exact))
    assert error(*(result.x["image"] for result in flows)) < 1e-2


@FORMATS
def test_counters_that_start_at_one(file, capsys):
    reference = [x for s in (1, 2) for x in lines(file, range(8, 24), 3j, True, slice=s)]
    image = [x for s in (1, 2) for x in lines(file, ROWS[::2], s, slice=s, repetition=1)]
    write(file, reference + image)
    run(f"sense {file} x.npy --l2 0")
    assert "its counters start at slice 1, repetition 1" in capsys.readouterr().out
    assert load("x.npy").shape == (2, N, N)
    assert error(abs(load("x.npy")), abs(np.array([IMAGE, 2 * IMAGE]))) < 0.05
    assert load(file).shape[:3] == (3, 1, 2)


def test_encodings_that_start_at_one():
    write("k.h5", lines("k.h5", set=1, phase=1) + lines("k.h5", gain=np.exp(1j), set=2, phase=1))
    assert Scan("k.h5").shape[6] == 2
    run("flow k.h5 v.nii --venc 1 --keep-background --iterations 20")
    velocity = nibabel.load("v.nii").get_fdata()
    assert velocity.size == N * N and velocity[16, 16] == pytest.approx(1 / np.pi, abs=0.02)


def test_empty_frames_are_named(capsys):
    write("k.h5", lines("k.h5", repetition=1) + lines("k.h5", repetition=3))
    run("sense k.h5 x.npy")
    assert "the frames that have no samples: repetition 2\n" in capsys.readouterr().out
    assert load("x.npy").any(axis=(1, 2)).tolist() == [True, False, True]
