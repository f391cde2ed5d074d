"""SENSE's scale, penalties, weights, basis, sets of maps and coils, against NumPy and BART."""

import functools

import numpy as np
import pytest

import cel
import raw_data
from cel._mri.centre import amplitude, brightness
from cel.io import load, save
from commands import failure, outside, run, scratch  # noqa: F401
from phantoms import error, phantom
from raw_data import centred, line
from support import Interpreter, assert_close, data_folder, random

SPACE = (6, 10)
MAPS = random((2, 4, *SPACE), complex) / 3  # Two sets.
MASKS = random((5, 1, 6, 1), seed=1) > -0.6
KSPACE = MASKS * random((5, 4, *SPACE), complex, seed=2)
WEIGHTS = np.maximum(random((5, *SPACE), seed=3) + 1, 0)
BASIS = random((5, 2), complex, seed=4)


def least_squares(forward, shape, data, l2):
    columns = np.eye(np.prod(shape)).reshape(-1, *shape)
    a = np.array([forward(column).ravel() for column in columns]).T
    normal = a.conj().T @ a + l2 * np.eye(len(columns))
    return np.linalg.solve(normal, a.conj().T @ data.ravel()).reshape(shape)


@functools.cache
def subspace_images():
    """With all at once: (coefficients, sets, *space)."""
    roots = MASKS * np.sqrt(WEIGHTS[:, None])

    def forward(x):
        return roots * centred(np.einsum("tk,mcxy,kmxy->tcxy", BASIS, MAPS, x))

    return least_squares(forward, (2, 2, *SPACE), roots * KSPACE, 0.1)


def as_bart(array, *dimensions):
    """Puts the leading axes of (..., x, y) in those dimensions."""
    padded = array.reshape(array.shape + (1,) * (16 - array.ndim))
    return np.moveaxis(padded, range(array.ndim), [*dimensions, 0, 1])


def test_weights_a_basis_and_two_sets():
    result = cel.mri.sense(KSPACE, MAPS, basis=BASIS, weights=WEIGHTS, l2=0.1)
    assert_close(result.x["image"], subspace_images(), 1e-3)


@pytest.mark.parametrize(
    ("space", "lines", "order", "large"),
    [
        ((3, 4, 5), (3, 4, 1), "C", 1),
        ((3, 4, 5), (1, 4, 5), "F", 1e9),
        ((4, 1, 5), (4, 1, 5), "F", 1),
    ],
)
def test_volumes_in_any_layout(space, lines, order, large, monkeypatch):
    monkeypatch.setattr("cel._mri.model._LARGE", large)
    maps, mask = random((2, 3, *space), complex), random((2, 1, *lines), seed=1) > -0.5
    kspace = mask * random((2, 3, *space), complex, seed=2)

    def forward(x):
        return mask * centred((maps * x[:, :, None]).sum(1), (2, 3, 4))

    result = cel.mri.sense(np.asarray(kspace, order=order), maps, frames=True, l2=0.3)
    assert_close(result.x["image"], least_squares(forward, (2, 2, *space), kspace, 0.3), 1e-3)


@pytest.mark.parametrize("kind", ["cfl", "npy", "mat"])
def test_the_command_takes_them_too(kind):
    save("k", as_bart(KSPACE, 5, 3))
    save("m", as_bart(MAPS, 4, 3))
    layouts = {"cfl": as_bart(WEIGHTS, 5), "npy": WEIGHTS, "mat": np.moveaxis(WEIGHTS, 0, -1)}
    save(f"w.{kind}", layouts[kind])
    save(f"b.{kind}", BASIS.reshape(1, 1, 1, 1, 1, 5, 2) if kind == "cfl" else BASIS)
    run(f"sense k x --maps m --weights w.{kind} --basis b.{kind} --l2 0.1")
    expected = as_bart(subspace_images(), 6, 4)
    assert_close(load("x"), expected.reshape(expected.shape[:7]), 1e-3)


def test_they_mean_what_they_do_in_bart():
    save("k", as_bart(KSPACE, 5, 3))
    save("m", as_bart(MAPS, 4, 3))
    save("w", as_bart(WEIGHTS * MASKS[:, 0], 5))
    save("b", BASIS.reshape(1, 1, 1, 1, 1, 5, 2))
    for theirs, ours in (("-p w", "--weights w"), ("-B b", "--basis b")):
        outside(f"bart pics -w 1 -l2 -r 0.1 -i 100 {theirs} k m expected")
        run(f"sense k x --maps m --l2 0.1 {ours}")
        assert_close(load("x"), load("expected"), 1e-3)


def test_frames_that_are_joined_may_have_maps_of_their_own():
    maps = random((5, 4, *SPACE), complex)
    save("k", as_bart(KSPACE, 10, 3))
    save("m", as_bart(maps, 10, 3))
    run("sense k joined.npy --maps m --l2 0.1 --temporal-tv 0")
    run("sense k apart.npy --maps m --l2 0.1")
    assert_close(load("joined.npy"), load("apart.npy"), 1e-3)


def test_penalties_add_up_and_run_along_frames():
    weights = {"tv": 0.02, "temporal_tv": 0.05, "joint_wavelet": 0.1}
    result = cel.mri.sense(KSPACE, MAPS[0], l2=0.1, scale=2, **weights, max_iterations=2000)
    found = result.x["image"].astype(complex)
    x = cel.variable("x", found.shape, complex)
    shifted = (np.roll(found, shift, (1, 2)) for shift in ((0, 0), (1, 3), (2, 5), (7, 6)))
    bands = [Interpreter.evaluate(cel.dwt(x, "db2", 3, (1, 2)), x=image) for image in shifted]
    slopes = [np.diff(found, axis=a, append=found.take([-1], a)) for a in (1, 2)]
    sizes = {
        "tv": np.linalg.norm(slopes, axis=0).sum(),
        "temporal_tv": abs(np.diff(found, axis=0)).sum(),
        "joint_wavelet": np.linalg.norm(bands, axis=1).sum() / 4,
    }
    penalty = sum(2 * weight * sizes[name] for name, weight in weights.items())
    predicted = MASKS * centred(MAPS[0] * found[:, None])
    ridge = 0.1 * np.linalg.norm(found) ** 2
    value = np.linalg.norm(predicted - KSPACE) ** 2 + ridge + penalty
    assert result.method == "primal-dual" and result.fun == pytest.approx(value, rel=1e-5)
    # At the minimum, scaling the image gains in one term what it loses in the others.
    gain = 2 * np.vdot(predicted, KSPACE - predicted).real
    assert gain == pytest.approx(2 * ridge + penalty, rel=2e-3)


def test_along_chooses_the_frames_to_join():
    save("k", as_bart(np.array([KSPACE, 2 * KSPACE]), 5, 11, 3))
    save("m", as_bart(MAPS[0], 3))
    command = "sense k x.npy --maps m --temporal-tv 0.3 --l2 0.1 --scale 1"
    assert failure(command).endswith("frames along echo (2) and phase (5); choose with --along")
    run(f"{command} --along phase")
    expected = cel.mri.sense(KSPACE, MAPS[0], temporal_tv=0.3, l2=0.1, scale=1).x["image"]
    assert_close(load("x.npy")[:, 0], expected, 2e-3)


IMAGE, COILS = (a[..., 0] for a in phantom((32, 32, 1), 6))
HALF = ((np.arange(32) % 2 == 0) | (abs(np.arange(32) - 15.5) < 8))[:, None]


@pytest.mark.parametrize("penalty", [{}, {"tv": 0.01}, {"wavelet": 0.01}])
def test_the_units_of_data_and_maps_do_not_matter(penalty):
    kspace = HALF * (centred(COILS * IMAGE) + 0.01 * random(COILS.shape, complex))
    first = cel.mri.sense(kspace, COILS, **penalty)
    assert error(first.x["image"], IMAGE) < 0.1
    for unit, gain in ((1e7, 1), (1e-7, 1e-3), (1e-25, 1), (1e25, 1)):
        result = cel.mri.sense(unit * kspace, gain * COILS, **penalty)
        assert error(result.x["image"].astype(complex) * gain / unit, first.x["image"]) < 1e-3
        assert result.fun == pytest.approx(first.fun * unit**2, rel=1e-3)


def test_the_default_does_not_blank_a_weak_fit():
    kspace = centred(COILS * IMAGE)
    found = cel.mri.sense([kspace, kspace], COILS, weights=1e-6, basis=[[0.01], [0.01]]).x["image"]
    assert error(0.01 * found[0], IMAGE) < 0.02


@pytest.mark.parametrize("mask", [True, HALF, np.arange(32)[:, None] % 2])
def test_the_scale_is_the_level_of_the_tissue(mask):
    kspace = mask * centred(7 * COILS * (IMAGE != 0))
    found, expected = (cel.mri.sense(kspace, COILS, tv=0.05, scale=s).fun for s in (None, 7))
    assert found == pytest.approx(expected, rel=0.4)


@pytest.mark.parametrize(("penalty", "code", "step"), [("tv", "T", 3), ("wavelet", "W", 4)])
def test_the_brain_is_no_worse_than_barts_in_any_units(penalty, code, step):
    kspace = np.load(data_folder("brain16") / "brain_ksp.npy")
    truth = np.linalg.norm(centred(kspace.conj()), axis=0)
    offsets = abs(np.arange(128) - 63.5)
    score = np.random.default_rng(0).random(128) * (0.2 + offsets / 64) - (offsets < 8)
    kspace = as_bart(kspace * (score < np.sort(score)[128 // step])[:, None], 3)
    for name, unit in {"k": 1, "large": 1e7, "small": 1e-7}.items():
        save(name, unit * kspace)
        run(f"sense {name} ours-{name} --{penalty} 0.004 --iterations 100")
        assert error(load(f"ours-{name}") / unit, load("ours-k")) < 1e-3
    outside("bart ecalib -m1 k m", f"bart pics -S -R {code}:3:0:0.002 -i 100 k m theirs")
    for region in (truth > 0, truth > 0.1 * truth.max()):
        ours, theirs = (error(abs(load(n))[region], truth[region]) for n in ("ours-k", "theirs"))
        assert ours < theirs


@pytest.mark.parametrize(
    ("flag", "theirs"),
    [("wavelet 0.02", "W:3:0:0.01"), ("wavelet 0.1", "W:3:0:0.05"), ("tv 0.1", "T:3:0:0.05")],
)
def test_nor_is_it_worse_at_heavy_weights(flag, theirs):
    kspace = np.load(data_folder("brain16") / "brain_ksp.npy")
    truth = np.linalg.norm(centred(kspace.conj()), axis=0)
    lines = np.arange(128)
    save("k", as_bart(kspace * ((lines % 4 == 0) | (abs(lines - 63.5) < 12)), 3))
    outside("bart ecalib -m1 k m", f"bart pics -S -R {theirs} k m theirs")
    run(f"sense k ours --{flag} --iterations 50")
    assert error(abs(load("ours")), truth) < error(abs(load("theirs")), truth)


def test_total_variation_is_barts_once_that_has_converged():
    kspace = np.load(data_folder("brain16") / "brain_ksp.npy")[::2, 32:96, 32:96]
    lines = np.arange(64)
    save("k", as_bart(kspace * ((lines % 3 == 0) | (abs(lines - 31.5) < 8)), 3))
    outside("bart ecalib -m1 k m", "bart pics -S -R T:3:0:0.002 -i 400 -u 0.02 k m theirs")
    distances = []
    for weight in (0.002, 0.004, 0.008):
        run(f"sense k ours --maps m --tv {weight}")
        distances.append(error(load("ours"), load("theirs")))
    assert distances[1] == min(distances) < 0.02


def test_a_wavelet_weight_counts_in_part_beyond_the_usual():
    kspace = np.array([HALF * centred(COILS * IMAGE)] * 2)
    weights = {"wavelet": 0.11, "joint_wavelet": 0.06}
    result = cel.mri.sense(kspace, COILS, **weights, max_iterations=20)
    found = result.x["image"].astype(complex)
    x = cel.variable("x", found.shape, complex)
    shifted = (np.roll(found, shift, (1, 2)) for shift in ((0, 0), (1, 3), (2, 5), (7, 6)))
    bands = [Interpreter.evaluate(cel.dwt(x, "db2", 3, (1, 2)), x=image) for image in shifted]
    corner = np.maximum(*np.indices((32, 32)))
    shares = np.select([corner < 4, corner < 8, corner < 16], [0, 0.02, 0.07], 0.2)
    apart, joint = np.abs(bands).sum(axis=1), np.linalg.norm(bands, axis=1)
    penalty = ((0.01 + 0.1 * shares) * apart + (0.01 + 0.05 * shares) * joint).sum() / 4
    scale = brightness(kspace[0], amplitude(kspace[0]))
    misfit = np.linalg.norm(HALF * centred(COILS * found[:, None]) - kspace) ** 2
    assert result.fun == pytest.approx(misfit + scale * penalty, rel=1e-4)


@pytest.mark.parametrize(("shape", "order"), [((32, 32), "C"), ((20, 24, 16), "F")])
def test_a_smooth_phase_is_kept_and_costs_nothing(shape, order):
    image, maps = (a.squeeze() for a in phantom((*shape, 1)[:3], 6))
    ramp = np.exp(2j * np.pi * 2 * np.arange(shape[1]) / shape[1]).reshape(
        -1, *[1] * (len(shape) - 2)
    )
    errors = []
    for truth in (abs(image), abs(image) * ramp):
        kspace = np.asarray(centred(maps * truth, range(1, maps.ndim)), order=order)
        found = cel.mri.sense(kspace, np.asarray(maps, order=order), tv=0.1, max_iterations=30)
        errors.append(error(found.x["image"], truth))
    assert errors[1] == pytest.approx(errors[0], rel=0.02) and errors[0] < 0.15


def test_a_sample_of_weight_zero_changes_nothing():
    kspace = centred(COILS * IMAGE)
    spoilt = np.where(HALF, kspace, 1e3)
    weighted, plain = (
        cel.mri.sense(spoilt, weights=HALF, tv=0.01),
        cel.mri.sense(HALF * kspace, tv=0.01),
    )
    assert_close(weighted.x["image"], plain.x["image"], 2e-3)


MIXING = (np.eye(6) + 0.2 * random((6, 6), complex)) * [0.01, 0.01, 0.15, 0.01, 0.01, 0.01]


def noise(shape, seed):
    return np.tensordot(MIXING, random((6, *shape), complex, seed), 1)


def test_whitening_gives_the_weighted_least_squares():
    samples = noise([500], 1)
    maps = random((6, *SPACE), complex)
    kspace = random(maps.shape, complex, 2)
    white = np.linalg.inv(np.linalg.cholesky(samples @ samples.conj().T))

    def forward(x):
        return np.tensordot(white, centred(maps * x), 1)

    expected = least_squares(forward, SPACE, np.tensordot(white, kspace, 1), 0)
    assert_close(cel.mri.sense(kspace, maps, noise=samples, l2=0).x["image"], expected, 1e-3)


def test_the_scans_own_noise_whitens_it_and_does_not_shade_it():
    wide = raw_data.oversampled(COILS * IMAGE) + noise((32, 64), 1)
    lines = [line(noise([64], 2 + i), 0, 19) for i in range(8)]
    raw_data.write("scan.h5", IMAGE.shape, lines + [line(wide[:, y], y) for y in range(32)])
    save("noise.npy", noise([512], 1).T)
    errors = []
    for flags in ("--no-whitening", "", "--noise noise.npy --coils 5"):
        run(f"sense scan.h5 x.npy --l2 0 {flags}")
        errors.append(error(abs(load("x.npy")), abs(IMAGE)))
    assert max(errors[1:]) < 0.5 * errors[0]


@pytest.mark.parametrize("given", [False, True])
def test_compression_drops_only_redundant_coils(given):
    spread = np.linalg.qr(random((12, 6), complex))[0]
    maps = np.tensordot(spread, COILS, 1)
    kspace = HALF * centred(maps * IMAGE)
    errors = [
        error(
            abs(cel.mri.sense(kspace, maps if given else None, l2=1e-5, coils=n).x["image"]),
            abs(IMAGE),
        )
        for n in (6, 1)
    ]
    assert errors[0] < 0.02 and errors[1] > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -WEIGHTS}, "real, finite and not negative"),
        ({"weights": np.ones(7)}, r"\(7,\) do not broadcast to .* \(5, 6, 10\)"),
        ({"weights": ~MASKS}, "only zeros where weighted"),
        ({"basis": BASIS.T}, r"shape \(2, 5\) needs 2 frames, not 5"),
        ({"basis": BASIS[0]}, "a basis has the shape"),
        ({"scale": 0}, "scale must be finite and positive"),
        ({"coils": 0}, "the number of coils must be at least 1"),
        ({"noise": np.ones((3, 9))}, "noise for 4 coils"),
        ({"maps": None, "crop": 1}, "crop must be less than 1"),
        ({"kspace": 1e-40 * KSPACE}, "beyond single precision"),
        ({"kspace": np.nan * KSPACE}, "holds NaN"),
        ({"kspace": KSPACE[0]}, r"the axes \(frames, coils, 2 or 3 of space\)"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(cel.Error, match=f"test_sense.py.*{message}"):
        cel.mri.sense(**{"kspace": KSPACE, "maps": MAPS, "frames": True} | options)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("x.npy --joint-wavelet 1", "k: has one frame in each slice"),
        ("x.npy --along echo", "--along needs --temporal-tv"),
        ("x.npy --weights a.npy", "a.npy: weights of shape (2, 3, 5) do not broadcast"),
        ("x.npy --noise a.npy", "a.npy: noise of shape (2, 3, 5) does not have the scan's 4"),
        ("x.npy --basis a.npy", "a.npy: a basis is (frames, coefficients)"),
        ("a.npy --weights a.npy", "a.npy: would replace an input"),
    ],
)
def test_bad_flags(flags, message):
    save("k", as_bart(KSPACE[0], 3))
    save("a.npy", np.ones((2, 3, 5)))
    assert failure(f"sense k {flags}").startswith(f"cel: error: {message}")
