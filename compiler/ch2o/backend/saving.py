"""Writes models so that a failure or a kill leaves the earlier file whole."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

# Protocol buffers end at 2 GiB; the margin is for the nodes.
_INLINE_LIMIT = 2**31 - 2**26
_LENGTH_FOLLOWS = 2  # the wire type of a nested message


def save(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    """Write a model atomically. Past 2 GB its weights go into a `.data` file beside it."""
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"save takes an onnx.ModelProto, then a path, not {type(model).__name__}")
    target = Path(os.path.realpath(path))
    with staging(target) as folder:
        write_model(model, folder / target.name)
        publish_model(folder / target.name, target)


def read(path: str | os.PathLike[str], *, with_weights: bool = True) -> onnx.ModelProto:
    """Without `with_weights`, the weights that are in a `.data` file stay there."""
    try:
        model = onnx.load(os.fspath(path), "protobuf", load_external_data=with_weights)
    except OSError:
        raise
    except Exception:  # protobuf and onnx each have their own
        model = onnx.ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise OSError(errno.EINVAL, "Not an ONNX model, or truncated or corrupt", os.fspath(path))
    return model


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph and its subgraphs at every depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def weight_bytes(model: onnx.ModelProto) -> int:
    total = 0
    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            size = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            for length in tensor.dims:
                size *= length
            total += size
    return total


def weights_digest(model: onnx.ModelProto) -> str:
    digest = hashlib.sha256()
    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            digest.update(tensor.raw_data or tensor.SerializeToString())
    return digest.hexdigest()[:16]


def needs_external_data(model: onnx.ModelProto) -> bool:
    return weight_bytes(model) > _INLINE_LIMIT


@contextlib.contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A scratch folder beside `target`, from which a file moves into place in one step."""
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(target))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ch2o-", dir=target.parent) as folder:
            yield Path(folder)
    except OSError as error:  # name the file that the user asked for, not the scratch one
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None


def write_model(model: onnx.ModelProto, path: Path) -> None:
    if not needs_external_data(model):
        with path.open("wb") as stream:
            stream.writelines(_serialised(model))
        return
    import onnx_ir  # slow to import, and rarely needed

    # The name depends on the weights, so the data of the model being replaced is never touched.
    data = f"{path.name}.{weights_digest(model)}.data"
    onnx_ir.save(onnx_ir.from_proto(model), path, "protobuf", external_data=data)


def _serialised(message: onnx.ModelProto | onnx.GraphProto) -> Iterator[bytes]:
    """A model's bytes, a weight at a time. Making them at once takes twice their size in memory."""
    for field, value in message.ListFields():
        if field.name == "graph":
            yield _varint(field.number << 3 | _LENGTH_FOLLOWS)
            yield _varint(sum(map(len, _serialised(value))))
            yield from _serialised(value)
        elif field.name == "initializer":
            for data in (tensor.SerializeToString() for tensor in value):
                yield _varint(field.number << 3 | _LENGTH_FOLLOWS) + _varint(len(data))
                yield data
        else:
            yield type(message)(**{field.name: value}).SerializeToString()


def _varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def publish_model(staged: Path, target: Path) -> None:
    """Move a model into place after its data, then drop the data that only the old one used."""
    fresh = {data.name for data in _data_files(staged)}
    stale = [data for data in _data_files(target) if data.name not in fresh]
    for name in fresh:
        publish(staged.with_name(name), target.with_name(name))
    publish(staged, target)
    for data in stale:
        data.unlink()


def publish(staged: Path, target: Path) -> None:
    with open(staged, "rb+") as stream:
        os.fsync(stream.fileno())
    if target.exists():
        shutil.copymode(target, staged)
    os.replace(staged, target)


def _data_files(model: Path) -> list[Path]:
    pattern = re.compile(re.escape(model.name) + r"\.[0-9a-f]{16}\.data")
    beside = [path for path in model.parent.iterdir() if pattern.fullmatch(path.name)]
    contents = model.read_bytes() if beside and model.exists() else b""
    return [path for path in beside if os.fsencode(path.name) in contents]
