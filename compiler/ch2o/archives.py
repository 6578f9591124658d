"""Reads arrays from .npy, .npz and HDF5 files, and finds a model's weights among a file's entries.

A file's format is told by its contents. Nothing is unpickled.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO

import numpy as np

# A reader gives None for an entry that holds no array: an empty dataset, or a pickled object.
Archive = dict[str, Callable[[], np.ndarray | None]]

_NPY, _ZIP, _HDF5, _PICKLE = b"\x93NUMPY", b"PK", b"\x89HDF", b"\x80"
_SHOWN_NAMES = 6


class BadFile(Exception):
    """A file does not hold what it should, for a reason that the message gives in full."""


def read_npy(path: str) -> np.ndarray:
    if not first_bytes(path).startswith(_NPY):
        raise BadFile(f"{path} is not a .npy file")
    with reading(path), open(path, "rb") as stream:
        array = _read_array(stream)
    if array is None:
        raise BadFile(f"{path} holds pickled objects, and ch2o never unpickles")
    return array


@contextlib.contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    """The entries of an npz or HDF5 file, each read when it is asked for."""
    start = first_bytes(path)
    if start.startswith(_PICKLE):
        raise BadFile(
            f"{path} is a pickle, and ch2o never unpickles. If you trust it, load it in Python "
            "and write it again with chainer.serializers.save_npz"
        )
    if not start.startswith(_ZIP) and not _is_hdf5(path):
        raise BadFile(f"{path} is {'neither an npz nor an HDF5 file' if start else 'empty'}")
    with contextlib.ExitStack() as scope:
        with reading(path):
            entries = (_zip_entries if start.startswith(_ZIP) else _hdf5_entries)(path, scope)
        yield {name: reading(f"{name} in {path}")(read) for name, read in entries.items()}


def _is_hdf5(path: str) -> bool:
    """Its signature is at the start, or after a user block of 512 bytes times a power of two."""
    with open(path, "rb") as stream:
        offset = 0
        while (found := stream.read(len(_HDF5))) not in (_HDF5, b""):
            offset = stream.seek(2 * offset or 512)
    return bool(found)


def first_bytes(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(16)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # each library that reads a format has its own
        raise BadFile(f"{what} is truncated or corrupt: {error}") from None


def _read_array(stream: IO[bytes]) -> np.ndarray | None:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            return None
        raise
    return np.asarray(array, array.dtype.newbyteorder("="))


def _zip_entries(path: str, scope: contextlib.ExitStack) -> Archive:
    archive = scope.enter_context(zipfile.ZipFile(path))

    def read(member: str) -> np.ndarray | None:
        with archive.open(member) as stream:
            return _read_array(stream)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if not members:
        raise BadFile(f"{path} is a zip archive with no arrays in it")
    return {member.removesuffix(".npy"): functools.partial(read, member) for member in members}


def _hdf5_entries(path: str, scope: contextlib.ExitStack) -> Archive:
    try:
        import h5py
    except ImportError:
        raise BadFile(f"{path} is an HDF5 file: run `pip install h5py` to read it") from None
    entries: Archive = {}

    def read(dataset: h5py.Dataset) -> np.ndarray | None:
        return None if dataset.shape is None else np.asarray(dataset)

    def visit(prefix: str, group: h5py.Group, above: list[h5py.Group]) -> None:
        # `visititems` would give a linked array under only one of its names.
        for name, item in group.items():
            if isinstance(item, h5py.Dataset):
                entries[prefix + name] = functools.partial(read, item)
            elif isinstance(item, h5py.Group) and item not in above:
                visit(f"{prefix}{name}/", item, [*above, item])

    file = scope.enter_context(h5py.File(path, "r"))
    visit("", file, [file["/"]])
    return entries


def find_prefix(
    wanted: Collection[str],
    stored: Iterable[str],
    separator: str,
    fits: Callable[[str], bool],
    path: str,
) -> str:
    """The one prefix under which the most names are found. Of several, the one that `fits`."""
    found: collections.Counter[str] = collections.Counter()
    for name in stored:
        for start in [0, *(i + 1 for i, letter in enumerate(name) if letter == separator)]:
            found[name[:start]] += name[start:] in wanted
    most = max(found.values(), default=0)
    if not most:
        return ""
    best = sorted(prefix for prefix, number in found.items() if number == most)
    if len(best) == 1:
        return best[0]
    fitting = list(filter(fits, best))
    if len(fitting) > 1:
        choices = some(prefix or separator for prefix in fitting)
        raise BadFile(f"{path} has this model's weights under {choices}: choose with --prefix")
    return (fitting or best)[0]


def check_names(
    missing: Collection[str],
    known: Collection[str],
    stored: Collection[str],
    prefix: str,
    path: str,
) -> None:
    """Refuse a file that lacks weights, and warn of those under `prefix` that are not `known`."""
    under = {name for name in stored if name.startswith(prefix)}
    if missing:
        lacking = some(prefix + name for name in missing)
        raise BadFile(f"{path} lacks {lacking}\n  it has {some(under or stored) or 'no arrays'}")
    if unused := {name.removeprefix(prefix) for name in under}.difference(known):
        warnings.warn(f"the model has no place for {some(unused)} in {path}", stacklevel=3)


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _SHOWN_NAMES
    return ", ".join(ordered[:_SHOWN_NAMES]) + (f" and {more} more" if more > 0 else "")
