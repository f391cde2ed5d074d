"""JAX and PyTorch under CEL's names, each call being what a user of that library would write."""

import types

import numpy as np

from contender import Contender


def _namespace(library, norm2, pad) -> types.SimpleNamespace:
    def unitary(transform):
        def apply(x, axes=None, centered=False):
            if not centered:
                return transform(x, None, axes, "ortho")
            shifted = library.fft.ifftshift(x, axes)
            return library.fft.fftshift(transform(shifted, None, axes, "ortho"), axes)

        return apply

    class Neighbours:
        """A field's shifts by up to one voxel, with zero margins."""

        def __init__(self, x):
            self.shape, self.padded = x.shape, pad(x, [(1, 1)] * x.ndim)

        def __getitem__(self, offsets):
            windows = zip(offsets, self.shape, strict=True)
            return self.padded[tuple(slice(1 + k, 1 + k + n) for k, n in windows)]

    def stencil(body, *fields, boundary):
        assert boundary == "zero"
        return body(*map(Neighbours, fields))

    shared = ("abs", "diff", "exp", "imag", "real", "roll", "sqrt", "sum", "tensordot", "where")
    return types.SimpleNamespace(
        **{name: getattr(library, name) for name in shared},
        ft=unitary(library.fft.fftn),
        ift=unitary(library.fft.ifftn),
        norm2=norm2,
        pad=pad,
        stencil=stencil,
    )


class Jax(Contender):
    def __init__(self, model, variables, data, threads):
        import jax
        import jax.numpy as jnp

        def norm2(x):
            return jnp.sum(x.real**2 + x.imag**2 if jnp.iscomplexobj(x) else x**2)

        # JAX has no thread setting; it follows the process's affinity.
        xp = _namespace(jnp, norm2, jnp.pad)
        both = jax.jit(jax.value_and_grad(lambda x, rest: model(xp, **x, **rest)))
        inputs = jax.block_until_ready(jax.device_put((variables, data)))
        self.run = lambda: jax.block_until_ready(both(*inputs))

    def results(self):
        value, gradients = self.run()
        return {"value": value} | {name: np.conj(g) for name, g in gradients.items()}


class Torch(Contender):
    def __init__(self, model, variables, data, threads):
        import torch

        def norm2(x):
            return (torch.view_as_real(x) if x.is_complex() else x).square().sum()

        def pad(x, widths):
            return torch.nn.functional.pad(x, [n for pair in reversed(widths) for n in pair])

        torch.set_num_threads(threads)
        xp = _namespace(torch, norm2, pad)
        x = {name: torch.from_numpy(a).requires_grad_() for name, a in variables.items()}
        rest = {name: torch.from_numpy(a) for name, a in data.items()}

        def run():
            value = model(xp, **x, **rest)
            gradients = torch.autograd.grad(value, list(x.values()))
            return value.detach(), dict(zip(x, gradients, strict=True))

        self.run = run

    def results(self):
        value, gradients = self.run()
        return {"value": value.item()} | {n: g.resolve_conj().numpy() for n, g in gradients.items()}
