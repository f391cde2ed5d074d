"""Narrows a picture by removing its least interesting paths of pixels (Avidan and Shamir).

The width changes with each seam, so the compiler moves to symbolic bounds. Pixels are integers,
which makes every implementation choose the same seams.
"""

import numpy as np

import cel

BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.int32)


@cel.jit
def blur(image, weights, out, width):
    for y in range(2, len(image) - 2):
        for x in range(2, width - 2):
            total = 0
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    total += weights[2 + dy][2 + dx] * image[y + dy][x + dx]
            out[y][x] = total >> 8


@cel.jit
def gradient(image, out, width):
    for y in range(3, len(image) - 2):
        for x in range(3, width - 2):
            across, down = image[y][x - 1] - image[y][x], image[y - 1][x] - image[y][x]
            out[y][x] = across * across + down * down


@cel.jit
def accumulate(energy, cost, width):
    """The cheapest path to each pixel. Seams keep three pixels from the border."""
    for y in range(1, len(energy)):
        cost[y - 1][2] = cost[y - 1][width - 2] = 1 << 30
        for x in range(3, width - 2):
            cost[y][x] = energy[y][x] + min(cost[y - 1][x - 1], cost[y - 1][x], cost[y - 1][x + 1])


@cel.jit
def trace(cost, seam, width):
    low, high = 3, width - 2
    for y in range(len(seam) - 1, -1, -1):
        best = low
        for x in range(low, high):
            if cost[y][x] < cost[y][best]:
                best = x
        seam[y] = best
        low, high = best - 1, best + 2


@cel.jit
def remove(image, seam, width):
    for y in range(len(image)):
        for x in range(seam[y], width - 1):
            image[y][x] = image[y][x + 1]


def carve(picture, out, steps=(blur, gradient, accumulate, trace, remove)):
    image, seam = picture.copy(), np.zeros(len(picture), np.int64)
    smooth, energy, cost = np.zeros((3, *picture.shape), np.int32)
    for width in range(picture.shape[1], out.shape[1], -1):
        steps[0](image, BLUR, smooth, width)
        steps[1](smooth, energy, width)
        steps[2](energy, cost, width)
        steps[3](cost, seam, width)
        steps[4](image, seam, width)
    out[:] = image[:, : out.shape[1]]


def generate(shape=(720, 1280), seams=320):
    """Striped discs on a gently shaded, noisy ground."""
    rng = np.random.default_rng(0)
    y, x = np.indices(shape)
    picture = 100 + 40 * y / shape[0] + rng.normal(0, 4, shape)
    for centre in (0.2, 0.5, 0.85):
        inside = np.hypot(x - centre * shape[1], y - centre * shape[0]) < shape[0] / 8
        picture[inside] = 230 + 25 * np.sin((x + y)[inside] / 2)
    return picture.astype(np.int32), np.zeros((shape[0], shape[1] - seams), np.int32)


def with_numpy(picture, out):
    def blur(image, weights, out, width):
        windows = np.lib.stride_tricks.sliding_window_view(image[:, :width], (5, 5))
        terms = (weights[place] * windows[(..., *place)] for place in np.ndindex(5, 5))
        out[2:-2, 2 : width - 2] = sum(terms) >> 8

    def gradient(image, out, width):
        centre = image[3:-2, 3 : width - 2]
        across, down = image[3:-2, 2 : width - 3] - centre, image[2:-3, 3 : width - 2] - centre
        out[3:-2, 3 : width - 2] = across * across + down * down

    def accumulate(energy, cost, width):
        for y, above in enumerate(cost[:-1, 2 : width - 1], 1):
            above[0] = above[-1] = 1 << 30
            least = np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
            cost[y, 3 : width - 2] = energy[y, 3 : width - 2] + least

    def trace(cost, seam, width):
        low, high = 3, width - 2
        for y in reversed(range(len(seam))):
            seam[y] = best = low + cost[y, low:high].argmin()
            low, high = best - 1, best + 2

    def remove(image, seam, width):
        for row, x in zip(image, seam, strict=True):
            row[x : width - 1] = row[x + 1 : width]

    carve(picture, out, (blur, gradient, accumulate, trace, remove))


if __name__ == "__main__":
    picture, narrow = generate((360, 640), 160)
    carve(picture, narrow)
    assert (narrow > 200).sum() == (picture > 200).sum()
    print(f"{picture.shape} became {narrow.shape}, and the discs lost no pixel.")
    print(accumulate.explain(picture, picture.copy(), 500))
