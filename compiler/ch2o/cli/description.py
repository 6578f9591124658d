"""Describes a compiled model: its Python signature, its pins and its graph."""

from __future__ import annotations

import collections
from typing import TypedDict

from ch2o.backend.saving import graphs, signature_entry, weight_bytes
from ch2o.cli.console import count
from ch2o_runtime import signature as signatures
from ch2o_runtime.signature import Minimum, Parameter, Pin, Signature, StateEntry, describe

import onnx


class Summary(TypedDict):
    signature: Signature | None
    inputs: dict[str, str]
    outputs: dict[str, str]
    opset: int | None
    ir_version: int
    operators: dict[str, int]
    weight_bytes: int


def summarize(model: onnx.ModelProto) -> Summary:
    entry = signature_entry(model)
    operators = collections.Counter(n.op_type for graph in graphs(model.graph) for n in graph.node)
    stored = {tensor.name for tensor in model.graph.initializer}
    return {
        "signature": signatures.parse(entry.value) if entry else None,
        "inputs": {v.name: _type(v.type) for v in model.graph.input if v.name not in stored},
        "outputs": {value.name: _type(value.type) for value in model.graph.output},
        "opset": next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None),
        "ir_version": model.ir_version,
        "operators": dict(operators.most_common()),
        "weight_bytes": weight_bytes(model),
    }


def signature_lines(signature: Signature | None) -> list[str]:
    if signature is None:
        return ["not compiled by ch2o"]
    parameters = [_parameter(each) for each in signature["parameters"]]
    return [
        *section("arguments", parameters),
        *section("result", [describe(signature["result"])]),
        *section("state", [_state(each) for each in signature["state"]]),
        *section("pins", [_pin(each) for each in signature["pins"]] or ["none"]),
        *section("least sizes", [_minimum(each) for each in signature.get("minimums", [])]),
        *section("quantised", [signature["quantize"]] if "quantize" in signature else []),
    ]


def graph_lines(summary: Summary) -> list[str]:
    operators = ", ".join(f"{number} {name}" for name, number in summary["operators"].items())
    return [
        *section("graph inputs", [f"{name}: {kind}" for name, kind in summary["inputs"].items()]),
        *section("graph outputs", [f"{name}: {kind}" for name, kind in summary["outputs"].items()]),
        *section("graph", [size_line(summary), operators]),
    ]


def size_line(summary: Summary) -> str:
    nodes, size = count(sum(summary["operators"].values()), "node"), summary["weight_bytes"]
    weights = f"{size / 1e6:,.1f} MB" if size >= 1e5 else count(size, "byte")
    return f"{nodes}, {weights} of weights, opset {summary['opset']}, IR {summary['ir_version']}"


def section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {line}" for line in lines)] if lines else []


def _parameter(parameter: Parameter) -> str:
    optional = ", which may be left out" if parameter.get("default") else ""
    return f"{parameter['name']}: {describe(parameter['spec'])}{optional}"


def _state(state: StateEntry) -> str:
    return f"{state['name']}: in as {state['input']}, out as {state['output']}"


def _pin(pin: Pin) -> str:
    part = f"axis {pin['axis']}" if pin["what"] == "axis" else f"the {pin['what']}"
    cause = "on request" if pin["source"] == "requested" else f"by {pin['source']}"
    return f"{part} of {pin['input']} is {pin['value']}, pinned {cause}"


def _minimum(least: Minimum) -> str:
    return "axis {axis} of {input} is {value} or more, for {source}".format_map(least)


def _type(kind: onnx.TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"sequence of {_type(kind.sequence_type.elem_type)}"
    if not kind.HasField("tensor_type"):
        return str(kind.WhichOneof("value"))
    tensor = kind.tensor_type
    sizes = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim
    ]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = sizes if tensor.HasField("shape") else None
    return describe({"kind": "tensor", "name": "", "dtype": dtype.name, "shape": shape})
