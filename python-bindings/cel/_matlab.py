"""MATLAB files."""

import re
from pathlib import Path

import numpy as np

from ._arrays import Array
from ._formats import Refusal, check_claim, check_numbers, choose, library
from ._hdf5 import find_datasets, read_dataset

_MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def read_mat(file: Path, name: str | None) -> Array:
    matlab = library("scipy.io.matlab")
    with file.open("rb") as stream:
        if matlab.matfile_version(stream)[0] == 2:
            return _read_mat_hdf5(file, name)
        found = {n: (shape, c) for n, shape, c in matlab.whosmat(stream) if c in _MATLAB_TYPES}
        name = choose(found, name)
        shape, dtype = found[name][0], np.dtype(_MATLAB_TYPES[found[name][1]])
        check_claim(shape, dtype.itemsize, 8 * file.stat().st_size)
        array = np.asarray(matlab.loadmat(stream, variable_names=[name])[name])
    check_numbers(array.dtype)
    # MATLAB stores whole numbers in the narrowest type that holds them.
    complex_type = np.result_type(dtype, np.complex64)
    return array.astype(complex_type if array.dtype.kind == "c" else dtype, copy=False)


def _read_mat_hdf5(file: Path, name: str | None) -> Array:
    with library("h5py").File(file, "r") as root:
        classes = {
            key: np.bytes_(dataset.attrs.get("MATLAB_class", b"")).decode()
            for key, dataset in find_datasets(root).items()
            if not key.startswith("#") and "MATLAB_empty" not in dataset.attrs
        }
        name = choose([key for key in classes if classes[key] in _MATLAB_TYPES], name)
        array = read_dataset(root[name]).T
    return array.astype(bool) if classes[name] == "logical" else array


def write_mat(file: Path, arrays: dict[str, Array]) -> None:
    for name in arrays:
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            raise Refusal(f"{name!r} is not a MATLAB name")
    with file.open("wb") as stream:
        library("scipy.io").savemat(stream, arrays)
