"""How a portable graph differs for its caller: lists are two tensors, and failures a status."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ch2o_runtime.arguments import Feed, PyValue
from ch2o_runtime.errors import Error
from ch2o_runtime.signature import ListEntry, Signature

import numpy as np


def with_tensors(lists: Sequence[ListEntry], values: Feed) -> Feed:
    """Inputs or outputs by name, with each list as its values and its sizes."""
    values = dict(values)
    for entry in lists:
        if entry["name"] in values:
            values[entry["name"]], values[entry["sizes"]] = _joined(entry, values[entry["name"]])
    return values


def with_lists(lists: Sequence[ListEntry], values: Feed) -> Feed:
    """The inverse of `with_tensors`, which leaves the sizes in place."""
    present = [entry for entry in lists if entry["name"] in values]
    return values | {e["name"]: _items(e, values[e["name"]], values[e["sizes"]]) for e in present}


def _joined(entry: ListEntry, items: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    shape = entry["shape"] or []
    if entry["form"] == "lengths":
        nothing = np.zeros(
            [0, *(size for size in shape[1:] if isinstance(size, int))], entry["dtype"]
        )
        return np.concatenate([nothing, *items]), np.array(list(map(len, items)), np.int64)
    values = np.concatenate([np.zeros(0, entry["dtype"]), *map(np.ravel, items)])
    shapes = np.array([np.shape(item) or [1] for item in items], np.int64)
    return values, shapes.reshape(len(items), len(shape) or 1)


def _items(entry: ListEntry, values: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    if entry["form"] == "lengths":
        return np.split(values, np.cumsum(sizes))[:-1]
    return unflattened(values, sizes.tolist() if entry["shape"] else [[]] * len(sizes))


def unflattened(values: np.ndarray, shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """The arrays of these shapes whose elements a vector holds in turn."""
    parts = np.split(values, np.cumsum(list(map(math.prod, shapes)), dtype=int))
    return [part.reshape(shape) for part, shape in zip(parts, shapes)]


def check_status(signature: Signature, outputs: Mapping[str, PyValue]) -> None:
    """Raise the error that a portable graph's outputs report, if they report one."""
    messages, guard = signature.get("failures"), signature["guard"]
    if messages and guard and (status := int(np.ravel(outputs[guard])[0])):
        is_known = 0 < status <= len(messages)
        raise Error(messages[status - 1] if is_known else f"the run failed with status {status}")
