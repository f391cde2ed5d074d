"""The axes of arrays that the commands read, and reading a scan slice by slice."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import special

import cel
import flow_cases
import raw_data
from cel._io.dimensions import MAPS, SLICE, at
from cel._mri.sampling import check_is_kspace
from cel._mri.scan import Scan
from cel.io import load, save
from commands import failure, run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred
from support import assert_close, data_folder, random

IMAGE, COILS = (a[..., 0] for a in phantom((24, 28, 1)))
IMAGES = np.multiply.outer([1, 2, 3], IMAGE)
STACK = centred(IMAGES[:, None] * COILS).astype(np.complex64)  # (slice, coil, x, y)


def in_barts_order(stack):
    return np.expand_dims(stack.transpose(2, 3, 1, 0), (2, *range(4, SLICE), 14, 15))


@pytest.mark.parametrize(
    ("file", "axes", "order"),
    [
        ("k.npy", "slice,coil,x,y", (0, 1, 2, 3)),
        ("k.h5", "coil,y,slice,x", (1, 3, 0, 2)),
        ("k.mat", "X, Y, slice, coil", (2, 3, 0, 1)),
        ("k.nii", "x,y,slice,coil", (2, 3, 0, 1)),
        ("k.cfl", "x,y,slice,coil", (2, 3, 0, 1)),
    ],
)
def test_axes_are_named(file, axes, order):
    save(file, STACK.transpose(order)[:, None])
    scan = Scan(file, axes=axes)
    expected = in_barts_order(STACK)
    for index in (..., at({SLICE: 1}), (slice(3, 20, 4), -1, 0), (..., 2, 0, 0)):
        np.testing.assert_array_equal(scan.kspace[index], expected[index], strict=True)


def test_maps_and_results_follow_the_named_axes():
    save("k.npy", STACK.swapaxes(2, 3))
    save("m.npy", COILS.swapaxes(1, 2))
    run("sense k.npy x.npy --axes slice,coil,y,x --maps m.npy --l2 0")
    assert error(load("x.npy"), IMAGES.swapaxes(1, 2)) < 1e-3


def test_maps_with_sets_or_slices():
    save("k.npy", STACK[:2])
    save("m.npy", np.stack([COILS, 2 * COILS])[:, None])
    with pytest.raises(
        cel.Error, match="may be slice,coil,x,y or map,coil,x,y; say which with --m"
    ):
        Scan("k.npy", "m.npy", axes="slice,coil,x,y")
    for name, axis in (("map", MAPS), ("slice", SLICE)):
        scan = Scan("k.npy", "m.npy", axes="slice,coil,x,y", maps_axes=f"{name},coil,x,y")
        second = scan.maps[at({MAPS: 0, SLICE: 0, axis: 1})]
        assert_close(second.squeeze(), 2 * COILS.transpose(1, 2, 0), 1e-12)


@pytest.mark.parametrize(
    ("file", "array"),
    [
        ("k.npy", STACK),
        ("k.npy", STACK.swapaxes(0, 1)),
        ("k.npy", STACK[0].transpose(1, 2, 0)),
        ("k.npy", np.fft.ifftshift(STACK[0], (1, 2))),
        ("k.mat", STACK[0]),
        ("k.mat", STACK.transpose(2, 3, 0, 1)),
        ("k.mat", centred(phantom((20, 22, 16))[0], (0, 1, 2))),
        ("k.cfl", STACK.transpose(2, 3, 0, 1)),
        ("k.cfl", STACK[0].transpose(1, 2, 0)),
        ("k.cfl", np.tile(STACK[0, :, 12].T[None, :, None], (1, 1, 40, 1))),
    ],
)
def test_data_that_contradict_the_usual_axes_are_refused(file, array, capsys):
    save(file, array)
    before = os.listdir()
    assert "--axes" in failure(f"sense {file} x.npy")
    assert (os.listdir(), capsys.readouterr().out) == (before, "")


@pytest.mark.parametrize("flags", ["", "--axes coil,x,y"])
@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (COILS * IMAGE, "coil images, not k-space"),
        (COILS * IMAGE + 0.03 * random(COILS.shape, complex), "coil images, not k-space"),
        (COILS * IMAGE + 0.1 * random(COILS.shape, complex), "coil images, not k-space"),
        (COILS * IMAGE * np.exp(1j * np.arange(28)), "coil images, not k-space"),
        (abs(COILS * IMAGE), "only magnitudes"),
        (abs(STACK[0]), "only magnitudes"),
        (STACK[0].real, "only real numbers"),
        (np.stack([STACK[0, 0].real, STACK[0, 0].imag]), "only real numbers"),
        (abs(STACK[0]) * (np.arange(28) % 2) + 0j, "only magnitudes"),
    ],
)
def test_what_is_not_kspace_is_refused(array, cause, flags):
    save("k.npy", array)
    assert failure(f"sense k.npy x.npy {flags}").startswith(f"cel: error: k.npy: holds {cause}")
    assert os.listdir() == ["k.npy"]
    for function in (cel.mri.sense, cel.mri.espirit, lambda k: cel.mri.flow([k, k], venc=1)):
        with pytest.raises(cel.Error, match=f"test_scan.py.*the array holds {cause}"):
            function(array)


@pytest.mark.parametrize("kspace", [STACK[0], STACK[0, 0]])
def test_parts_along_a_last_axis_are_refused(kspace):
    save("k.npy", np.stack([kspace.real, kspace.imag], -1))
    assert "join k-space's real and imaginary parts" in failure("sense k.npy x.npy")


@pytest.mark.parametrize(
    ("command", "array", "axes"),
    [
        ("sense k.npy", STACK, "slice,coil,x,y"),
        ("sense k.mat", STACK.transpose(2, 3, 1, 0), "x,y,coil,slice"),
        ("flow --venc 1 k.npy", np.stack([STACK, STACK], 1), "phase,encoding,coil,x,y"),
    ],
)
def test_a_stack_of_planes_is_told_its_likely_axes(command, array, axes):
    save(command.split()[-1], array)
    assert f"--axes (such as {axes})" in failure(f"{command} x.npy")


def test_info_reads_a_flow_scan_of_one_plane(capsys):
    save("k.npy", STACK[:2])
    run("info k.npy")
    printed = capsys.readouterr().out
    assert "x 24, y 28, encoding 2" in printed and "for cel flow" in printed
    save("k.npy", STACK)
    run("info k.npy")
    assert "Problem" in capsys.readouterr().out


def test_encodings_in_another_counter_are_named():
    lines = [raw_data.line(STACK[e, ..., y], y, contrast=e) for y in range(28) for e in (0, 1)]
    raw_data.write("k.h5", (28, 12), lines)
    assert "`set` has 1; if they are along echo," in failure("flow k.h5 v.npy --venc 1")


def test_a_folder_is_no_scan_unless_a_bart_pair_has_its_name():
    os.mkdir("k")
    assert "k: is a folder" in failure("info k")
    save("k.cfl", STACK[0, 0])
    assert Scan("k").shape[:2] == IMAGE.shape


def test_reading_raw_data_leaves_the_warning_filters_alone():
    raw_data.write("k.h5", (28, 12), [raw_data.line(STACK[0, ..., y], y) for y in range(28)])
    code = "import cel, warnings as w; w.simplefilter('ignore'); cel.io.load('k.h5'); w.warn('x')"
    environment = os.environ | {"PYTHONPATH": str(Path(cel.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_kspace_that_resembles_it_is_not():
    x, y = np.indices(IMAGE.shape) - np.reshape([12, 14], (2, 1, 1))
    objects = (
        (x == 0) & (y == 0),
        (abs(x) < 2) & (abs(y) < 2),
        (abs(x) == 5) & (y == 3),
        x**2 + y**2 < 9,
        (x == 0) & np.isin(y, (-7, 8)),
    )
    window = np.outer(*map(np.hamming, IMAGE.shape))
    arrays = [gain * centred(COILS * image) for image in objects for gain in (1, window, y % 2)]
    arrays += [array + 0.1 * random(array.shape, complex) * (array != 0) for array in arrays]
    blobs = np.exp(-(x**2 + x * y + y**2) / 9), np.sinc(x / 5) ** 2 * (y % 2), np.ones(x.shape)
    for array in (*arrays, *(blob[None] for blob in blobs), abs(random(COILS.shape))):
        save("k.npy", array)
        assert Scan("k.npy", axes="coil,x,y").objection() is None


def test_a_volume_is_judged_by_more_than_its_projection_along_a_vessel():
    """As much flows back as forth here, and it is aliased."""
    axis, _, offset = flow_cases.cylinder(flow_cases.grid([20] * 3), (1, -0.15, 0.06), (0, 0.05, 0))
    r, root = np.minimum(np.linalg.norm(offset, axis=0) / 0.22, 1), 4 * 1j**1.5
    beat = (1 - special.jv(0, root * r) / special.jv(0, root)) * np.exp(3.9j)
    speed = (1 - r**2) / 2 + beat.real
    settings = {"peak": 1.8, "tissue": 0, "texture": 0, "coils": 2, "noise": 0.03}
    kspace = flow_cases.scan(axis * speed, r < 1, scheme="balanced", **settings).kspace[0]
    check_is_kspace(kspace)
    image, maps = phantom((20, 22, 18))
    for wrong in (kspace[:, 10], maps * image):
        with pytest.raises(cel.Error, match="holds coil images"):
            check_is_kspace(wrong)


def test_a_real_spiral_is_not_taken_for_a_grid():
    os.symlink(data_folder("spiral") / "kspace.mat", "k.mat")
    assert "radial or spiral" in failure("sense k.mat:dat x.npy")


def test_a_real_brain_is_taken_only_in_its_own_layout():
    brain = np.load(data_folder("brain16") / "brain_ksp.npy")
    others = np.stack([brain] * 5), brain.T, abs(brain), centred(brain)
    for array, fits in [(brain, True), *((wrong, False) for wrong in others)]:
        save("k.npy", array)
        assert (Scan("k.npy").objection() is None) == fits


def test_the_usual_axes_are_taken_aloud(capsys):
    image, maps = phantom((20, 22, 6))
    save("k.npy", centred(maps * image, (1, 2, 3)))
    save("m.npy", maps)
    run("sense k.npy x.npy --maps m.npy --l2 0")
    assert "is read as coil,x,y,z; name other axes with --axes" in capsys.readouterr().out
    assert error(load("x.npy"), image) < 1e-3


def test_frames_without_the_centre_are_no_contradiction():
    lines = np.arange(24) // 3 == np.arange(8)[:, None]
    save("k", in_barts_order(STACK[:1])[..., 0, 0, 0] * lines.T.reshape(24, *[1] * 11, 8))
    assert Scan("k").objection() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--axes read,y,coil", "--axes has no axis 'read'; use x, y, z, coil"),
        ("--axes x,x,coil", "no axis twice"),
        ("--axes x,y", "but --axes names 2 axes"),
        ("--axes map,x,y", "is for sets of maps and must be 1"),
        ("--maps-axes x,y,coil", "--maps-axes needs --maps"),
        ("--maps k.npy --maps-axes x,y,coil", "do not fit"),
    ],
)
def test_bad_axes(options, message):
    save("k.npy", STACK[0])
    assert message in failure(f"sense k.npy x.npy {options}")


@pytest.mark.parametrize("file", ["k.mat", "k.npy"])
def test_one_coil_needs_no_axis(file):
    save(file, centred(IMAGE))
    run(f"sense {file} x.npy --l2 0")
    assert error(load("x.npy"), IMAGE) < 1e-3


@pytest.mark.parametrize("kspace", [STACK, centred(IMAGES)], ids=["multicoil", "singlecoil"])
def test_fastmri(kspace):
    spaces = [raw_data.SPACE.format(x, 28, 2 * x, 84) for x in (24, 12)]
    with h5py.File("k.h5", "w") as root:
        root["kspace"], root["reconstruction_rss"] = kspace, abs(IMAGES)
        root["ismrmrd_header"] = raw_data.HEADER.format(*spaces, 27, 14, "cartesian", "embedded")
    np.testing.assert_array_equal(load("k.h5"), kspace)
    assert Scan("k.h5").geometry.voxel_size == (2, 3, 5)
    run("sense k.h5 x.npy --l2 0")
    assert error(abs(load("x.npy")), abs(IMAGES)) < 0.05


def test_an_image_is_not_kspace():
    save("k.nii", abs(IMAGE))
    assert "holds a real image, not k-space" in failure("sense k.nii x.npy")


def test_damage_in_a_late_slice_writes_nothing():
    damaged = STACK.copy()
    damaged[2, 1, 5, 6] = np.inf
    np.save("k.npy", damaged)
    message = failure("sense k.npy x.npy --axes slice,coil,x,y")
    assert message == "cel: error: k.npy: holds infinity at (2, 1, 5, 6)"
    assert os.listdir() == ["k.npy"]


@pytest.mark.parametrize(
    ("frames", "axis"),
    [((1, 4), 5), ((1, 1, 5, 1, 1, 1, 1, 4), 11), ((1, 4, 4), 5), ((1, 5, 4, 4), None)],
)
def test_barts_encodings(frames, axis, capsys):
    save("k", np.ones((2, 2, 1, 1, *frames)))
    if axis is None:
        with pytest.raises(cel.Error, match="in dimension 6, or in 7; name the axes with --axes"):
            Scan("k").encoding_axis()
    else:
        assert Scan("k").encoding_axis() == axis
        assert ("--axes" in capsys.readouterr().out) == (frames.count(4) > 1)


def test_two_encodings_are_told_from_two_slices_but_not_from_two_phases():
    save("k", np.ones((2, 2, 1, 1, 1, 2, *[1] * 7, 2)))
    assert Scan("k").encoding_axis([2]) == 5
    save("k", np.ones((2, 2, 1, 1, 1, 2, 2)))
    with pytest.raises(cel.Error, match="in dimension 5, or in 6"):
        Scan("k").encoding_axis([2])


def test_a_bart_header_names_its_samples():
    os.mkdir("in")
    save("in/b.cfl", STACK[0].T[:, :, None])
    Path("in/a.hdr").write_text(Path("in/b.hdr").read_text() + "# Data\nb.cfl\n# Creator\nBART\n")
    np.testing.assert_array_equal(load("in/a"), load("in/b"))
    assert "would replace an input" in failure("sense in/a in/b")
    os.remove("in/b.cfl")
    assert "its data file b.cfl is missing" in failure("info in/a")


def write_stack(file, stack):
    """Raw data get a readout that is twice as long."""
    if file.endswith(".cfl"):
        return save(file, in_barts_order(stack))
    if not file.endswith((".mrd", ".dat")):
        return save(file, stack)
    count, _, x, y = stack.shape
    wide = [raw_data.oversampled(centred(k.conj()).conj().swapaxes(1, 2)) for k in stack]
    places = list(np.ndindex(y, count))
    if file.endswith(".mrd"):
        return raw_data.write(
            file, (y, x), [raw_data.line(wide[s][:, i], i, slice=s) for i, s in places]
        )
    return raw_data.write_siemens(
        file, (y, x), [raw_data.readout(wide[s][:, i], i, Sli=s) for i, s in places]
    )


FILES = {
    "k.cfl": None,
    "k.npy": "slice,coil,x,y",
    "k.h5": "slice,coil,x,y",
    "k.mrd": None,
    "k.dat": None,
}


@pytest.mark.parametrize("file", FILES)
def test_threads_read_slices_at_once(file):
    write_stack(file, STACK)
    scan = Scan(file, axes=FILES[file])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda s: scan.kspace[at({SLICE: s % 3})], range(12)))
    assert_close(np.concatenate(found, SLICE), in_barts_order(np.tile(STACK, (4, 1, 1, 1))), 1e-5)


PEAK = """
import re, sys
from pathlib import Path
from cel._mri.sampling import measured_frames
from cel._mri.scan import Scan
for file in ("few/" + sys.argv[1], sys.argv[1]):
    scan = Scan(file, axes=sys.argv[2] or None)
    count = sum(1 for _ in measured_frames(scan.kspace))
    print(count, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.parametrize("file", FILES)
def test_memory_does_not_grow_with_the_slices(file):
    """The slices fill 50 MB, and twice that as raw data."""
    stack = np.broadcast_to(random((2, 4096, 8), np.complex64), (100, 2, 4096, 8))
    os.mkdir("few")
    write_stack(f"few/{file}", stack[:25])
    write_stack(file, stack)
    environment = os.environ | {"PYTHONPATH": str(Path(cel.__file__).parents[1])}
    printed = subprocess.check_output(
        [sys.executable, "-c", PEAK, file, FILES[file] or ""], env=environment
    )
    few, low, many, high = map(int, printed.split())
    assert (few, many) == (25, 100) and high - low < 15_000
