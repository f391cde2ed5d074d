"""The examples' kernels as a Numba user would tune them.

Each has `prange` on its best loop, unit stride innermost, f32 throughout and `fastmath`.
"""

import functools

import numpy as np


def define(example):
    from numba import njit, prange

    serial = njit(fastmath=True)
    parallel = njit(fastmath=True, parallel=True)

    @parallel
    def add(a, b, out):
        for i in prange(len(out)):
            out[i] = a[i] + b[i]

    @parallel
    def matmul(a, b, out):
        for i in prange(a.shape[0]):
            out[i] = 0
            for k in range(a.shape[1]):
                for j in range(b.shape[1]):
                    out[i, j] += a[i, k] * b[k, j]

    @parallel
    def spmv(diagonals, offsets, x, y):
        n = len(x)
        for i in prange(n):
            total = np.float32(0)
            for d in range(len(offsets)):
                j = i + offsets[d]
                if 0 <= j < n:
                    total += diagonals[d, i] * x[j]
            y[i] = total

    @parallel
    def backprop(errors, inputs, weights, changes):
        rate = momentum = np.float32(0.3)
        for k in prange(len(inputs)):
            for j in range(len(errors)):
                change = rate * errors[j] * inputs[k] + momentum * changes[k, j]
                weights[k, j] += change
                changes[k, j] = change

    # Loops start at 0, where Numba drops its test for a negative index and can vectorise.
    @parallel
    def blur(image, weights, out, width):
        for y in prange(len(image) - 4):
            for x in range(width - 4):
                total = np.int32(0)
                for dy in range(5):
                    for dx in range(5):
                        total = np.int32(total + weights[dy, dx] * image[y + dy, x + dx])
                out[y + 2, x + 2] = total >> 8

    @parallel
    def gradient(image, out, width):
        for y in prange(3, len(image) - 2):
            for x in range(width - 5):
                across = image[y, x + 2] - image[y, x + 3]
                down = image[y - 1, x + 3] - image[y, x + 3]
                out[y, x + 3] = across * across + down * down

    @serial
    def accumulate(energy, cost, width):
        for y in range(1, len(energy)):
            above = cost[y - 1]
            above[2] = above[width - 2] = 1 << 30
            for x in range(width - 5):
                cost[y, x + 3] = energy[y, x + 3] + min(above[x + 2], above[x + 3], above[x + 4])

    @parallel
    def remove(image, seam, width):
        for y in prange(len(image)):
            row = image[y, seam[y] : width]
            for x in range(len(row) - 1):
                row[x] = row[x + 1]

    @parallel
    def score(features, means, precisions, biases, out):
        states, components, dimensions = means.shape
        for t in prange(len(features)):
            for s in range(states):
                best = np.float32(-1e30)
                for m in range(components):
                    distance = np.float32(0)
                    for d in range(dimensions):
                        gap = features[t, d] - means[s, m, d]
                        distance += gap * gap * precisions[s, m, d]
                    best = max(best, biases[s, m] - np.float32(0.5) * distance)
                out[t, s] = best

    @serial
    def viterbi(scores, transitions, origins, path):
        frames, states = scores.shape
        best = np.empty(states, np.float32)
        for t in range(1, frames):
            best[:] = -1e30
            for r in range(states):
                before = scores[t - 1, r]
                for s in range(states):
                    if before + transitions[r, s] > best[s]:
                        best[s], origins[t, s] = before + transitions[r, s], r
            scores[t] += best
        last = scores[-1].argmax()
        for t in range(frames - 1, -1, -1):
            path[t], last = last, origins[t, last]

    def seams(picture, out):
        trace = compiled(example.trace)
        example.carve(picture, out, (blur, gradient, accumulate, trace, remove))

    def speech(*arguments):
        example.decode(*arguments, steps=(score, viterbi))

    compiled = functools.cache(lambda function: serial(function.py_func))
    return {f.__name__: f for f in (add, matmul, spmv, backprop, seams, speech)}
