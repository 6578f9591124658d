"""Nests a graph's flat outputs as the Python code returned them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence

from ch2o_runtime.arguments import PyValue
from ch2o_runtime.portable import unflattened
from ch2o_runtime.signature import EachSpec, OneOfSpec, Spec, leaves

import numpy as np

Assembler = Callable[[Sequence[PyValue]], PyValue]


def builder(spec: Spec, positions: Mapping[str, int]) -> Assembler:
    """A function from the outputs, each at its name's position, to the result."""
    match spec["kind"]:
        case "tensor" | "sequence" | "opaque":
            return operator.itemgetter(positions[spec["name"]])
        case "scalar" | "numbers":
            position = positions[spec["name"]]
            return lambda outputs: outputs[position].tolist()
        case "label":
            position, labels = positions[spec["name"]], spec["labels"]
            return lambda outputs: labels[outputs[position]]
        case "joined":
            parts, separator = builder(spec["parts"], positions), spec["separator"]
            return lambda outputs: separator.join(parts(outputs))
        case "constant":
            value = spec["value"]
            return lambda outputs: value
        case "tuple" | "list":
            items = [builder(item, positions) for item in spec["items"]]
            make: PyValue = list if spec["kind"] == "list" else tuple
            if "fields" in spec:
                named: PyValue = collections.namedtuple
                make = named("Result", spec["fields"], rename=True)._make
            return lambda outputs: make([item(outputs) for item in items])
        case "dict":
            entries = [(key, builder(item, positions)) for key, item in spec["items"]]
            return lambda outputs: {key: item(outputs) for key, item in entries}
        case "each":
            return _each_builder(spec, positions)
        case "one_of":
            return _one_of_builder(spec, positions)
    raise ValueError(f"unknown kind {spec['kind']!r}")


def _each_builder(spec: EachSpec, positions: Mapping[str, int]) -> Assembler:
    names = list(dict.fromkeys(leaf["name"] for leaf in leaves(spec)))
    columns = [positions[name] for name in names]
    inner = {name: i for i, name in enumerate(names)}
    item, make = builder(spec["item"], inner), _CONTAINERS[spec["container"]]
    if "count" in spec:
        return lambda outputs: make(item(()) for _ in range(outputs[columns[0]]))
    flattened = [(inner[e["name"]], inner[e["shapes"]]) for e in spec.get("flattened", ())]

    def build(outputs: Sequence[PyValue]) -> PyValue:
        own = [outputs[column] for column in columns]
        for values, shapes in flattened:
            own[values] = list(map(unflattened, own[values], own[shapes]))
        return make(map(item, zip(*own)))

    return build


def _key(value: PyValue) -> PyValue:
    """A NumPy scalar leaves the graph as an array, which cannot be hashed."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_key, value))
    return value[()] if isinstance(value, np.ndarray) else value


_CONTAINERS: dict[str, Callable[[Iterator[PyValue]], PyValue]] = {
    "list": list,
    "tuple": tuple,
    "dict": lambda pairs: {_key(key): value for key, value in pairs},
}


def _one_of_builder(spec: OneOfSpec, positions: Mapping[str, int]) -> Assembler:
    options = [
        (
            None if each["when"] is None else positions[each["when"]],
            builder(each["spec"], positions),
        )
        for each in spec["options"]
    ]
    return lambda outputs: next(
        build(outputs) for when, build in options if when is None or outputs[when]
    )
