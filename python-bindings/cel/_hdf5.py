"""HDF5 files."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from . import _ismrmrd
from ._arrays import Array
from ._formats import Refusal, check_claim, check_size, choose, library


def find_datasets(root: Any) -> dict[str, Any]:
    """The datasets of numbers, by path. MATLAB and ISMRMRD call the parts real and imag."""
    found = {}

    def visit(name: str, item: Any) -> None:
        dtype = getattr(item, "dtype", None)
        if dtype is not None and (dtype.kind in "biufc" or dtype.names == ("real", "imag")):
            found[name] = item

    root.visititems(visit)
    return found


def read_dataset(dataset: Any) -> Array:
    if dataset.shape is None:
        raise Refusal(f"its dataset {dataset.name} is null")
    if dataset.is_virtual:
        check_size(dataset.shape, dataset.dtype.itemsize)
    else:
        check_claim(dataset.shape, dataset.dtype.itemsize, dataset.id.get_storage_size())
    array = np.asarray(dataset[()])
    if not array.dtype.names:
        return array
    result = np.empty(array.shape, np.result_type(array.dtype["real"], np.complex64))
    result.real, result.imag = array["real"], array["imag"]
    return result


def read_hdf5(file: Path, name: str | None) -> Array:
    with library("h5py").File(file, "r") as root:
        datasets = find_datasets(root)
        raw = _ismrmrd.NAMES if _ismrmrd.is_raw(root) else ()
        chosen = "kspace" if raw and name is None else name and name.lstrip("/")
        chosen = choose([*raw, *datasets], chosen)
        return _ismrmrd.read(root, chosen) if chosen in raw else read_dataset(datasets[chosen])


def open_hdf5(file: Path, name: str | None) -> Any:
    """A dataset, which keeps its file open; or None if it has to be assembled in memory."""
    root = library("h5py").File(file, "r")
    if _ismrmrd.is_raw(root):
        return None
    datasets = find_datasets(root)
    dataset = datasets[choose(datasets, name and name.lstrip("/"))]
    if dataset.shape is None or dataset.dtype.names:
        return None
    if not dataset.is_virtual:
        check_claim(dataset.shape, dataset.dtype.itemsize, dataset.id.get_storage_size(), True)
    return dataset


def write_hdf5(file: Path, arrays: dict[str, Array]) -> None:
    # The library meets a full disk in its destructors, which only print the error.
    image = io.BytesIO()
    with library("h5py").File(image, "w") as root:
        root.update(arrays)
    file.write_bytes(image.getbuffer())
