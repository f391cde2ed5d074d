"""CEL, JAX and PyTorch under the names that the models use.

`prepare` gives the call that is timed, and `arrays` its gradients in CEL's convention.
"""

import functools
import importlib
import itertools

import numpy as np


class Namespace:
    """A library's own functions, and those that the models need under one name."""

    def __init__(self, library):
        self.library = library

    def __getattr__(self, name):
        return getattr(self.library, name)

    def rfftn(self, x, axes):
        return self.fft.rfftn(x, None, axes)

    def irfftn(self, x, shape, axes):
        return self.fft.irfftn(x, shape, axes)

    def fold(self, step, state, rows):
        return self.scan(lambda state, row: (step(state, row), None), state, rows)[0]


class Peer(Namespace):
    def ft(self, x, axes):
        return self.fft.fftn(x, None, axes, "ortho")

    def ift(self, x, axes):
        return self.fft.ifftn(x, None, axes, "ortho")

    def convolve(self, x, kernel):
        """The valid part. For these kernels transforms are faster than the direct calls."""
        axes = tuple(range(x.ndim))
        spectrum = self.rfftn(x, axes) * self.fft.rfftn(kernel, x.shape, axes)
        return self.irfftn(spectrum, x.shape, axes)[tuple(slice(m - 1, None) for m in kernel.shape)]


class Cel(Namespace):
    name, fft = "cel", np.fft

    def __init__(self):
        import cel

        super().__init__(cel)

    def convolve(self, x, kernel):
        return self.library.convolve(x, kernel, "valid")

    def fold(self, step, state, rows):
        return self.iterate(step, state, rows.shape[0], inputs=rows)

    scan = fold

    def blur_colours(self, x, psf):
        return self.library.convolve(x, psf[:, :, None], "same")

    def layer(self, x, weights):
        (_, h, w), padded = x.shape, self.pad(x, ((0, 0), (1, 1), (1, 1)))
        return sum(
            self.einsum("oc,cyx->oyx", weights[:, :, i, j], padded[:, i : i + h, j : j + w])
            for i, j in np.ndindex(3, 3)
        )

    def warp(self, image, shift):
        rows, columns = np.indices(image.shape, sparse=True)
        return self.interpolate(image, [rows + shift[0], columns + shift[1]])

    def expression(self, loss, variables, data):
        unknowns = {name: self.variable(name, a.shape, a.dtype) for name, a in variables.items()}
        return loss(self, **unknowns, **data)

    def prepare(self, loss, variables, data):
        objective = self.compile(self.expression(loss, variables, data))
        return lambda: objective.value_and_grad(**variables)

    def arrays(self, gradients):
        return gradients


class Jax(Peer):
    name = "jax"

    def __init__(self):
        import jax.numpy
        import jax.scipy.ndimage
        import jax.scipy.signal

        self.jax = jax
        super().__init__(jax.numpy)

    def norm2(self, x):
        return self.sum(x.real**2 + x.imag**2 if self.iscomplexobj(x) else x**2)

    def scan(self, step, state, rows):
        return self.jax.lax.scan(step, state, rows)

    def stencil(self, function, x):
        (h, w), padded = x.shape[-2:], self.pad(x, ((0, 0), (4, 4), (4, 4)))
        offsets = itertools.product(range(-4, 5), repeat=2)
        return function({(i, j): padded[:, 4 + i :, 4 + j :][:, :h, :w] for i, j in offsets})

    def blur_colours(self, x, psf):
        convolve = functools.partial(self.jax.scipy.signal.convolve2d, in2=psf, mode="same")
        return self.jax.vmap(convolve, 2, 2)(x)

    def layer(self, x, weights):
        return self.jax.lax.conv(x[None], weights, (1, 1), "SAME")[0]

    def warp(self, image, shift):
        return self.jax.scipy.ndimage.map_coordinates(image, self.indices(image.shape) + shift, 1)

    def prepare(self, loss, variables, data):
        jax = self.jax
        double = any(a.real.dtype == np.float64 for a in variables.values())
        jax.config.update("jax_enable_x64", double)
        both = jax.jit(jax.value_and_grad(lambda x, rest: loss(self, **x, **rest)))
        inputs = jax.device_put((variables, data))
        return lambda: jax.block_until_ready(both(*inputs))

    def arrays(self, gradients):
        return {name: np.conj(g) for name, g in gradients.items()}


class Torch(Peer):
    name = "torch"

    def __init__(self):
        import torch

        self.functional = torch.nn.functional
        super().__init__(torch)

    def norm2(self, x):
        return (self.view_as_real(x) if x.is_complex() else x).square().sum()

    def pad(self, x, widths):
        return self.functional.pad(x, [n for pair in reversed(widths) for n in pair])

    def maximum(self, x, floor):
        return self.relu(x) if floor == 0 else x.clamp(min=floor)

    def fold(self, step, state, rows):
        return functools.reduce(step, rows.unbind(), state)

    def blur_colours(self, x, psf):
        planes, kernels = x[None].permute(0, 3, 1, 2), psf.flip(0, 1).expand(3, 1, -1, -1)
        return self.functional.conv2d(planes, kernels, padding="same", groups=3)[0].permute(1, 2, 0)

    def layer(self, x, weights):
        return self.functional.conv2d(x[None], weights, padding=1)[0]

    def warp(self, image, shift):
        line = self.arange(len(image))
        grid = self.stack([line + shift[1], line[:, None] + shift[0]], -1) * (2 / (len(image) - 1))
        warped = self.functional.grid_sample(image[None, None], grid[None] - 1, align_corners=True)
        return warped[0, 0]

    def prepare(self, loss, variables, data):
        x = {name: self.from_numpy(a).requires_grad_() for name, a in variables.items()}
        rest = {name: self.from_numpy(a) for name, a in data.items()}

        def run():
            value = loss(self, **x, **rest)
            gradients = self.autograd.grad(value, list(x.values()))
            return value.detach(), dict(zip(x, gradients, strict=True))

        return run

    def arrays(self, gradients):
        return {name: g.resolve_conj().numpy() for name, g in gradients.items()}


class Inductor(Torch):
    """`torch.compile`, with its opt-in support for complex tensors."""

    def prepare(self, loss, variables, data):
        importlib.import_module("torch._functorch.config").enable_complex_wrapper = True
        compiled = self.compile(functools.partial(loss, self))
        return super().prepare(lambda _, **arrays: compiled(**arrays), variables, data)
