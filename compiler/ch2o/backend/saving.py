"""Writes models so that a failure or a kill leaves the earlier file whole."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ch2o_runtime import signature

import onnx

FIRST_STATE = "first state"  # the `doc_string` of an initializer that holds one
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
        model = onnx.load(os.fspath(path), "protobuf", load_external_data=False)
    except OSError:
        raise
    except Exception:  # protobuf and onnx each have their own
        model = onnx.ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise OSError(errno.EINVAL, "Not an ONNX model, or truncated or corrupt", os.fspath(path))
    if with_weights:
        try:
            with _spelt_in_unicode(Path(path).resolve().parent) as folder:
                onnx.load_external_data_for_model(model, folder)
        except (onnx.checker.ValidationError, ValueError) as error:
            raise OSError(errno.EINVAL, f"Bad external data: {error}", os.fspath(path)) from None
    return model


@contextlib.contextmanager
def _spelt_in_unicode(folder: Path) -> Iterator[str]:
    """A path to a folder that onnx's C++ can take."""
    if str(folder).isprintable():
        yield str(folder)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            os.symlink(folder, link := os.path.join(scratch, "link"))
            yield link


def data_files(path: str | os.PathLike[str]) -> set[Path]:
    """The files that hold a model's external data."""
    tensors = read(path, with_weights=False).graph.initializer
    names = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return {Path(path).resolve().parent / name for name in names}


def signature_entry(model: onnx.ModelProto) -> onnx.StringStringEntryProto | None:
    return next((each for each in model.metadata_props if each.key == signature.KEY), None)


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
    has_state = any(each.doc_string == FIRST_STATE for each in model.graph.initializer)
    return has_state or weight_bytes(model) > _INLINE_LIMIT


def fits_in_signature(model: onnx.ModelProto, size: int) -> bool:
    """Whether the file has room for so many bytes of arrays, as base64."""
    inline = 0 if needs_external_data(model) else weight_bytes(model)
    return inline + size * 4 // 3 <= _INLINE_LIMIT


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
    _locate_first_state(path)


def _locate_first_state(path: Path) -> None:
    """Say in the signature where its arrays lie, since the runtime cannot parse a graph."""
    model = read(path, with_weights=False)
    places = {
        tensor.name: {each.key: each.value for each in tensor.external_data}
        for tensor in model.graph.initializer
        if tensor.doc_string == FIRST_STATE
    }
    if places and (entry := signature_entry(model)):
        described = signature.parse(entry.value)
        for state in described["state"]:
            initial = state["initial"]
            for array in initial if isinstance(initial, list) else [initial]:
                if "initializer" in array:
                    place = places[array["initializer"]]
                    array["location"], array["offset"] = place["location"], int(place["offset"])
        entry.value = json.dumps(described)
        path.write_bytes(model.SerializeToString())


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
    fresh = {data.name for data in _own_data_files(staged)}
    stale = [data for data in _own_data_files(target) if data.name not in fresh]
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


def _own_data_files(model: Path) -> list[Path]:
    pattern = re.compile(re.escape(model.name) + r"\.[0-9a-f]{16}\.data")
    beside = [path for path in model.parent.iterdir() if pattern.fullmatch(path.name)]
    contents = model.read_bytes() if beside and model.exists() else b""
    return [path for path in beside if os.fsencode(path.name) in contents]
