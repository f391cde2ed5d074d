"""Functions in the style of scientific code that is written for Numba, with arguments for each."""

import math

import numpy as np

import cel

RNG = np.random.default_rng(0)
CALLS = {}


def called_with(*arguments):
    def register(function):
        CALLS[function.__name__] = function, arguments
        return function

    return register


def rand(*shape):
    return RNG.random(shape)


@called_with(rand(30, 40), 0.2, 7)
def diffuse(u0, alpha, steps):
    u = u0.copy()
    un = np.empty_like(u)
    for _ in range(steps):
        un[:] = u
        un[1:-1, 1:-1] = u[1:-1, 1:-1] + alpha * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        un[0, :] = un[1, :]
        un[:, -1] = 0.0
        u, un = un, u
    return u


@called_with(rand(100), 0.5, 11)
def wave(start, courant, steps):
    n = start.size
    previous, current, following = start.copy(), start.copy(), np.zeros(n)
    for _ in range(steps):
        for i in range(1, n - 1):
            curvature = current[i + 1] - 2 * current[i] + current[i - 1]
            following[i] = 2 * current[i] - previous[i] + courant**2 * curvature
        following[0] = following[-1] = 0
        previous, current, following = current, following, previous
    return current


@called_with(np.zeros((20, 25)), rand(20, 25), 1e-3)
def poisson(p, b, tolerance):
    error, iterations = 1.0, 0
    while error > tolerance:
        pn = p.copy()
        p[1:-1, 1:-1] = 0.25 * (
            pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - b[1:-1, 1:-1]
        )
        error = np.sqrt(np.sum((p - pn) ** 2) / np.sum(pn**2 + 1e-12))
        iterations += 1
    return p, iterations


@called_with(np.eye(30) * 20 + np.ones((30, 30)) + np.diag(rand(30)), rand(30), np.zeros(30))
def conjugate_gradients(A, b, x, tol=1e-10, max_iter=100):
    r = b - A @ x
    p = r.copy()
    rs_old = np.dot(r, r)
    for k in range(max_iter):
        Ap = A.dot(p)
        alpha = rs_old / np.dot(p, Ap)
        x = x + alpha * p
        r = r - alpha * Ap
        rs_new = r @ r
        if np.sqrt(rs_new) < tol:
            return x, k
        p = r + (rs_new / rs_old) * p
        rs_old = rs_new
    return x, max_iter


@called_with(rand(200, 3), 4, 5)
def kmeans(points, k, iterations):
    centres = points[:k].copy()
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(iterations):
        for i in range(points.shape[0]):
            labels[i] = np.argmin(((centres - points[i]) ** 2).sum(axis=1))
        for c in range(k):
            members = points[labels == c]
            if len(members) > 0:
                centres[c] = members.sum(axis=0) / members.shape[0]
    return centres, labels


@called_with(rand(40, 3) * 5, 5.0)
def lennard_jones(positions, box):
    n = positions.shape[0]
    forces = np.zeros_like(positions)
    energy = 0.0
    for i in range(n - 1):
        for j in range(i + 1, n):
            rij = positions[i] - positions[j]
            rij -= box * np.round(rij / box)
            r2 = np.dot(rij, rij)
            if r2 < 6.25:
                inverse6 = 1.0 / r2**3
                force = 48 * inverse6 * (inverse6 - 0.5) / r2 * rij
                forces[i] += force
                forces[j, :] -= force
                energy += 4 * inverse6 * (inverse6 - 1)
    return forces, energy


@cel.jit
def lorenz(t, state, sigma, rho, beta):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


@called_with(np.ones(3), 1.0, 50)
def runge_kutta(y0, end, n):
    times = np.linspace(0.0, end, n + 1)
    path = np.empty((n + 1, len(y0)))
    path[0] = y = y0
    h = times[1] - times[0]
    for i in range(n):
        t = times[i]
        k1 = lorenz(t, y, 10.0, 28.0, 8 / 3)
        k2 = lorenz(t + h / 2, y + h / 2 * k1, 10.0, 28.0, 8 / 3)
        k3 = lorenz(t + h / 2, y + h / 2 * k2, 10.0, 28.0, 8 / 3)
        k4 = lorenz(t + h, y + h * k3, 10.0, 28.0, 8 / 3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i + 1, :] = y
    return times, path


@called_with(np.sign(rand(80) - 0.5), rand(80, 5), np.zeros(5), 6)
def logistic_regression(Y, X, w, iterations):
    for _ in range(iterations):
        w -= 0.01 * np.dot(((1.0 / (1.0 + np.exp(-Y * np.dot(X, w))) - 1.0) * Y), X)
    return w


@called_with(rand(20, 30).astype(np.float32))
def softmax(scores):
    shifted = scores - scores.max(axis=1).reshape(-1, 1)
    e = np.exp(shifted)
    return e / np.sum(e, axis=1)[:, np.newaxis]


@called_with(RNG.integers(256, size=(20, 30), dtype=np.uint8), rand(3, 3) / 4)
def convolve(image, kernel):
    kh, kw = kernel.shape
    out = np.zeros((image.shape[0] - kh + 1, image.shape[1] - kw + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + kh, j : j + kw] * kernel)
    out[out > 255] = 255
    return out.astype(np.uint8)


@called_with(rand(200), 12)
def rolling_score(prices, window):
    score = np.full(prices.shape, np.nan)
    for i in range(window, len(prices)):
        recent = prices[i - window : i]
        if recent.std() > 0:
            score[i] = (prices[i] - recent.mean()) / recent.std()
    return score, np.max(1 - prices / np.cumsum(prices))


@called_with(rand(12, 12), rand(12))
def gauss(A, b):
    A, b = A.astype(np.float64), b.copy()
    n = len(b)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(A[k:, k]))
        if pivot != k:
            A[k], A[pivot] = A[pivot].copy(), A[k].copy()
            b[k], b[pivot] = b[pivot], b[k]
        for i in range(k + 1, n):
            factor = A[i, k] / A[k, k]
            A[i, k:] -= factor * A[k, k:]
            b[i] -= factor * b[k]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - np.dot(A[i, i + 1 :], x[i + 1 :])) / A[i, i]
    return x


@called_with(rand(15, 15), 1e-9)
def power_iteration(M, eps):
    v = np.ones(M.shape[1]) / math.sqrt(M.shape[1])
    while True:
        w = M @ v
        w /= np.linalg.norm(w)
        if np.abs(w - v).max() < eps:
            break
        v = w
    return v @ M @ v, w


@called_with(*RNG.integers(4, size=(2, 30), dtype=np.uint8))
def levenshtein(s, t):
    if len(s) < len(t):
        s, t = t, s
    previous = np.arange(len(t) + 1)
    current = np.zeros_like(previous)
    for i, a in enumerate(s):
        current[0] = i + 1
        for j, b in enumerate(t):
            current[j + 1] = min(previous[j + 1] + 1, current[j] + 1, previous[j] + (a != b))
        previous, current = current, previous
    return previous[-1]


@called_with(rand(150), 0.5)
def find_peaks(signal, threshold):
    if signal.size < 3:
        return np.empty(0, np.int64)
    peaks = np.empty(signal.size, dtype=np.int64)
    count = 0
    for i in range(1, signal.size - 1):
        if signal[i] > threshold and np.all(signal[i] >= signal[i - 1 : i + 2]):
            peaks[count] = i
            count += 1
    return peaks[:count]


@called_with(RNG.integers(3, size=25), rand(4), rand(4, 4), rand(4, 3))
def viterbi(observed, start, transition, emission):
    T, K = observed.shape[0], start.shape[0]
    back = np.zeros((T, K), dtype=np.int32)
    score = np.log(start) + np.log(emission[:, observed[0]])
    for t in range(1, T):
        new = np.empty(K)
        for k in range(K):
            candidates = score + np.log(transition[:, k])
            back[t, k] = candidates.argmax()
            new[k] = candidates[back[t, k]] + np.log(emission[k, observed[t]])
        score = new
    path = np.zeros(T, np.int32)
    path[-1] = np.argmax(score)
    for t in range(T - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


@called_with(RNG.integers(2, size=(16, 20), dtype=np.uint8), 4)
def life(board, generations):
    for _ in range(generations):
        rows = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
        neighbours = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - board
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


@called_with(rand(32) + 1j * rand(32))
def dft(x):
    N = len(x)
    n = np.arange(N)
    X = np.zeros(N, dtype=np.complex128)
    for k in range(N):
        X[k] = np.sum(x * np.exp(-2j * np.pi * k * n / N))
    return np.abs(X) ** 2, np.mod(np.angle(X), 2 * np.pi)


@called_with(rand(10, 6))
def gram_schmidt(A):
    m, n = A.shape
    Q, R = np.zeros((m, n)), np.zeros((n, n))
    for j in range(n):
        v = A[:, j]
        for i in range(j):
            R[i, j] = Q[:, i] @ v
            v = v - R[i, j] * Q[:, i]
        R[j, j] = np.linalg.norm(v)
        Q[:, j] = v / R[j, j]
    return Q, R


@called_with(rand(30, 3), RNG.integers(30, size=(20, 3)))
def mesh_normals(vertices, faces):
    normals = np.zeros(vertices.shape, vertices.dtype)
    for face in faces:
        a, b, c = vertices[face]
        normal = np.cross(b - a, c - a)
        length = np.sqrt((normal**2).sum())
        if length > 0:
            normal = normal / length
        for index in face:
            normals[index] += normal
    return normals


@called_with(100)
def primes(limit):
    sieve = np.ones(limit + 1, dtype=np.bool_)
    sieve[:2] = False
    for i in range(2, int(limit**0.5) + 1):
        if sieve[i]:
            sieve[i * i :: i] = False
    return np.nonzero(sieve)[0]
