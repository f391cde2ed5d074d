"""`cel.compile`, which chooses between one process and MPI ranks, and so lies above both."""

from ._compile.devices import read_device
from ._compile.objective import Objective
from ._compile.rules import Rules
from ._core.errors import error
from ._core.expression import Expression


def compile(
    f: Expression,
    *,
    device: object = "cpu",
    threads: int | None = None,
    rules: Rules = None,
    dispatcher: bool = False,
    comm: object = None,
    gather: bool = True,
) -> Objective:
    """Compiles a real scalar expression and its gradient.

    `device` is "cpu", "cuda" or "cuda:N". On a GPU, NumPy arrays give NumPy arrays. If a variable
    is given as a CUDA tensor, the results stay there, each as a `cel.DeviceArray`.

    `threads` defaults to OMP_NUM_THREADS, or else to the usable cores. `rules` are PDLL rewrite
    rules to add to the built-in ones, each a path or text. With `dispatcher`, the calling thread
    only hands out work to `threads` others, whose default is then one fewer.

    With `comm`, an mpi4py communicator, its ranks divide the work and must all make the same
    calls. Gradients and solutions come back whole or, unless `gather`, as this rank's `shares`.
    """
    device = read_device(device)
    given = {"comm": comm is not None, "threads": threads is not None, "dispatcher": dispatcher}
    for name, is_given in given.items():
        if is_given and device.is_gpu:
            raise error(f"{name} is for the CPU, and cannot be used with the device {device.name}")
    if comm is not None:
        from ._mpi import DistributedObjective

        return DistributedObjective(f, comm, threads, rules, dispatcher, gather)
    return Objective(f, device=device, threads=threads, rules=rules, dispatcher=dispatcher)
