"""Full-waveform inversion: the wave speed in a cube, from what receivers on its faces record.

python wave_speed.py [SIZE]
"""

import sys

import numpy as np

import cel

DT = 0.4  # In grid steps at unit speed. The scheme is stable for speeds up to 1.44.


def laplacian(u):
    faces = u[1, 0, 0] + u[-1, 0, 0] + u[0, 1, 0] + u[0, -1, 0] + u[0, 0, 1] + u[0, 0, -1]
    return faces - 6 * u[0, 0, 0]


def record(speed, source, wavelet):
    """The traces on three faces, for a point source that emits `wavelet`."""
    around = [(i, n - 1 - i) for i, n in zip(source, speed.shape, strict=True)]

    def step(state, pulse):
        now, before = state
        following = 2 * now - before + (DT * speed) ** 2 * cel.stencil(laplacian, now)
        following += cel.pad(pulse.reshape(1, 1, 1), around)
        return (following, now), (now[-2, ::2, ::2], now[::2, -2, ::2], now[::2, ::2, -2])

    rest = cel.broadcast_to(0.0, speed.shape)
    _, traces = cel.iterate(step, (rest, rest), len(wavelet), inputs=wavelet, memory=2e9)
    return cel.stack(traces)


def main(size: int = 24) -> None:
    radius2 = sum((x / size - 0.5) ** 2 for x in np.ogrid[:size, :size, :size])
    truth = 1 + 0.15 * np.exp(-radius2 / 0.03)
    phase = (np.pi * (np.arange(8 * size) * DT / 10 - 1)) ** 2
    wavelet = (1 - 2 * phase) * np.exp(-phase)

    speed = cel.variable("speed", truth.shape, np.float32)
    traces = record(speed, (2, size // 3, size // 2), wavelet)
    data = cel.evaluate(traces, speed=truth)

    roughness = sum(cel.norm2(cel.diff(speed, axis=axis)) for axis in range(3))
    misfit = cel.norm2(traces - data) / np.sum(data**2)
    start = np.ones(truth.shape)
    result = cel.minimize(
        misfit + 1e-3 * roughness,
        {"speed": start},
        bounds={"speed": (0.7, 1.4)},
        max_iterations=40,
    )
    error = np.linalg.norm(result.x["speed"] - truth) / np.linalg.norm(start - truth)
    print(f"f = {result.fun:.3g} after {result.nit} iterations; {error:.1%} of the error remains")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
