"""Common penalties. Each returns a real scalar expression, to weight and add to an objective."""

from ._lang.penalties import (
    huber,
    l1,
    mass_conservation,
    nuclear,
    poisson,
    smoothness,
    tikhonov,
    total_variation,
)

__all__ = [
    "huber",
    "l1",
    "mass_conservation",
    "nuclear",
    "poisson",
    "smoothness",
    "tikhonov",
    "total_variation",
]
