"""CEL's language on PyTorch's tensors, sharing no code with CEL.

NumPy itself decides where rearranged elements go, PyWavelets takes the wavelets, and PyTorch the
rest and all derivatives.
"""

import functools
import math
import operator
import types

import numpy as np
import pywt
import torch


def tensor(x):
    if isinstance(x, Ref):
        return x.t
    a = np.asarray(x)
    dtype = {"b": bool, "c": complex}.get(a.dtype.kind, float)
    return torch.from_numpy(np.array(a, dtype, order="C"))


def common(*xs):
    ts = [tensor(x) for x in xs]
    dtype = torch.complex128 if any(t.is_complex() for t in ts) else torch.float64
    return [t.to(dtype) for t in ts]


def lifted(function):
    return lambda *xs: Ref(function(*common(*xs)))


def rounded(t):
    """Adds what rounding in another order might, to tell ill-conditioned programs."""
    if not Ref.noise:
        return Ref(t)
    return Ref(t + Ref.noise * t.detach().abs().max() * torch.randn_like(t))


def moved(function):
    """NumPy rearranges the elements' numbers, and 0 stands for a new zero."""

    def apply(x, *args, **kwargs):
        t = tensor(x)
        places = function(np.arange(1, t.numel() + 1).reshape(t.shape), *args, **kwargs)
        return Ref(torch.cat([t.new_zeros(1), t.reshape(-1)])[torch.from_numpy(np.array(places))])

    return apply


class Ref:
    noise = 0.0
    __array_ufunc__ = None
    shape = property(lambda self: tuple(self.t.shape))
    __getitem__ = moved(operator.getitem)

    def __init__(self, t):
        self.t = t

    def __neg__(self):
        return Ref(-self.t)

    def __invert__(self):
        return Ref(~self.t)

    def __pow__(self, k):
        if isinstance(k, int) and k > 0:
            return functools.reduce(operator.mul, [self] * k)
        return lifted(torch.pow)(self, k)


def _define_operators():
    for name in ("add", "sub", "mul", "truediv", "mod", "matmul", "lt", "le", "gt", "ge"):
        function = lifted(getattr(operator, name))
        setattr(Ref, f"__{name}__", function)
        setattr(Ref, f"__r{name}__", lambda a, b, f=function: f(b, a))
    for name in ("__and__", "__or__", "__xor__"):
        function = getattr(operator, name)
        setattr(Ref, name, lambda a, b, f=function: Ref(f(tensor(a), tensor(b))))


_define_operators()


def axes_of(axis, rank):
    return [k % rank for k in (range(rank) if axis is None else np.atleast_1d(axis).tolist())]


def reduction(function):
    def apply(x, axis=None, keepdims=False):
        (t,) = common(x)
        axes = axes_of(axis, t.ndim)
        rest = [k for k in range(t.ndim) if k not in axes]
        rows = t.permute(rest + axes).reshape([t.shape[k] for k in rest] + [-1])
        total = function(rows)
        if keepdims:
            total = total.reshape([1 if k in axes else n for k, n in enumerate(t.shape)])
        return Ref(total)

    return apply


def squared(t):
    return (t * t.conj()).real


def ref_ft(function):
    def apply(x, axes=None, centered=False):
        t = common(x, 0j)[0]
        axes = axes_of(axes, t.ndim)
        t = function(torch.fft.ifftshift(t, axes) if centered else t, dim=axes, norm="ortho")
        return rounded(torch.fft.fftshift(t, axes) if centered else t)

    return apply


def ref_pad(x, widths, mode="constant", constant_values=0):
    if mode == "constant":
        outside = np.pad(np.zeros(x.shape), widths, constant_values=constant_values)
        return moved(np.pad)(x, widths) + outside
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return moved(np.pad)(x, widths, mode)
    t = x.t
    for axis, pair in enumerate(widths):
        edge = {"maximum": torch.amax, "minimum": torch.amin, "mean": torch.mean}[mode](
            t, axis, True
        )
        before, after = (edge.repeat_interleave(n, axis) for n in pair)
        t = torch.cat([before, t, after], axis)
    return Ref(t)


def ref_convolve(x, kernel, mode="full"):
    t, k = common(x, kernel)
    axes = list(range(-k.ndim, 0))
    if mode == "periodic":
        widths = [(0, 0)] * (t.ndim - k.ndim) + [(m // 2, (m - 1) // 2) for m in k.shape]
        return ref_convolve(moved(np.pad)(x, widths, "wrap"), kernel, "valid")
    extents = list(zip(t.shape[-k.ndim :], k.shape, strict=True))
    full = [n + m - 1 for n, m in extents]
    y = torch.fft.ifftn(torch.fft.fftn(t, full, axes) * torch.fft.fftn(k, full, axes), dim=axes)
    windows = [
        {
            "full": slice(None),
            "valid": slice(m - 1, n),
            "same": slice((m - 1) // 2, (m - 1) // 2 + n),
        }
        for n, m in extents
    ]
    return rounded((y if t.is_complex() else y.real)[(..., *(w[mode] for w in windows))])


class Wavelet(torch.autograd.Function):
    """An orthogonal map, whose adjoint is its inverse."""

    @staticmethod
    def forward(ctx, t, wavelet, levels, axes, inverse):
        ctx.adjoint = wavelet, levels, axes, not inverse
        y, shape, blocks = t.detach().resolve_conj().resolve_neg().numpy().copy(), t.shape, []
        for _ in range(levels):
            blocks.append(tuple(map(slice, shape)))
            shape = [(n + 1) // 2 if k in axes else n for k, n in enumerate(shape)]
        for block in blocks[:: -1 if inverse else 1]:
            for axis in axes:
                rows = np.moveaxis(y[block], axis, 0)
                half, odd = divmod(len(rows), 2)
                if half and inverse:
                    even = pywt.idwt(rows[:half], rows[-half:], wavelet, "periodization", 0)
                    rows[...] = np.concatenate([even, rows[half : half + odd]])
                elif half:
                    low, high = pywt.dwt(rows[: 2 * half], wavelet, "periodization", 0)
                    rows[...] = np.concatenate([low, rows[2 * half :], high])
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx, u):
        return Wavelet.apply(u, *ctx.adjoint), None, None, None, None


def ref_stencil(function, *fields, boundary):
    ts = torch.broadcast_tensors(*map(tensor, fields))
    shape = ts[0].shape
    inside = np.ones(shape, bool)

    class Neighbours(Ref):
        def __getitem__(self, offsets):
            offsets, t = np.atleast_1d(offsets).tolist(), self.t
            names = [boundary] * len(offsets) if isinstance(boundary, str) else boundary
            for axis, offset, name in zip(range(-len(offsets), 0), offsets, names, strict=True):
                n, reach = shape[axis], abs(offset)
                mode = {"periodic": "wrap", "clamp": "edge", "reflect": "reflect"}.get(name)
                at = np.pad(np.arange(1, n + 1), reach, mode or "constant")[reach + offset :][:n]
                there = (at > 0).reshape([-1] + [1] * (-axis - 1))
                t = t.index_select(axis, torch.from_numpy(np.maximum(at - 1, 0))) * tensor(there)
                if name == "interior":
                    inside[...] &= there
            return Ref(t)

    return function(*map(Neighbours, ts)) * inside


def ref_iterate(step, state, steps, inputs=None, memory=None):
    outputs = []
    state = tuple(Ref(tensor(x)) for x in state) if isinstance(state, tuple) else state
    for i in range(steps):
        new = step(state) if inputs is None else step(state, Ref(tensor(inputs)[i]))
        if isinstance(new, tuple) and isinstance(new[0], tuple) == isinstance(state, tuple):
            new, output = new
            outputs.append(output)
        state = new
    return (state, Ref(torch.stack(common(*outputs)))) if outputs else state


def ref_vjp(y, x, u):
    if callable(y):
        x = Ref(x.t.clone() if x.t.requires_grad else x.t.clone().requires_grad_())
        y = y(x)
    # The direction may depend on x, but is held fixed.
    t = y.t + 0 * x.t.real.sum()
    u = tensor(u) + torch.zeros_like(t)
    return Ref(torch.autograd.grad(t, x.t, u if t.is_complex() else u.real, create_graph=True)[0])


def ref_jvp(y, x, v):
    if callable(y):
        x = Ref(x.t.clone() if x.t.requires_grad else x.t.clone().requires_grad_())
        y = y(x)
    u = Ref(torch.zeros_like(y.t, requires_grad=True))
    return ref_vjp(ref_vjp(y, x, u), u, v)


def ref_hvp(f, x, v):
    if callable(f):
        return ref_jvp(lambda a: ref_vjp(f, a, 1.0), x, v)
    return ref_jvp(ref_vjp(f, x, 1.0), x, v)


def ref_norm(x, order):
    (t,) = common(x)
    return Ref(torch.linalg.vector_norm(t, order))


def oracle():
    """Stand-ins for the modules `cel` and `np`."""
    c = types.SimpleNamespace()
    names = (
        "sin cos tan sinc sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh exp expm1 "
        "log log2 log10 log1p sqrt reciprocal abs conj real floor ceil round arctan2 hypot "
        "logaddexp maximum minimum kron"
    )
    for name in names.split():
        setattr(c, name, lifted(getattr(torch, name)))
    names = (
        "reshape ravel squeeze expand_dims transpose moveaxis swapaxes broadcast_to flip roll "
        "take diagonal tile repeat tril triu rot90"
    )
    for name in names.split():
        setattr(c, name, moved(getattr(np, name)))
    for name, function in {
        "sum": lambda t: rounded(t.sum(-1)).t,
        "mean": lambda t: rounded(t.mean(-1)).t,
        "max": lambda t: t.amax(-1),
        "min": lambda t: t.amin(-1),
        "prod": lambda t: t.prod(-1),
        "norm2": lambda t: squared(t).sum(-1),
        "var": lambda t: squared(t - t.mean(-1, True)).mean(-1),
        "any": lambda t: (t != 0).any(-1),
        "all": lambda t: (t != 0).all(-1),
    }.items():
        setattr(c, name, reduction(function))
    c.fftshift, c.ifftshift = moved(np.fft.fftshift), moved(np.fft.ifftshift)
    c.imag, c.angle = (lifted(lambda t, f=f: f(t + 0j)) for f in (torch.imag, torch.angle))
    c.sign, c.exp2 = lifted(torch.sgn), lifted(lambda t: torch.exp(t * math.log(2)))
    c.cbrt, c.square = lifted(lambda t: t ** (1 / 3)), lambda x: x * x
    c.clip = lambda x, low, high: c.minimum(c.maximum(x, low), high)
    c.where = lambda m, a, b: Ref(torch.where(tensor(m), *common(a, b)))
    c.stack = lambda xs, axis: Ref(torch.stack(common(*xs), axis))
    c.concatenate = lambda xs, axis: Ref(torch.cat(common(*xs), axis))
    c.cumsum = lambda x, axis: rounded(x.t.cumsum(axis))
    c.cumprod = lambda x, axis: Ref(x.t.cumprod(axis))
    c.diff = lambda x, n, axis: rounded(x.t.diff(n, axis))
    c.gradient = lambda x, axis: rounded(torch.gradient(x.t, dim=axis)[0])
    c.trace = lambda x, *where: c.sum(c.diagonal(x, *where), -1)
    c.einsum = lambda text, *xs: rounded(torch.einsum(text, *common(*xs)))
    c.tensordot = lambda a, b, axes: rounded(torch.tensordot(*common(a, b), axes))
    c.outer = lifted(lambda a, b: torch.outer(a.reshape(-1), b.reshape(-1)))
    c.vdot = lifted(lambda a, b: (a.conj() * b).sum())
    c.dot = lambda a, b: c.real(c.vdot(a, b))
    c.ft, c.ift = ref_ft(torch.fft.fftn), ref_ft(torch.fft.ifftn)
    c.fft = types.SimpleNamespace()
    for name in ("fft", "ifft", "rfft", "irfft"):
        function = getattr(torch.fft, name)
        setattr(c.fft, name, lambda x, *rest, f=function: rounded(f(x.t, *rest)))
    c.dwt = lambda x, *how: rounded(Wavelet.apply(x.t, *how, False))
    c.idwt = lambda x, *how: rounded(Wavelet.apply(x.t, *how, True))
    c.pad, c.convolve, c.stencil, c.iterate = ref_pad, ref_convolve, ref_stencil, ref_iterate
    c.norm, c.jvp, c.vjp, c.hvp = ref_norm, ref_jvp, ref_vjp, ref_hvp
    c.grad = lambda f, x: ref_vjp(f, x, 1.0)
    c.gauss_newton = lambda r, x, v: ref_vjp(r, x, ref_jvp(r, x, v))

    def differences(x, axes):
        return [x.t.diff(dim=k, append=x.t.narrow(k, -1, 1)) for k in axes]

    def lengths(ts, epsilon):
        return Ref(((sum(map(squared, ts)) + epsilon**2).sqrt() - epsilon).sum())

    c.penalties = types.SimpleNamespace(
        smoothness=lambda x, axes: Ref(sum(squared(d).sum() for d in differences(x, axes))),
        total_variation=lambda x, axes, epsilon: lengths(differences(x, axes), epsilon),
        l1=lambda x, epsilon: lengths([x.t], epsilon),
        huber=lambda x, delta: Ref(
            torch.nn.functional.huber_loss(x.t.abs(), torch.zeros(x.shape).double(), "sum", delta)
        ),
    )
    return c
