"""Calls into `cel._native`, which is loaded on first use to keep `import cel` quick."""

from collections.abc import Callable

from .errors import Error, error
from .expression import P, R


def native(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Calls into the compiler or the runtime, and gives their errors a place in user code."""
    try:
        return function(*args, **kwargs)
    except ValueError as cause:
        from .. import _native

        if not isinstance(cause, _native.Error):
            raise
        if cause.file is None:
            raise error(str(cause)) from None
        located = Error(str(cause))
        located._file = cause.file
        raise located from None
