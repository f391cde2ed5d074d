"""Native code to measure against: the hand-tuned phase-contrast kernel, and FFTW."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from contender import Contender


def aligned(a: np.ndarray) -> np.ndarray:
    raw = np.empty(a.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: a.nbytes].view(a.dtype).reshape(a.shape)
    copy[...] = a
    return copy


@functools.cache
def load_library(source: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        library = f"{folder}/{source.stem}.so"
        subprocess.run(["clang++-22", *flags, source, "-lmvec", "-o", library], check=True)
        return ctypes.CDLL(library)


def _spectral(a: np.ndarray) -> np.ndarray:
    """Reorders the last two axes as pca_handtuned.cpp holds a spectrum."""
    order = np.arange(128).reshape(16, 8).T.ravel()
    return a[..., order, :][..., order].reshape(*a.shape[:-2], 8, 16, 128).swapaxes(-1, -2)


class HandTuned(Contender):
    """Needs AVX-512, and a shape of (128, 128, n) with the readout last.

    Unlike CEL, it gets its variables and gives its gradients with the readout first, for free.
    """

    def __init__(self, model, variables, data, threads):
        self.kernel = load_library(Path(__file__).with_name("pca_handtuned.cpp")).pcaDataTerm
        self.kernel.restype = ctypes.c_double

        hoisted = np.fft.ifft(data["data"], norm="ortho")
        encodings, coils, *_, slices = hoisted.shape
        kept = _spectral(data["mask"][:, 0, :, :, 0])
        bits = np.ascontiguousarray(np.packbits(kept, axis=-1, bitorder="little"))
        both_parts = np.broadcast_to(kept[:, None, :, :, None], (encodings, coils, 8, 128, 2, 16))
        spectra = (_spectral(hoisted[..., x]) for x in range(slices))
        samples = np.array([np.stack([k.real, k.imag], -2)[both_parts] for k in spectra], order="C")
        strips = data["sens"].reshape(coils, 128, 8, 16, slices).transpose(4, 0, 2, 1, 3)
        sens = aligned(np.stack([strips.real, strips.imag], -2))
        x = {name: aligned(np.moveaxis(a, -1, -3)) for name, a in variables.items()}
        self.gradients = {name: aligned(a) for name, a in x.items()}
        self.arguments = (
            *(slices, encodings, coils),
            *(a.ctypes for a in (x["rho"], x["v"], data["moments"], sens, bits, samples)),
            ctypes.c_long(samples.shape[1]),
            *(self.gradients[name].ctypes for name in ("rho", "v")),
        )

    def run(self):
        return self.kernel(*self.arguments)

    def results(self):
        value = self.run()
        return {"value": value} | {n: np.moveaxis(g, -3, -1) for n, g in self.gradients.items()}


class Fftw(Contender):
    """Out of place, on aligned arrays, and without the unitary scaling. Real data use r2c."""

    FORWARD, MEASURE = -1, 0

    def __init__(self, model, variables, data, threads):
        self.fftw = ctypes.CDLL("libfftw3f_omp.so.3")
        self.fftw.fftwf_init_threads()
        self.fftw.fftwf_plan_with_nthreads(threads)
        x = variables["x"]
        if np.iscomplexobj(x):
            planner, options, last = self.fftw.fftwf_plan_dft, [self.FORWARD], x.shape[-1]
        else:
            planner, options, last = self.fftw.fftwf_plan_dft_r2c, [], x.shape[-1] // 2 + 1
        planner.restype = ctypes.c_void_p
        self.x, self.y = aligned(x), aligned(np.empty((*x.shape[:-1], last), np.complex64))
        shape = np.array(x.shape, np.intc)
        arrays = (a.ctypes for a in (shape, self.x, self.y))
        self.plan = ctypes.c_void_p(planner(x.ndim, *arrays, *options, self.MEASURE))
        self.x[...] = x  # Planning overwrites the input.

    def run(self):
        self.fftw.fftwf_execute(self.plan)

    def results(self):
        self.run()
        return {"value": self.y / np.sqrt(self.x.size)}
