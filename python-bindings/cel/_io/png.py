"""Grey PNG pictures, which are only written."""

from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .formats import Refusal


def write_png(file: Path, array: Array) -> None:
    from matplotlib.image import imsave

    plane = array if array.ndim == 2 else array.squeeze()
    if plane.ndim != 2 or not plane.size:
        raise Refusal(f"a picture has two axes, not shape {array.shape}; pick a slice")
    if not np.isfinite(plane).all():
        raise Refusal("a picture cannot show NaN or infinity")
    plane = abs(plane) if plane.dtype.kind == "c" else plane.astype(float)
    imsave(file, plane, cmap="gray", vmin=min(plane.min(), 0), format="png")
