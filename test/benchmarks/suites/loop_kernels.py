"""Everyday loop kernels, which `cel.jit` and Numba both get as they are.

`prange` marks the loops that a user of Numba would thread. Here it is `range`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

prange = range
KERNELS = {}
rng = np.random.default_rng(0)


class Kernel(NamedTuple):
    function: Callable  # leaves its answer in its arguments
    arguments: Callable  # makes them, for a size
    size: int
    small_size: int


def kernel(arguments, size, small_size):
    def register(function):
        KERNELS[function.__name__] = Kernel(function, arguments, size, small_size)
        return function

    return register


def rand(*shape):
    return rng.random(shape)


def definite(n):
    a = rand(n, n)
    return a + a.T + 2 * n * np.eye(n)


@kernel(lambda n: (20, rand(n, n), rand(n, n)), 700, 11)
def jacobi_2d(steps, a, b):
    n = a.shape[0]
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])


@kernel(lambda n: (10, rand(n, n, n), rand(n, n, n)), 90, 7)
def heat_3d(steps, a, b):
    n = a.shape[0]
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                for k in range(1, n - 1):
                    b[i, j, k] = a[i, j, k] + 0.125 * (
                        a[i + 1, j, k] + a[i - 1, j, k] + a[i, j + 1, k] + a[i, j - 1, k]
                        + a[i, j, k + 1] + a[i, j, k - 1] - 6 * a[i, j, k]
                    )  # fmt: skip
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                for k in range(1, n - 1):
                    a[i, j, k] = b[i, j, k] + 0.125 * (
                        b[i + 1, j, k] + b[i - 1, j, k] + b[i, j + 1, k] + b[i, j - 1, k]
                        + b[i, j, k + 1] + b[i, j, k - 1] - 6 * b[i, j, k]
                    )  # fmt: skip


@kernel(lambda n: (10, rand(n, n)), 600, 11)
def seidel_2d(steps, a):
    n = a.shape[0]
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                a[i, j] = (
                    a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
                    + a[i, j - 1] + a[i, j] + a[i, j + 1]
                    + a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]
                ) / 9.0  # fmt: skip


@kernel(lambda n: (rand(30), rand(n, n + 3), rand(n, n + 3), rand(n, n + 3)), 600, 9)
def fdtd_2d(source, ex, ey, hz):
    n, m = hz.shape
    for t in range(len(source)):
        for j in range(m):
            ey[0, j] = source[t]
        for i in prange(1, n):
            for j in range(m):
                ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
        for i in prange(n):
            for j in range(1, m):
                ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
        for i in prange(n - 1):
            for j in range(m - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


@kernel(lambda n: (1.5, 1.2, rand(n, n), rand(n, n - 2)), 600, 13)
def syrk(alpha, beta, c, a):
    n, m = a.shape
    for i in prange(n):
        for j in range(i + 1):
            total = 0.0
            for k in range(m):
                total += a[i, k] * a[j, k]
            c[i, j] = beta * c[i, j] + alpha * total


@kernel(lambda n: (definite(n),), 500, 13)
def lu(a):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[k, j]
            a[i, j] /= a[j, j]
        for j in prange(i, n):
            for k in range(i):
                a[i, j] -= a[i, k] * a[k, j]


@kernel(lambda n: (definite(n),), 600, 13)
def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k]
            a[i, j] = math.sqrt(total) if i == j else total / a[j, j]


@kernel(lambda n: (definite(n), rand(n), np.zeros(n)), 2000, 13)
def trisolv(lower, b, x):
    for i in range(len(b)):
        total = b[i]
        for j in range(i):
            total -= lower[i, j] * x[j]
        x[i] = total / lower[i, i]


@kernel(lambda n: (rng.integers(1, 999, (n, n), np.int32),), 400, 13)
def floyd_warshall(path):
    n = path.shape[0]
    for k in range(n):
        # Row and column k do not change in step k, which no dependence test can know.
        for i in prange(n):
            for j in range(n):
                path[i, j] = min(path[i, j], path[i, k] + path[k, j])


@kernel(lambda n: (rng.integers(0, 4, n, np.int32), np.zeros((n, n), np.int32)), 500, 17)
def nussinov(bases, table):
    n = len(bases)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            paired = 1 if i < j - 1 and bases[i] + bases[j] == 3 else 0
            table[i, j] = max(table[i, j - 1], table[i + 1, j], table[i + 1, j - 1] + paired)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])


@kernel(lambda n: (rand(n, n + 5), rand(n + 5), np.zeros(n + 5)), 2500, 13)
def atax(a, x, y):
    n, m = a.shape
    for i in range(n):
        total = 0.0
        for j in range(m):
            total += a[i, j] * x[j]
        for j in range(m):
            y[j] += a[i, j] * total


@kernel(lambda n: (rand(n, n, 2 * n), rand(2 * n, 2 * n)), 60, 5)
def doitgen(a, c):
    nr, nq, m = a.shape
    for r in prange(nr):
        row = np.empty(m)
        for q in range(nq):
            for p in range(m):
                row[p] = 0.0
                for s in range(m):
                    row[p] += a[r, q, s] * c[s, p]
            for p in range(m):
                a[r, q, p] = row[p]


@kernel(lambda n: (100, np.zeros((n, n), np.int32)), 512, 16)
def mandelbrot(limit, counts):
    n, m = counts.shape
    for i in prange(n):
        for j in range(m):
            c, z, count = complex(-2 + 2.5 * j / m, -1.25 + 2.5 * i / n), 0j, 0
            while count < limit and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                count += 1
            counts[i, j] = count


@kernel(lambda n: (rand(n, 3), rand(n), np.zeros((n, 3))), 3000, 21)
def nbody(position, mass, force):
    for i in prange(len(mass)):
        fx = fy = fz = 0.0
        for j in range(len(mass)):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            square = dx * dx + dy * dy + dz * dz + 0.01
            pull = mass[j] / (square * math.sqrt(square))
            fx += pull * dx
            fy += pull * dy
            fz += pull * dz
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


def sparse(n):
    starts = np.cumsum(np.r_[0, rng.integers(0, 40, n)]).astype(np.int32)
    return starts, rng.integers(0, n, starts[-1], np.int32), rand(starts[-1]), rand(n), np.zeros(n)


@kernel(sparse, 150_000, 21)
def spmv(starts, columns, values, x, y):
    for i in prange(len(y)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total


@kernel(lambda n: (rng.normal(size=n), -3.0, 3.0, np.zeros(256, np.int64)), 4_000_000, 99)
def histogram(x, low, high, bins):
    scale = len(bins) / (high - low)
    for value in x:
        if low <= value < high:
            bins[int((value - low) * scale)] += 1


def picture(n):
    return rng.integers(0, 256, (n, n), np.uint8), np.zeros((n, n), np.uint8)


@kernel(picture, 600, 9)
def median(image, out):
    n, m = image.shape
    for i in prange(1, n - 1):
        window = np.empty(9, np.uint8)
        for j in range(1, m - 1):
            for k in range(9):
                value, at = image[i + k // 3 - 1, j + k % 3 - 1], k
                while at > 0 and window[at - 1] > value:
                    window[at] = window[at - 1]
                    at -= 1
                window[at] = value
            out[i, j] = window[4]


@kernel(picture, 400, 9)
def bilateral(image, out):
    n, m = image.shape
    for i in prange(n):
        for j in range(m):
            total = weights = 0.0
            for y in range(max(i - 2, 0), min(i + 3, n)):
                for x in range(max(j - 2, 0), min(j + 3, m)):
                    step = float(image[y, x]) - float(image[i, j])
                    weight = math.exp(-((y - i) ** 2 + (x - j) ** 2) / 8.0 - step * step / 1800.0)
                    total += weight * image[y, x]
                    weights += weight
            out[i, j] = int(total / weights + 0.5)


@kernel(lambda n: (rand(n), rand(n + 3), np.full((n + 1, n + 4), 1e30)), 1500, 13)
def dtw(x, y, cost):
    cost[0, 0] = 0.0
    for i in range(1, len(x) + 1):
        for j in range(1, len(y) + 1):
            best = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(x[i - 1] - y[j - 1]) + best


def words(n):
    return *rng.integers(0, 4, (2, n), np.uint8), np.arange(n + 1)


@kernel(words, 2500, 13)
def edit_distance(s, t, row):
    for i in range(len(s)):
        diagonal, row[0] = row[0], i + 1
        for j in range(len(t)):
            best = min(row[j] + 1, row[j + 1] + 1, diagonal + (s[i] != t[j]))
            diagonal, row[j + 1] = row[j + 1], best


def scan(n):
    angles = np.linspace(0, np.pi, n // 2, endpoint=False)
    return rand(n // 2, n), np.cos(angles), np.sin(angles), np.zeros((n, n))


@kernel(scan, 300, 12)
def backproject(sinogram, cos, sin, image):
    n, (views, cells) = image.shape[0], sinogram.shape
    for i in prange(n):
        for j in range(n):
            total = 0.0
            for view in range(views):
                t = (j - n / 2) * cos[view] + (i - n / 2) * sin[view] + cells / 2 + 0.123
                cell = math.floor(t)
                if 0 <= cell < cells - 1:
                    part = t - cell
                    total += (1 - part) * sinogram[view, cell] + part * sinogram[view, cell + 1]
            image[i, j] = total
