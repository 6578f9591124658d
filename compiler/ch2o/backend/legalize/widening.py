"""Runs a node in another dtype, where it has no kernel for its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ch2o.backend.legalize.kernels import KERNELS
from ch2o.backend.legalize.terms import Term, emit, repeat
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64, Node, Type, Value

import numpy as np
import onnx

_NARROWEST_FIRST = [np.dtype(code) for code in "u1 i4 i8 f4 f8".split()]
_ORDERING = frozenset({"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Unique"})
_SIGN_BIT = np.uint64(2**63)


def widen(node: Node) -> Sequence[Value] | None:
    if node.op not in KERNELS or node.op.startswith("Scatter") and not _reduces(node):
        return None
    data = 1 if node.op == "Where" else 0
    dtype = node.inputs[data].dtype
    if dtype in KERNELS[node.op]:
        return None
    wide = _substitute(node.op, dtype)
    shifted = dtype == np.uint64 and node.op in _ORDERING  # int64 then has the same order

    schema = onnx.defs.get_schema(node.op, 18)
    variable = schema.inputs[data].type_str

    def follows_data(value: Value | None, formals: Sequence[Any], position: int) -> bool:
        if value is None or value.dtype != dtype:
            return False
        is_number = dtype.kind == "f" or node.op == "Pow"  # and not an index or a size
        return is_number or formals[min(position, len(formals) - 1)].type_str == variable

    def there(x: Term) -> Value:
        return (x + _SIGN_BIT if shifted else x).cast(wide).value

    def back(y: Term) -> Value:
        if y.value.sequence:
            return _cast_each(y, dtype).value
        return (y.cast(dtype) + _SIGN_BIT if shifted else y.cast(dtype)).value

    inputs = [
        there(Term(value)) if follows_data(value, schema.inputs, i) else value
        for i, value in enumerate(node.inputs)
    ]
    changed = [
        follows_data(value, schema.outputs, i) or value.sequence
        for i, value in enumerate(node.outputs)
    ]
    types = [
        value.type._replace(dtype=wide) if change else value.type
        for value, change in zip(node.outputs, changed)
    ]
    attributes = {name: wide if name == "dtype" else v for name, v in node.attributes.items()}
    outputs = current().emit(node.op, inputs, types, **attributes)
    return [back(Term(value)) if change else value for value, change in zip(outputs, changed)]


def _reduces(node: Node) -> bool:
    return node.attributes.get("reduction") not in (None, "none")


def _substitute(op: str, dtype: np.dtype) -> np.dtype:
    if op == "NonZero":
        return BOOL
    offered = [each for each in _NARROWEST_FIRST if each in KERNELS[op]]
    if dtype == np.uint64 and INT64 in offered:
        return INT64  # the same bits
    for each in offered:
        if np.can_cast(dtype, each):
            return each
    if dtype == FLOAT64:
        current().warn(f"{op} has no float64 kernel in onnxruntime, so it is computed in float32")
    return FLOAT32


def _cast_each(items: Term, dtype: np.dtype) -> Term:
    result = items.value.type._replace(dtype=dtype)

    def step(i: Term, done: Term) -> list[Term]:
        item = emit("SequenceAt", [items, i], Type(items.dtype, items.shape))
        return [emit("SequenceInsert", [done, item.cast(dtype)], result)]

    count = emit("SequenceLength", [items], Type(INT64, ()))
    return repeat(count, [emit("SequenceEmpty", [], result, dtype=dtype)], step)
