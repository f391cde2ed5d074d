"""Horn-Schunck optical flow, by conjugate gradients on a matrix stored by diagonals."""

import numpy as np

import cel


@cel.jit
def multiply(diagonals, offsets, x, y):
    n = len(x)
    for i in range(n):
        y[i] = 0
    for d in range(len(offsets)):
        for i in range(n):
            j = i + offsets[d]
            if 0 <= j < n:
                y[i] += diagonals[d, i] * x[j]


def system(first, second, smoothness=0.01):
    """The normal equations in the flow along rows and then along columns, end to end."""
    height, width = first.shape
    gradient = np.gradient((first + second) / 2)[::-1]
    row, column = np.indices(first.shape)
    links = smoothness * np.array([row > 0, column > 0, column < width - 1, row < height - 1])
    mixed, none = gradient[0] * gradient[1], np.zeros(first.shape)
    halves = [
        [before, *-links[:2], g * g + links.sum(0), *-links[2:], after]
        for g, before, after in zip(gradient, (none, mixed), (mixed, none), strict=True)
    ]
    diagonals = np.stack(halves, axis=1).reshape(7, -1).astype(np.float32)
    offsets = np.array([-first.size, -width, -1, 0, 1, width, first.size])
    return diagonals, offsets, np.ravel(np.array(gradient) * (first - second)).astype(np.float32)


def frames(shape, shift):
    row, column = np.indices(shape)
    return [np.sin((column - x) / 5) * np.cos((row - y) / 7) for x, y in ((0, 0), shift)]


def generate(shape=(480, 640)):
    diagonals, offsets, right = system(*frames(shape, (0.5, -0.25)))
    return diagonals, offsets, right, np.zeros_like(right)


def with_numpy(diagonals, offsets, x, y):
    y[:] = 0
    for diagonal, offset in zip(diagonals, offsets, strict=True):
        low, high = max(0, -offset), min(len(x), len(x) - offset)
        y[low:high] += diagonal[low:high] * x[low + offset : high + offset]


def solve(diagonals, offsets, right, iterations=200):
    flow, product = np.zeros_like(right), np.zeros_like(right)
    residual, direction = right.copy(), right.copy()
    for _ in range(iterations):
        multiply(diagonals, offsets, direction, product)
        size = residual @ residual
        step = size / (direction @ product)
        flow += step * direction
        residual -= step * product
        direction = residual + (residual @ residual) / size * direction
    return flow.reshape(2, -1)


if __name__ == "__main__":
    arguments = generate((120, 160))
    flow = np.median(solve(*arguments[:3]), axis=1)
    assert np.allclose(flow, (0.5, -0.25), atol=0.02)
    print(f"The picture moved by {flow[0]:.2f} and {flow[1]:.2f} pixels.")
    print(multiply.explain(*arguments))
