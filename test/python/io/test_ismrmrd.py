"""ISMRMRD as converters write it, and the geometry that goes from it to NIfTI."""

import itertools
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cel
from cel._io.dimensions import PHASE, SET, SLICE
from cel._mri.scan import Scan
from cel.io import load
from commands import failure, run, scratch  # noqa: F401
from raw_data import centred, edit_header, line, oversampled, write
from support import assert_close, random

IMAGES = random((2, 8, 6), complex)
WIDE, KSPACE = oversampled(IMAGES), centred(IMAGES)
SIEMENS = (
    "<encoding>",
    "<acquisitionSystemInformation><systemVendor>SIEMENS</systemVendor>"
    "</acquisitionSystemInformation><encoding>",
)


def lines(rows=range(8), first=0, flags=(), wide=WIDE, **options):
    return [line(wide[:, y % 8], y - first, *flags, **options) for y in rows]


def without(tag):
    return f"<{tag}>.*</{tag}>", ""


@pytest.mark.parametrize(
    "edit",
    [
        *map(without, ("experimentalConditions", "trajectory", "encodingLimits")),
        ("<encoding>", "<vendor>1</vendor><measurementInformation/><encoding>"),
        ("cartesian", " Cartesian "),
        ("<y>8</y>", "<y>7.9996</y>"),
        ("<z>1</z>", "<z>2</z>"),
        ("<center>4", "<center>0"),
        (' xmlns="[^"]*"', ""),
    ],
)
def test_gaps_in_the_header_that_do_not_matter(edit):
    assert_close(load(edit_header(write("a.h5", (8, 6), lines()), edit)).squeeze(), KSPACE, 1e-6)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without("encodedSpace"), "no positive encodedSpace/matrixSize"),
        (("<y>8</y>", "<y>nan</y>"), "matrixSize/y as 'nan', not as a number"),
        (("</encoding>", ""), "header is not XML"),
        (("cartesian", "EPI"), "has an epi trajectory"),
        (("<y>8</y>", "<y>4</y>"), "outside the matrix of 4"),
        (("<y>8</y>", "<y>1e12</y>"), "is too large"),
        (
            (
                "</calibrationMode>",
                r"\g<0><multiband><multiband_factor>2</multiband_factor></multiband>",
            ),
            "several slices at once",
        ),
    ],
)
def test_gaps_that_do(edit, message):
    edit_header(write("a.h5", (8, 6), lines()), edit)
    assert message in failure("sense a.h5 x.npy")


@pytest.mark.parametrize("unset", [["active_channels"], ["active_channels", "number_of_samples"]])
def test_counts_that_are_unset(unset):
    with h5py.File(write("a.h5", (8, 6), lines()), "r+") as root:
        records = root["dataset/data"][()]
        for field in unset:
            records["head"][field] = 0
        root["dataset/data"][...] = records
    assert_close(load("a.h5").squeeze(), KSPACE, 1e-6)


def test_each_measurement_in_a_group_of_its_own():
    noise = random((2, 40), complex)
    parts = [[line(noise, 0, 19, head={"sample_time_us": 8})], lines(head={"sample_time_us": 2})]

    def gather():
        with h5py.File("a.h5", "w") as root:
            for i, part in enumerate(parts, 1):
                with h5py.File(write(f"{i}.h5", (8, 6), part)) as source:
                    source.copy("dataset", root, f"dataset_{i}")

    gather()
    assert_close(load("a.h5").squeeze(), KSPACE, 1e-6)
    assert_close(Scan("a.h5").noise, 2 * noise, 1e-6)
    parts.append(lines(wide=3 * WIDE))
    gather()
    with pytest.raises(cel.Error, match="name one of 'dataset_2/kspace', 'dataset_3/kspace'"):
        load("a.h5")
    assert_close(Scan("a.h5:dataset_3/kspace").kspace[...].squeeze(), 3 * KSPACE.T, 1e-6)


def test_a_reference_scan_that_numbers_its_own_lines():
    write("a.h5", (8, 6), lines(range(2, 6), 2, [20]) + lines(range(0, 8, 2)), mode="separate")
    expected = KSPACE * np.isin(range(8), range(2, 6))[:, None]
    assert_close(load("a.h5", "calibration").squeeze(), expected, 1e-6)


def test_lines_past_the_matrix_are_dropped_if_they_were_planned():
    write("a.h5", (8, 6), lines(range(9)))
    assert "line 8 of encoding step 1 is outside" in failure("info a.h5")
    assert_close(load(edit_header("a.h5", ("<maximum>7", "<maximum>8"))).squeeze(), KSPACE, 1e-6)


def test_siemens_keeps_the_centre_in_a_user_counter():
    write("a.h5", (8, 6), lines(range(2, 8), 2, user=[0, 0, 0, 0, 0, 2]))
    assert_close(load("a.h5").squeeze()[:, 2:], KSPACE[:, 2:], 1e-6)
    edit_header("a.h5", (SIEMENS[0], SIEMENS[1].replace("SIEMENS", "Philips")))
    assert_close(load("a.h5").squeeze()[:, :6], KSPACE[:, 2:], 1e-6)


def test_user_counters_matter_only_where_lines_would_be_mixed():
    write("a.h5", (8, 6), lines(range(4), user=[0]) + lines(range(4, 8), user=[1]))
    assert_close(load("a.h5").squeeze(), KSPACE, 1e-6)
    write("b.h5", (8, 6), lines(user=[0]) + lines(user=[1]))
    assert "differ only in the counter user[0]" in failure("info b.h5")


def stack(positions, directions, counters=None):
    head = dict(zip(("read_dir", "phase_dir", "slice_dir"), directions, strict=True))
    pairs = zip(counters or itertools.count(), positions, strict=False)
    parts = (lines(slice=s, head={**head, "position": position}) for s, position in pairs)
    return write("a.h5", (8, 6), [*itertools.chain(*parts)])


def saved(scan):
    """A NIfTI file whose voxels hold their slice's counter."""
    result = scan.empty(np.float32)
    np.moveaxis(result, SLICE, -1)[...] = range(scan.shape[SLICE])
    scan.save(Path("x.nii"), result)
    return nibabel.load("x.nii")


@pytest.mark.parametrize("seed", range(4))
def test_every_voxel_is_where_the_scanner_put_it(seed):
    rng = np.random.default_rng(seed)
    directions = Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], (3, 1))
    positions = rng.normal(0, 50, 3) + np.outer(7.5 * rng.permutation(1 + seed), directions[2])
    stack(positions, directions)
    sign = -1 if seed % 2 else 1
    if sign < 0:
        edit_header("a.h5", SIEMENS)
    image = saved(Scan("a.h5"))
    assert (image.header["sform_code"], image.header["qform_code"]) == (1, 1)
    assert_close(np.array(image.header.get_zooms()), np.array([2, 3, 7.5 if seed else 5]), 1e-4)
    for (x, y, z), counter in np.ndenumerate(image.get_fdata().astype(int)):
        expected = positions[counter] + sign * np.array([2 * (x - 3), 3 * (y - 4), 0]) @ directions
        for affine in (image.get_sform(), image.get_qform()):
            assert abs(affine[:3] @ [x, y, z, 1] - expected * [-1, -1, 1]).max() < 0.01


@pytest.mark.parametrize(
    ("heights", "directions", "order", "spacing"),
    [
        ([0, 0, 0], np.eye(3), [0, 1, 2], 5),
        ([9, 0, 2], np.eye(3), [1, 2, 0], 5),
        ([8, 0, 4], np.zeros((3, 3)), [1, 2, 0], 4),
        ([0, np.nan, 4], np.eye(3), [0, 1, 2], 5),
    ],
)
def test_what_is_not_known_is_marked_so(heights, directions, order, spacing):
    image = saved(Scan(stack([(0, 0, z) for z in heights], directions)))
    assert (image.header["sform_code"], image.header["qform_code"]) == (0, 0)
    assert image.get_fdata()[0, 0].tolist() == order
    assert image.header.get_zooms() == (2, 3, spacing)


def test_slices_that_are_left_out_keep_their_place():
    image = saved(Scan(stack([(0, 0, 10), (0, 0, 2)], np.eye(3), counters=[1, 3])))
    assert (image.affine @ [3, 4, 1, 1]).tolist() == [0, 0, 6, 1]


def test_a_2d_scan_has_the_thickness_of_its_image():
    edit_header(
        write("a.h5", (8, 6), lines()), (r"<z>5(\.0)?(</z></fieldOfView_mm></enc)", r"<z>7.5\2")
    )
    assert Scan("a.h5").geometry.voxel_size == (2, 3, 5)


def test_a_voxel_size_that_is_given_keeps_the_orientation():
    stack([(1, 2, 3)], [(0, 0, 1), (0, 1, 0), (-1, 0, 0)])
    np.save("m.npy", np.ones((2, 8, 6)))
    run("sense a.h5 x.nii --maps m.npy --voxel-size 1 4 2")
    image = nibabel.load("x.nii")
    assert (image.header.get_zooms(), nibabel.aff2axcodes(image.affine)) == ((1, 4, 2), (*"SPR",))
    assert (image.affine @ [3, 4, 0, 1]).tolist() == [-1, -2, 3, 1]


def test_vectors_follow_time():
    parts = (lines(phase=t, set=s) for t, s in np.ndindex(5, 4))
    scan = Scan(write("a.h5", (8, 6), [*itertools.chain(*parts)]))
    velocity = scan.empty(np.float32, {SET: 3})
    np.moveaxis(velocity, (PHASE, SET), (-2, -1))[...] = values = np.arange(15).reshape(5, 3)
    scan.save(Path("v.nii"), velocity, components=SET)
    image = nibabel.load("v.nii")
    assert (image.shape, image.header["intent_code"]) == ((6, 8, 1, 5, 3), 1007)
    assert (image.get_fdata() == values).all()


def test_info(capsys):
    head = {"read_dir": (0, 0, 1), "phase_dir": (0, 1, 0), "slice_dir": (-1, 0, 0)}
    parts = [line(np.ones((2, 50)), 0, 19)]
    for counter, left in enumerate([4, 0, 8]):
        parts += lines([0, 3, 4, 5], slice=counter, head={**head, "position": (left, 2, 3)})
    run(f"info {write('a.h5', (8, 6), parts)}")
    assert capsys.readouterr().out.splitlines() == [
        "Format       ISMRMRD",
        "Axes         x 6, y 8, slice 3",
        "Sampling     50.0%, or 2 times undersampled, with 6 x 3 in a row through the centre",
        "Coils        2, with 50 samples of noise",
        "Voxel size   2 x 3 x 4 mm",
        "Orientation  x to superior, y to posterior, z to right",
        "Centre       -4.0 right, -2.0 anterior, 3.0 superior, in mm",
        "Slice order  2 0 1",
    ]
