"""Reads arrays from .npy, .npz and HDF5 files, told apart by their contents. Never unpickles."""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from ch2o.cli.console import Failure

import numpy as np

# A reader gives None for an entry that holds no array: an empty dataset, or a pickled object.
Archive = dict[str, Callable[[], np.ndarray | None]]

_NPY, _ZIP, _HDF5, _PICKLE = b"\x93NUMPY", b"PK", b"\x89HDF", b"\x80"


def read_npy(path: str) -> np.ndarray:
    if not _start(path).startswith(_NPY):
        raise Failure(f"{path} is not a .npy file")
    with _reading(path), open(path, "rb") as stream:
        array = _read_array(stream)
    if array is None:
        raise Failure(f"{path} holds pickled objects, and ch2o never unpickles")
    return array


@contextlib.contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    """The entries of an npz or HDF5 file, each read when it is asked for."""
    start = _start(path)
    if start.startswith(_PICKLE):
        raise Failure(
            f"{path} is a pickle, and ch2o never unpickles. If you trust it, load it in Python "
            "and write it again with chainer.serializers.save_npz"
        )
    if not start.startswith((_ZIP, _HDF5)):
        raise Failure(f"{path} is {'neither an npz nor an HDF5 file' if start else 'empty'}")
    with contextlib.ExitStack() as scope:
        with _reading(path):
            entries = (_zip_entries if start.startswith(_ZIP) else _hdf5_entries)(path, scope)
        yield {name: _reading(f"{name} in {path}")(read) for name, read in entries.items()}


def _start(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(8)


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (Failure, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, NumPy and h5py each have their own
        raise Failure(f"{what} is truncated or corrupt: {error}") from None


def _read_array(stream: IO[bytes]) -> np.ndarray | None:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            return None
        raise
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _zip_entries(path: str, scope: contextlib.ExitStack) -> dict[str, Any]:
    archive = scope.enter_context(zipfile.ZipFile(path))

    def read(member: str) -> np.ndarray | None:
        with archive.open(member) as stream:
            return _read_array(stream)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if not members:
        raise Failure(f"{path} is a zip archive with no arrays in it")
    return {member.removesuffix(".npy"): lambda m=member: read(m) for member in members}


def _hdf5_entries(path: str, scope: contextlib.ExitStack) -> dict[str, Any]:
    try:
        import h5py
    except ImportError:
        raise Failure(f"{path} is an HDF5 file: run `pip install h5py` to read it") from None
    entries = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            entries[name] = lambda: None if item.shape is None else np.asarray(item)

    scope.enter_context(h5py.File(path, "r")).visititems(note)
    return entries
