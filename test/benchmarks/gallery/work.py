"""The least flops and bytes that each model's value and gradient need.

Each input is read once and each gradient is written once; all else is taken to stay in the cache.
A function such as `exp` is one flop, and a complex product is six.
"""

import math

import numpy as np

from .problem import MODELS

TV = 16  # Flops for each pixel: two differences, their length, and the adjoints.


def fft(n):
    return 5 * n * math.log2(n)


def rfft(n):
    return fft(n) / 2


def overlap_save(x, kernel):
    """A real convolution and its adjoint, in square blocks of the best size."""

    def cost(side):
        block = side**kernel.ndim
        return (4 * rfft(block) + 6 * block) / math.prod(side - m + 1 for m in kernel.shape)

    return x.size * min(cost(2**k) for k in range(1, 20) if 2**k > max(kernel.shape))


# Each takes the model's arrays, and gives its flops and the bytes of them that it need not read.


def ptychography(probe, amplitude, **_):
    """Two transforms of each patch, with three complex products and the misfit."""
    return len(amplitude) * 2 * fft(probe.size) + 30 * amplitude.size, 0


def multislice(index, incident, propagator, **_):
    """Two transforms and two products for each slice and angle, there and back."""
    return len(index) * len(incident) * (4 * fft(propagator.size) + 28 * propagator.size), 0


def poisson(x, otf, **_):
    """Two filters, with half of the transfer function."""
    return 4 * rfft(x.size) + 11 * x.size, otf.nbytes / 2


def structured_illumination(x, otf, frames, **_):
    """Binning folds the spectrum, so two of a frame's four transforms are a quarter as large."""
    return len(frames) * (2 * rfft(x.size) + 2 * rfft(x.size / 4) + 15 * x.size), otf.nbytes / 2


def blind_deconvolution(x, logits, **_):
    """The kernel's gradient is one more product of the blocks' spectra."""
    return overlap_save(x, logits) + (4 + TV) * x.size, 0


def demosaicing(x, psf, **_):
    """A separable blur and one row of the colour matrix, with their adjoints."""
    return (4 * sum(psf.shape) + 4 + TV) * x.size, 0


def tgv(u, **_):
    """Six differences and two lengths, with their adjoints."""
    return 60 * u.size, 0


def registration(fixed, **_):
    """A bilinear sample with its slopes, and four squared differences with their adjoints."""
    return (30 + 20) * fixed.size, 0


def ct(x, weights, **_):
    """A multiply-add for each weight, there and back."""
    return 4 * weights.size + TV * x.size, 0


def subspace_mri(coefficients, sens, mask, kspace, **_):
    """Two transforms for each coefficient and coil. Only the sampled echoes are expanded."""
    images, samples = len(coefficients) * len(sens), np.count_nonzero(mask) * len(sens)
    flops = images * (2 * fft(sens[0].size) + 14 * sens[0].size) + 16 * len(coefficients) * samples
    return flops, (kspace.size - samples) * kspace.itemsize


def unmixing(spectra, cube, **_):
    """Three matrix products."""
    return 6 * cube.size * len(spectra), 0


def cnn(x, w1, w2, w3, unknown, **_):
    """A multiply-add for each weight and pixel: forwards, backwards, and to train."""
    return 2 * (w1.size + w2.size + w3.size) * x.size * (3 if "w1" in unknown else 2), 0


def fwi(sources, wavelet, **_):
    """A step has a Laplacian (21), four slopes (11 each) and updates (15), as has its adjoint."""
    return 2 * 80 * sources.size * len(wavelet), 0


def spots(counts, **_):
    """The Gaussian is separable, which leaves the likelihood and sums by rows and by columns."""
    return 12 * counts.size, 0


def long_signal(x, response, **_):
    """The convolution, the misfit and a smoothed absolute value."""
    return overlap_save(x, response) + 10 * x.size, 0


def stored_bytes(arrays):
    """An index needs 32 bits."""
    return sum(4 * a.size if a.dtype.kind == "i" else a.nbytes for a in arrays.values())


def least_work(name, problem):
    """Flops and bytes. A model's variants share the formula of the function that builds them."""
    formula = globals()[MODELS[name].build.func.__name__]
    flops, unread = formula(**problem.variables, **problem.data, unknown=problem.variables)
    return float(flops), float(
        2 * stored_bytes(problem.variables) + stored_bytes(problem.data) - unread
    )
