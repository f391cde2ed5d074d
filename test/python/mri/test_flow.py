"""`cel.mri.flow`, against flows whose velocities are known."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pytest
from scipy import signal, special
from threadpoolctl import threadpool_limits

import cel
import flow_cases as cases
import pca_problem
from cel._mri.flow.window import estimate_window
from raw_data import centred
from support import assert_close, data_folder, random

# Few shapes, as each is compiled.
CUBE, SLICE = cases.grid((20, 20, 20)), cases.grid((40, 40, 1))
BALANCED, THROUGH = {"scheme": "balanced"}, {"scheme": "through-plane"}
DARK = {"blood": 0.15, "tissue": 1, "texture": 0, "noise": 0.035}
UPRIGHT = partial(cases.blunt, direction=(0, 0, 1))


def solve(scan, **options):
    encoding = None if scan.scheme == "through-plane" else scan.scheme
    return cel.mri.flow(scan.kspace, scan.maps, venc=1, encoding=encoding, **options)


def check_accuracy(scan):
    result = solve(scan)
    velocity = result.x["velocity"]
    assert scan.error(velocity) < min(0.75 * scan.error(scan.phase_difference()), 0.15)
    assert abs(velocity).max() < abs(scan.velocity).max() + 0.7
    return result


@pytest.mark.parametrize(
    ("flow", "position", "settings"),
    [
        (cases.pipe, CUBE, {"noise": 0.01}),
        (cases.bend, CUBE, {"noise": 0.15, "tissue": 0} | BALANCED),
        (cases.stenosis, CUBE, {"noise": 0.05, "coils": 1, "texture": 0.3}),
        (cases.beltrami, CUBE, {"noise": 0.05}),
        (cases.pipe, CUBE, {"tissue": 25, "texture": 0.02}),
        (cases.pipe, CUBE, {"eddy": 0.25}),
        (cases.blunt, CUBE, {"peak": 1.67}),
        (cases.hill, CUBE, {"peak": 1.3} | BALANCED),
        (cases.hill, CUBE, {"peak": 0.95}),
        (cases.hill, CUBE, {"peak": 0.4, "noise": 0.003} | BALANCED),
        (cases.hill, CUBE, {"noise": 0.12, "fraction": 0.4}),
        (cases.pipe, CUBE, {"peak": 1.7, "noise": 0.1} | BALANCED),
        (cases.bend, CUBE, {"peak": 1.5, "fraction": 0.3, "same_lines": False, "eddy": 0.05}),
        (cases.bend, SLICE, {}),
        (cases.pipe, SLICE, THROUGH),
        (cases.pipe, SLICE, {"peak": 3.5, "eddy": 0.1} | THROUGH),
        (cases.womersley, SLICE, {"peak": 1.5, "noise": 0.1} | THROUGH),
        (partial(cases.womersley, phases=6), SLICE, {"peak": 1.8} | THROUGH),
        (partial(cases.pipe, radius=0.18), SLICE, DARK | THROUGH),
        (cases.blunt, CUBE, DARK),
        (partial(cases.pipe, radius=0.08), SLICE, {"noise": 0.002} | THROUGH),
        (cases.pipe, SLICE, {"noise": 0.07, "window": np.hamming} | THROUGH),
        (cases.pipe, SLICE, {"coils": 1, "window": partial(np.kaiser, beta=3)} | THROUGH),
        (cases.bend, CUBE, {"window": np.hamming}),
        (cases.pipe, SLICE, {"window": lambda n: signal.windows.gaussian(n, n / 2)} | THROUGH),
        (cases.bend, CUBE, {"noise": 0.002}),
        (cases.stenosis, CUBE, {"noise": 0.003, "tissue": 0}),
        (partial(UPRIGHT, slip=0.75, radius=0.125), SLICE, {"peak": 1.6, "noise": 0.06} | THROUGH),
        (partial(UPRIGHT, slip=0, radius=0.12, power=6), SLICE, {"peak": 1.75} | THROUGH),
        (partial(UPRIGHT, slip=0.85), SLICE, {"peak": 1.3} | THROUGH),
        (partial(UPRIGHT, slip=0.67), CUBE, {"peak": 1.8} | BALANCED),
        (partial(UPRIGHT, slip=1), SLICE, {"peak": 0.9, "tissue": 0} | THROUGH),
    ],
)
def test_beats_the_phase_difference(flow, position, settings):
    result = check_accuracy(cases.scan(*flow(position), **settings))
    assert result.noise == pytest.approx(settings.get("noise", 0.02) * 2**0.5, rel=0.35)
    assert (result.window is None) == ("window" not in settings)
    assert result.success
    assert len(result.history["fun"]) == result.nit


def reversing(number, r, phase=1.6):
    """Womersley's profile, as the flow reverses."""
    root = 1j**1.5 * number
    return ((1 - special.jv(0, root * r) / special.jv(0, root)) * np.exp(1j * phase)).real


@pytest.mark.parametrize("fine", [1, 3])
@pytest.mark.parametrize(
    ("profile", "radius", "peak"),
    [
        (partial(reversing, 5), 0.3, 0.92),
        (partial(reversing, 8), 0.3, 0.92),
        (partial(reversing, 12), 0.3, 0.92),
        (partial(reversing, 12), 0.5, 0.8),
        (partial(reversing, 20), 0.5, 0.92),
        (partial(reversing, 11, phase=1.24), 0.27, 0.94),
        (lambda r: (0.7 + 0.3 * r**2) * (1 - r**20), 0.3, 0.97),
    ],
)
def test_flow_that_is_fastest_near_the_wall_gets_no_wrap(profile, radius, peak, fine):
    axis, _, offset = cases.cylinder(cases.grid((40, 40, 1), fine), (0, 0, 1))
    r = np.minimum(np.linalg.norm(offset, axis=0) / radius, 1)
    scan = cases.scan(axis * profile(r), r < 1, peak=peak, fine=fine, **THROUGH)
    assert scan.error(solve(scan).x["velocity"]) < 1.1 * scan.error(scan.phase_difference())


@pytest.mark.parametrize("scheme", ["referenced", "balanced"])
def test_an_obstacle_is_at_rest_though_most_of_the_flow_is_aliased(scheme):
    """Stokes' flow around a sphere."""
    axis, along, _ = cases.cylinder(CUBE, (1, 0.3, 0.5), (0, 0, 0))
    r = np.maximum(np.linalg.norm(CUBE, axis=0) / 0.35, 1)
    turning = 0.75 * CUBE * along / 0.35**2 * (r**-3 - r**-5)
    velocity = axis * (1 - 0.75 / r - 0.25 / r**3) - turning
    check_accuracy(cases.scan(velocity, r > 1, peak=1.7, scheme=scheme))


@pytest.mark.parametrize(
    ("direction", "scheme"),
    [
        ((0.1, 1, 1), "referenced"),
        ((0.6, 1, 1), "referenced"),
        ((-1, -0.9, -1), "referenced"),
        ((0.1, -1, -1), "balanced"),
    ],
)
@pytest.mark.parametrize(("slip", "peak"), [(0, 1.43), (0.6, 1.25)])
def test_an_oblique_vessel_is_unwrapped_in_all_components(slip, peak, direction, scheme):
    flow = cases.blunt(CUBE, slip, direction, radius=0.5)
    check_accuracy(cases.scan(*flow, peak=peak, scheme=scheme, extent=4, tissue=0.2))


def test_tissue_on_both_sides_of_a_channel_is_at_rest():
    """Couette's flow, between walls that move in opposite directions beyond venc."""
    lumen = abs(SLICE[0]) < 0.4
    velocity = np.array([0, 0, 1]).reshape(3, 1, 1, 1) * SLICE[0] * lumen
    check_accuracy(cases.scan(velocity, lumen, peak=1.25, extent=4, **THROUGH))


def turbulent(r):
    return (1 - r) ** (1 / 7)


@pytest.mark.parametrize(
    ("profile", "position", "direction", "settings"),
    [
        (partial(reversing, 8, phase=1.6), SLICE, (0, 0, 1), {"peak": 1.8} | THROUGH),
        (partial(reversing, 12, phase=2.3), SLICE, (0, 0, 1), {"peak": 1.8, "tissue": 0} | THROUGH),
        (partial(reversing, 11, phase=4.7), CUBE, (0.5, 0.3, 1), {"peak": 1.7}),
        (partial(reversing, 11, phase=2.4), CUBE, (0.5, 0.3, 1), {"peak": 1.7} | BALANCED),
        (turbulent, SLICE, (0, 0, 1), {"peak": 1.85} | THROUGH),
        (lambda r: (1 - 0.33 * r**4) * (r < 1), SLICE, (0, 0, 1), {"peak": 1.6} | THROUGH),
    ],
)
def test_a_thin_boundary_layer_is_unwrapped_in_one_frame(profile, position, direction, settings):
    axis, _, offset = cases.cylinder(position, direction, (0.03, -0.06, 0))
    r = np.minimum(np.linalg.norm(offset, axis=0) / (0.31 if position is SLICE else 0.45), 1)
    check_accuracy(cases.scan(axis * profile(r), r < 1, **settings))


@pytest.mark.parametrize("settings", [{}, {"tissue": 1}, {"blood": 0.3, "tissue": 1}], ids=str)
@pytest.mark.parametrize(("slip", "peak"), [(0.85, 1.3), (0.8, 1.65), (0.67, 1.8)])
def test_a_jet_whose_wall_divides_voxels_is_unwrapped(slip, peak, settings):
    flow = UPRIGHT(cases.grid((40, 40, 1), 3), slip=slip)
    scan = cases.scan(*flow, peak=peak, fine=3, **settings, **THROUGH)
    whole = cases.voxel_means(flow[1], 3) == 1
    assert abs(solve(scan).x["velocity"] - scan.velocity)[:, whole].max() < 0.15


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("flow", "settings"),
    [({"slip": 0, "radius": 0.06}, {}), ({"slip": 1}, {"peak": 0.9, "tissue": 0})],
    ids=["a narrow peak", "a plug in air"],
)
def test_a_large_step_under_venc_gets_no_wrap(flow, settings, seed):
    scan = cases.scan(*UPRIGHT(SLICE, **flow), seed=seed, **settings, **THROUGH)
    assert scan.error(solve(scan).x["velocity"]) < 0.05


def test_a_tiny_vessel_is_as_good_as_with_a_known_image():
    """Six voxels cannot be smoothed. All that can be gained is the noise of the reference."""
    ours, best = [], []
    for seed in range(6):
        scan = cases.scan(*cases.pipe(SLICE, radius=0.06), noise=0.002, seed=seed, **THROUGH)
        images = (scan.maps.conj() * cases.centred(np.fft.ifftn, scan.kspace)).sum(1)
        ours.append(scan.error(solve(scan).x["velocity"]))
        best.append(scan.error(np.angle(images[1:] * scan.image.conj()) / np.pi))
    assert np.linalg.norm(ours) < 1.05 * np.linalg.norm(best)


def test_partial_volume_leaves_the_truth_open():
    """No estimate is a quarter nearer than the phase difference to both of two fair truths."""
    velocity, lumen = cases.pipe(cases.grid((40, 40, 1), 5), radius=0.06)
    scan = cases.scan(velocity, lumen, fine=5, noise=0.002, **THROUGH)
    of_voxels, of_blood = scan.velocity, scan.velocity / cases.voxel_means(lumen, 5).clip(1e-9)
    plain, found = scan.phase_difference(), solve(scan).x["velocity"]

    def distance(a, b):
        return np.linalg.norm((a - b)[:, scan.lumen])

    least = distance(of_voxels, of_blood)
    assert least > 0.95 * (distance(plain, of_voxels) + distance(plain, of_blood))
    assert distance(found, of_voxels) + distance(found, of_blood) < 1.05 * least


@pytest.mark.parametrize("coils", [1, 2])
@pytest.mark.parametrize("flow", [cases.pipe, UPRIGHT, cases.stenosis])
@pytest.mark.parametrize("noise", [0.005, 0.05])
def test_a_window_is_found_with_few_coils(flow, coils, noise):
    settings = {"coils": coils, "noise": noise, "eddy": 0.05, "window": np.hamming}
    found = estimate_window(cases.scan(*flow(SLICE), **settings, **THROUGH).kspace)
    assert np.log(found[..., 0] / np.outer(np.hamming(40), np.hamming(40))).std() < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_no_window_is_found_in_signal_or_aliasing(seed):
    rng = np.random.default_rng(seed)
    for flow in (cases.beltrami, cases.branches, cases.hill):
        choices = {"noise": [0, 0.002, 0.05], "coils": [1, 2, 8], "fraction": [0.3, 1]}
        settings = {name: rng.choice(values) for name, values in choices.items()}
        assert estimate_window(cases.scan(*flow(CUBE), eddy=0.1, **settings).kspace) is None


@pytest.mark.parametrize("skipped", [[], [1, 3, 16, 18]])
def test_the_bits_do_not_depend_on_threads(skipped, monkeypatch):
    kspace = cases.scan(*cases.pipe(CUBE), peak=1.4, eddy=0.1, window=np.hamming).kspace
    kspace[..., skipped] = 0
    options = {"encoding": "referenced", "noise": random((4, 500), complex), "max_iterations": 60}
    found = []
    for threads in (1, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with threadpool_limits(threads, "blas"):
            result = cel.mri.flow(kspace, venc=1, **options)
        fields = *result.x.values(), result.background, result.window, result.history["fun"]
        found.append([field.tobytes() for field in fields])
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "settings", [{}, {"noise": 0.15}, {"fraction": 0.2}, {"peak": 1 / 0.6}], ids=str
)
def test_a_fluid_simulation(settings):
    with h5py.File(data_folder("flow_cfd") / "flow.h5") as file:
        velocity = np.stack([file[name][0, ::2, ::2, ::2] for name in "uvw"])
        lumen = file["mask"][0, ::2, ::2, ::2] > 0.5
    check_accuracy(cases.scan(velocity, lumen, texture=0, **settings))


@pytest.mark.parametrize("scheme", ["referenced", "balanced"])
def test_flow_crosses_the_faces_at_nearly_venc(scheme):
    """Along a diagonal, the balanced scheme's phase differences wrap from 0.87 venc."""
    flow = cases.pipe(CUBE, direction=(1, 1, 1))
    scan = cases.scan(*flow, scheme=scheme, noise=0, peak=0.95 / 3**0.5, tissue=1)
    assert abs(solve(scan).x["velocity"] - scan.velocity).max() < 0.02


@pytest.mark.parametrize("model", ["adaptive", "quadratic"])
def test_without_penalties_nothing_runs_away(model):
    scan = cases.scan(*cases.pipe(CUBE))
    result = solve(scan, model=model, mass=0, smooth=0)
    assert abs(result.x["velocity"]).max() < 1.05
    assert_close(result.x["velocity"][:, scan.lumen], scan.phase_difference()[:, scan.lumen], 0.01)


def test_the_background_is_that_of_static_tissue():
    flow = cases.stenosis(CUBE)
    scan, clean = cases.scan(*flow, eddy=0.1), cases.scan(*flow)
    result, kept = solve(scan), solve(scan, background=False)
    offset = np.array([0.5 + CUBE[0] - CUBE[1] * CUBE[2]]) / 10
    assert abs(result.background[:1] - offset)[:, scan.lumen].max() < 0.005
    assert scan.error(result.x["velocity"]) < 1.2 * clean.error(solve(clean).x["velocity"])
    assert kept.background is None
    assert scan.error(kept.x["velocity"] - result.background) < 0.05


@pytest.mark.parametrize(
    ("flow", "tissue"),
    [
        (cases.pipe(CUBE, radius=0.7), 0),
        (cases.pipe(CUBE, radius=0.7, power=100), 0),
        (cases.pipe(CUBE, radius=3), 1),
        ((np.array([CUBE[1], -CUBE[0], 0 * CUBE[0]]), np.ones(CUBE.shape[1:], bool)), 1),
    ],
    ids=["a pipe in air", "a plug in air", "inside a pipe", "rotation"],
)
def test_a_polynomial_flow_is_not_background(flow, tissue):
    scan = cases.scan(*flow, tissue=tissue, peak=0.4 if tissue else 0.12)
    assert scan.error(solve(scan).x["velocity"]) < 0.1


@pytest.mark.parametrize(("radius", "power", "tissue"), [(0.7, 10, 0), (0.85, 16, 0.4)])
def test_the_core_of_a_blunt_flow_is_not_background(radius, power, tissue):
    flow = cases.pipe(SLICE, radius=radius, power=power)
    scan = cases.scan(*flow, tissue=tissue, peak=0.2, **THROUGH)
    assert scan.error(solve(scan).x["velocity"]) < 0.1


@pytest.mark.parametrize(
    ("radius", "noise", "peak"), [(0.6, 0.005, 0.3), (0.8, 0.1, 0.6), (0.8, 0.2, 0.3)]
)
def test_the_slow_rim_of_a_jet_is_not_background(radius, noise, peak):
    axis, _, offset = cases.cylinder(SLICE, (0, 0, 1))
    r2 = (offset**2).sum(0) / radius**2
    scan = cases.scan(axis * np.exp(-4 * r2) * (r2 < 1), r2 < 1, noise=noise, peak=peak, **THROUGH)
    found, kept = (solve(scan, background=b).x["velocity"] for b in (True, False))
    assert scan.error(found) < 1.15 * scan.error(kept)


def test_an_object_at_rest_has_only_background():
    scan = cases.scan(*cases.pipe(CUBE), peak=0, eddy=0.05)
    assert abs(solve(scan).x["velocity"][:, scan.lumen]).max() < 0.01


def test_a_noise_scan_discounts_a_noisy_coil():
    scan = cases.scan(*cases.pipe(CUBE))
    levels = np.array([0.01, 0.01, 0.01, 1])
    extra = levels[:, None, None, None] * random(scan.kspace.shape, complex, seed=1)
    scan = replace(scan, kspace=scan.kspace + extra)
    white = solve(scan, noise=np.hypot(levels, 0.02)[:, None] * random((4, 500), complex))
    assert scan.error(white.x["velocity"]) < 0.3 * scan.error(solve(scan).x["velocity"])


def test_cardiac_phases_help_each_other():
    scan = cases.scan(*cases.womersley(SLICE, phases=20), noise=0.1, **THROUGH)
    alone = [cel.mri.flow(frame, scan.maps, venc=1).x["velocity"] for frame in scan.kspace]
    assert scan.error(solve(scan).x["velocity"]) < 0.85 * scan.error(np.stack(alone))


def test_units_and_the_order_in_memory_do_not_matter():
    scan = cases.scan(*cases.bend(CUBE), eddy=0.05, **BALANCED)
    expected = solve(scan)
    kspace = np.asfortranarray(1e-7 * scan.kspace)
    result = cel.mri.flow(kspace, 2 * scan.maps, venc=150, encoding="balanced")
    assert_close(result.x["velocity"] * scan.lumen / 150, expected.x["velocity"] * scan.lumen, 0.02)
    assert_close(result.x["image"] * scan.lumen * 2e7, scan.image * scan.lumen, 0.3)
    assert_close(result.background / 150, expected.background, 0.02)
    assert result.noise == pytest.approx(1e-7 * expected.noise, rel=1e-3)


def test_the_divergence_allows_for_the_voxel_size():
    velocity, lumen = cases.bend(CUBE * np.reshape([0.5, 1, 1.5], (3, 1, 1, 1)))
    scan = cases.scan(velocity, lumen, noise=0.1)
    right, wrong = (solve(scan, voxel_size=size, smooth=0) for size in ((1, 2, 3), (3, 2, 1)))
    assert scan.error(right.x["velocity"]) < 0.95 * scan.error(wrong.x["velocity"])


def test_a_plane_needs_no_third_axis():
    scan = cases.scan(*cases.pipe(SLICE), **THROUGH)
    result = cel.mri.flow(scan.kspace[..., 0], scan.maps[..., 0], venc=1)
    assert result.x["image"].shape == (40, 40)
    assert_close(result.x["velocity"], solve(scan).x["velocity"][..., 0], 0.02)


@pytest.mark.parametrize("limit", [0, 1, 40])
def test_all_solves_share_the_iterations(limit):
    scan = cases.scan(*cases.pipe(SLICE), **THROUGH)
    result = solve(scan, max_iterations=limit)
    assert result.nit <= limit
    assert scan.error(result.x["velocity"]) < 0.03


@pytest.mark.parametrize("fraction", [0.4, 1])
def test_the_quadratic_model_is_the_reference_objective(fraction):
    scan = pca_problem.generate((12, 13, 14), 4, fraction, 0.01, scheme="referenced")
    images = np.fft.ifftn(scan.data, axes=cases.SPACE, norm="ortho")
    kspace = np.fft.fftshift(scan.mask, cases.SPACE) * centred(images, cases.SPACE)
    options = {"encoding": "referenced", "model": "quadratic", "background": False}
    result = cel.mri.flow(1e-4 * kspace, 2 * scan.sens, venc=150, **options)
    rho, velocity = 2e4 * result.x["image"], result.x["velocity"] / 150

    magnitude = abs(pca_problem.adjoint(scan, scan.data)).mean(0)
    unit = np.percentile(magnitude, 99) ** 2
    weights = pca_problem.Weights(unit, 0.1 * unit, 0.01)
    value, *gradients = pca_problem.objective(scan, weights, rho, velocity)
    assert result.fun * unit == pytest.approx(value, rel=1e-4)
    before = pca_problem.objective(scan, weights, pca_problem.zero_filled(scan)[0], 0 * velocity)
    for gradient, initial in zip(gradients, before[1:], strict=True):
        assert np.linalg.norm(gradient) < 0.02 * np.linalg.norm(initial)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 2, 4, 4, 4), {}, r"2 or 4 encodings.*not shape \(3, 2, 4, 4, 4\)"),
        ((4, 2, 4, 4, 4), {}, "the encoding is 'balanced' or 'referenced', not None"),
        ((2, 2, 1, 1), {}, "more than one voxel"),
        ((2, 2, 4, 4), {"model": "tv"}, "the model is 'adaptive' or 'quadratic', not 'tv'"),
        ((2, 2, 4, 4), {"noise": -1}, "noise must be finite and not negative"),
        ((2, 2, 4, 4), {"voxel_size": (1, 1)}, "voxel_size is three numbers"),
        ((2, 2, 4, 4), {"maps": np.ones((2, 4))}, r"maps of shape \(2, 4\) do not fit"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises(cel.Error, match=rf"test_flow.py.*{message}"):
        cel.mri.flow(np.ones(shape), venc=1, **options)


@pytest.mark.parametrize("normal", [(0, 0, 1), (0.5, 0.3, 1), (-1, 0.2, -1.2)])
def test_the_rate_through_any_cut_of_a_pipe_is_poiseuilles(normal):
    size = np.array([1, 1.5, 2])
    position = (np.indices((60, 40, 30)).T * size - 30).T
    velocity = 80 * cases.pipe(position, radius=10, centre=(0, 0, 0))[0]
    exact = np.sign(normal[2]) * 80 / 2 * np.pi * 1**2
    rates = cel.mri.flow_rate([velocity, -velocity / 2], 30 / size, normal, voxel_size=size)
    assert_close(rates, [exact, -exact / 2], 0.005)


def test_the_rate_through_a_disc():
    velocity = np.zeros((1, 30, 30))
    velocity[0, 2:6, 2:6], velocity[0, 20:25, 20:25] = 50, -20
    options = {"normal": (0, 0, 1), "voxel_size": (2, 2, 7)}
    assert cel.mri.flow_rate(velocity, (4, 4, 0), radius=10, **options) == pytest.approx(32)
    assert cel.mri.flow_rate(velocity, (4, 4, 0), **options) == pytest.approx(12)
