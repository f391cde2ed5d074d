"""HDF5 files."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from . import ismrmrd
from .formats import Refusal, check_claim, check_size, choose, library

# HDF5 long had no complex type, so each program names the two parts in its own way.
_PARTS = [("r", "i"), ("re", "im"), ("real", "imag"), ("real", "imaginary")]


def _is_complex(dtype: np.dtype[Any]) -> bool:
    names = dtype.names or ()
    return tuple(map(str.lower, names)) in _PARTS and all(dtype[n].kind in "iuf" for n in names)


def holds_numbers(item: Any) -> bool:
    dtype = getattr(item, "dtype", None)
    numeric = dtype is not None and (dtype.kind in "biufc" or _is_complex(dtype))
    return numeric and hasattr(item, "shape")  # A named type has a dtype too.


def follow(group: Any, name: str) -> Any:
    """None if there is nothing of this name, or a link that leads nowhere or to itself."""
    try:
        return group[name]
    except (KeyError, RuntimeError, OSError, ValueError):
        return None


def find_datasets(root: Any) -> dict[str, Any]:
    """The datasets of numbers that links of any kind lead to, each under its shortest path."""
    found, seen, groups = {}, {root}, [("", root)]
    for prefix, group in groups:
        for key in group:
            if (item := follow(group, key)) is None or item in seen:
                continue
            seen.add(item)
            if holds_numbers(item):
                found[f"{prefix}{key}"] = item
            elif hasattr(item, "keys"):
                groups.append((f"{prefix}{key}/", item))
    return found


def _pick(root: Any, name: str | None, also: Sequence[str] = ()) -> Any:
    """The dataset of this name, or the only one. `also` are further names to suggest."""
    if name is not None:
        item = root
        for key in filter(None, name.split("/")):
            group, item = item, follow(item, key) if hasattr(item, "keys") else None
            if item is None and hasattr(group, "keys") and key in list(group):
                link = group.get(key, getlink=True)
                place = f" in {link.filename}" if hasattr(link, "filename") else ""
                raise Refusal(f"{key!r} is a link to {link.path}{place}, which cannot be opened")
        if holds_numbers(item):
            return item
        if hasattr(item, "dtype"):
            raise Refusal(f"{name!r} holds values of type {item.dtype}, and no array of numbers")
    datasets = find_datasets(root)
    return datasets[choose([*also, *datasets], name)]


def _virtual_sources(dataset: Any) -> Iterator[tuple[Path, str]]:
    """The file and the name of each part of a virtual dataset, looked for as the library does."""
    if not dataset.is_virtual:
        return
    own, plist = Path(dataset.file.filename), dataset.id.get_create_plist()
    prefixes = os.getenv("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(own.parent)).split(":")
    folders = [*map(Path, filter(None, prefixes)), own.parent, Path(), own.resolve().parent]
    for i in range(plist.get_virtual_count()):
        file, name = plist.get_virtual_filename(i), plist.get_virtual_dsetname(i)
        if "%b" not in file + name:  # Otherwise, a series that is as long as there are files.
            given = own.absolute() if file == "." else Path(file.replace("%%", "%"))
            places = [folder / part for part in (given, given.name) for folder in folders]
            yield next(filter(os.path.exists, places), given), name.replace("%%", "%")


def linked_files(file: Path) -> list[Path]:
    """The files in which this one's datasets keep their values."""
    files = []
    with library("h5py").File(file, "r") as root:
        for dataset in find_datasets(root).values():
            files.append(Path(dataset.file.filename))
            files += [source for source, _ in _virtual_sources(dataset)]
            files += [Path(raw) for raw, _, _ in dataset.external or ()]
    return files


def _check(dataset: Any, mapped: bool = False) -> None:
    if not dataset.is_virtual:
        stored = dataset.id.get_storage_size()
        return check_claim(dataset.shape, dataset.dtype.itemsize, stored, mapped)
    check_size(dataset.shape, dataset.dtype.itemsize, mapped=mapped)
    # The library would fill in for a missing part, and say nothing.
    for file, name in dict.fromkeys(_virtual_sources(dataset)):
        if file.exists():
            with library("h5py").File(file, "r") as root:
                if follow(root, name) is not None:
                    continue
        raise Refusal(
            f"its virtual dataset {dataset.name} needs {name} in {file}, which is missing"
        )


def read_dataset(dataset: Any) -> Array:
    if dataset.shape is None:
        raise Refusal(f"its dataset {dataset.name} is null")
    _check(dataset)
    array = np.asarray(dataset[()])
    if not array.dtype.names:
        return array
    real, imag = (array[name] for name in array.dtype.names)
    result = np.empty(array.shape, np.result_type(real, imag, np.complex64))
    result.real, result.imag = real, imag
    return result


def read_hdf5(file: Path, name: str | None) -> Array:
    with library("h5py").File(file, "r") as root:
        raw = ismrmrd.names(root)
        chosen = ismrmrd.default_name(root) if name is None else name.lstrip("/")
        if chosen is not None and chosen in raw:
            return ismrmrd.read(root, chosen)
        return read_dataset(_pick(root, chosen, raw))


def open_hdf5(file: Path, name: str | None) -> Any:
    """A dataset, which keeps its file open; or None if it has to be assembled in memory."""
    root = library("h5py").File(file, "r")
    raw = ismrmrd.names(root)
    chosen = ismrmrd.default_name(root) if name is None else name.lstrip("/")
    if chosen in raw:
        return None
    dataset = _pick(root, chosen, raw)
    if dataset.shape is None or dataset.dtype.names:
        return None
    _check(dataset, mapped=True)
    return dataset


def write_hdf5(file: Path, arrays: dict[str, Array]) -> None:
    # The library meets a full disk in its destructors, which only print the error.
    image = io.BytesIO()
    with library("h5py").File(image, "w") as root:
        root.update(arrays)
    file.write_bytes(image.getbuffer())
