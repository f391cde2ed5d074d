"""Checks of the CUDA back end, and the stand-in driver that runs them where there is no GPU."""
