"""The memory that a library needs for a model, beyond one copy of the inputs."""

import ctypes
import gc

import numpy as np

from measuring import reset_peak, resident_bytes

from . import libraries
from .problem import build
from .work import stored_bytes


def release(xp):
    """Gives the system what was freed, such as a compiler's heap."""
    gc.collect()
    if xp.name == "cel":
        from cel._core.arrays import empty

        # CEL keeps its last few freed arrays. These displace them, and are never touched.
        [empty((2**16,), np.dtype("u1")) for _ in range(64)]
    ctypes.CDLL(None).malloc_trim(0)


def working_bytes(library, name, quick):
    """The peak of a call, above what remains once the model's arrays are freed."""
    xp, problem = getattr(libraries, library)(), build(name, quick)
    variables, data = stored_bytes(problem.variables), stored_bytes(problem.data)
    run = xp.prepare(problem.loss, problem.variables, problem.data)
    del problem  # Leaves only what the library holds.
    run()
    release(xp)
    reset_peak()
    run()
    # Pages of files hold the libraries' code.
    peak = resident_bytes("VmHWM") - resident_bytes("RssFile")

    if xp.name == "jax":
        for array in xp.jax.live_arrays():
            array.delete()
    else:
        del run  # CEL's buffers go only with its compiled code, which thus counts against it.
    release(xp)
    # The gradients exist, even if they fit in pages that stay resident.
    return max(peak - resident_bytes("RssAnon") - variables - data, variables)
