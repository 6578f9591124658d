"""Opens onnxruntime's sessions, and remembers enough to open one again in another process."""

from __future__ import annotations

import ctypes
import dataclasses
import os
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from ch2o_runtime.errors import Error, explain

import onnxruntime

ONLY_FATAL = 4  # onnxruntime would also log each failure that it raises
_OLDEST_TRUSTED = 1, 32  # the release of onnxruntime whose faults the compiler works around
_LARGE_LOAD_SECONDS = 0.1  # a shorter load frees too little to look for
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


@runtime_checkable
class _Proto(Protocol):
    """An `onnx.ModelProto`. The runtime does not need the `onnx` package."""

    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto
Providers = Sequence[str | tuple[str, Mapping[str, object]]]


@dataclasses.dataclass(frozen=True)
class Origin:
    """A model as a file, as bytes, or as both. Its external data lies beside the file."""

    providers: Providers
    file: Path | None = None
    stamp: tuple[int, ...] = ()  # tells whether the file has been replaced
    contents: bytes | None = None

    def with_contents(self) -> Origin:
        if self.file is None or self.contents is not None:
            return self
        try:
            contents = self.file.read_bytes()
            if _stamp(self.file) == self.stamp:
                return dataclasses.replace(self, contents=contents)
        except OSError as error:
            raise Error(f"cannot read {self.file}: {error.strerror}") from None
        raise Error(f"{self.file} has changed since it was loaded: load it again")

    def open(
        self, options: onnxruntime.SessionOptions, threads: int | None = None, lent: bool = False
    ) -> onnxruntime.InferenceSession:
        """Options that the caller has `lent` cannot be copied, so changes to them are undone."""
        source: str | bytes | None = self.contents
        if self.file is not None and source is None:
            try:
                source = os.fsencode(self.file).decode()
            except UnicodeDecodeError:  # onnxruntime takes only paths in UTF-8
                return self.with_contents().open(options, threads, lent)
        elif self.file is not None:
            options.add_session_config_entry(_DATA_FOLDER, os.fsencode(self.file.parent))
        earlier, start = options.intra_op_num_threads, time.thread_time()
        try:
            options.intra_op_num_threads = threads or earlier
            session = onnxruntime.InferenceSession(source, options, self.providers)
        except Exception as failure:
            cause = explain(failure)
            if "protobuf parsing failed" in cause.lower() or "graph was found" in cause.lower():
                cause = "it is not an ONNX model, or it is truncated or corrupt"
            raise Error(f"cannot load {self.file or 'the model'}: {cause}") from None
        finally:
            options.intra_op_num_threads = earlier
            if lent and self.file and self.contents:
                options.add_session_config_entry(_DATA_FOLDER, "")
        session.disable_fallback()
        if time.thread_time() - start > _LARGE_LOAD_SECONDS:
            _give_back_memory()
        return session


def _give_back_memory() -> None:
    """Loading copies the weights, and glibc keeps the freed copies: as much again as the model."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def open_session(
    model: Source,
    threads: int | None,
    providers: Providers | None,
    options: onnxruntime.SessionOptions | None,
) -> tuple[onnxruntime.InferenceSession, Origin]:
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_TRUSTED:
        warnings.warn(
            f"onnxruntime {onnxruntime.__version__} is known to give wrong answers for some "
            f"graphs, without an error: install {'.'.join(map(str, _OLDEST_TRUSTED))} or later",
            RuntimeWarning,
            stacklevel=3,
        )
    lent = options is not None
    if options is None:
        options = options_from({"log_severity_level": ONLY_FATAL})
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise Error(f"threads must be a positive integer, not {threads!r}")
    providers = list(providers or ["CPUExecutionProvider"])
    available = onnxruntime.get_available_providers()
    for provider in providers:
        # onnxruntime would fall back to the CPU with only a warning.
        if (name := provider if isinstance(provider, str) else provider[0]) not in available:
            raise Error(f"provider {name!r} is not available: onnxruntime has {available}")

    if not isinstance(model, str | os.PathLike):
        origin = Origin(providers, contents=_serialised(model))
        return origin.open(options, threads, lent), origin
    if not os.path.isfile(path := os.fsdecode(model)):
        raise Error(f"cannot load {path}: no such file")
    origin = Origin(providers, Path(path).resolve(), _stamp(path))
    try:
        return origin.open(options, threads, lent), origin
    except Error:
        if not os.path.islink(path):
            raise
    # In a cache of downloads, the data lies beside the link and not beside its target.
    origin = dataclasses.replace(origin, file=Path(path).absolute())
    return origin.open(options, threads, lent), origin


def settings_of(options: onnxruntime.SessionOptions) -> dict[str, object]:
    """Its attributes. onnxruntime cannot list what its `add_` methods have added."""
    members = vars(onnxruntime.SessionOptions).items()
    return {name: getattr(options, name) for name, m in members if getattr(m, "fset", None)}


def options_from(settings: Mapping[str, object]) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return options


def _stamp(path: str | Path) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _serialised(model: bytes | bytearray | memoryview | _Proto) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, _Proto):
        raise Error(f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return model.SerializeToString()
    except Exception as failure:
        raise Error(
            f"cannot serialise the model ({failure}): "
            "past 2 GB, write it with ch2o.save and load the file"
        ) from None
