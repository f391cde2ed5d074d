"""`cel.to_torch`, which loads PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._compile.devices import CPU, check_same, read_device
from .._compile.objective import Objective
from .._core.expression import Expression

if TYPE_CHECKING:
    from .torch_function import TorchFunction
    from .torch_solve import TorchSolve


def to_torch(
    f: Expression | Objective,
    variables: Sequence[str] | None = None,
    *,
    device: object = None,
    solve: Mapping[str, Any] | None = None,
) -> TorchFunction | TorchSolve:
    """An objective, or any real or complex field, as a function that PyTorch can differentiate.

    Its `apply` takes a tensor for each of `variables`, which are by default in order of name.
    `device` is as in `cel.minimize`. On a GPU, CUDA tensors pass with no copy.

    With `solve`, the arguments of `cel.minimize`, it takes the named parameters that `variables`
    lists, and gives the minimiser.
    """
    from .torch_function import function_of
    from .torch_solve import TorchSolve

    if isinstance(f, Objective):
        check_same(device, f._device)
        device = f._device
    place = CPU if device is None else read_device(device)
    if solve is None:
        return function_of(f, variables, place)
    return TorchSolve(
        f if isinstance(f, Objective) else Objective(f, device=place), variables, solve
    )
