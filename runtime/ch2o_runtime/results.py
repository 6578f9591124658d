"""Nests a graph's flat outputs as the Python code returned them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Mapping, Sequence

from ch2o_runtime.arguments import PyValue
from ch2o_runtime.signature import EachSpec, OneOfSpec, Spec, leaves

Assembler = Callable[[Sequence[PyValue]], PyValue]


def builder(spec: Spec, positions: Mapping[str, int]) -> Assembler:
    """A function from the outputs, each at its name's position, to the result."""
    match spec["kind"]:
        case "tensor" | "sequence" | "opaque":
            return operator.itemgetter(positions[spec["name"]])
        case "scalar" | "numbers":
            position = positions[spec["name"]]
            return lambda outputs: outputs[position].tolist()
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
    names = list(dict.fromkeys(leaf["name"] for leaf in leaves(spec["item"])))
    columns = [positions[name] for name in names]
    item = builder(spec["item"], {name: i for i, name in enumerate(names)})
    make = tuple if spec["container"] == "tuple" else list
    return lambda outputs: make(map(item, zip(*[outputs[column] for column in columns])))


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
