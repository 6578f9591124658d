"""Runs a node in another dtype, where it has no kernel for its own."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.backend.legalize.kernels import KERNELS
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64, Node, Type, Value
from ch2o.tensor import Tensor, TensorList, ops

import numpy as np
import onnx

_NARROWEST_FIRST = [np.dtype(code) for code in "u1 i4 i8 f4 f8".split()]
_ORDERING = frozenset({"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Unique"})
_Formal = onnx.defs.OpSchema.FormalParameter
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

    def follows_data(value: Value | None, formals: Sequence[_Formal], position: int) -> bool:
        if value is None or value.dtype != dtype:
            return False
        is_number = dtype.kind == "f" or node.op == "Pow"  # and not an index or a size
        return is_number or formals[min(position, len(formals) - 1)].type_str == variable

    def there(x: Tensor) -> Value:
        return ops.cast(x + _SIGN_BIT if shifted else x, wide).value

    def back(y: Tensor) -> Value:
        if y.value.sequence:
            return TensorList.of_value(y.value).map(lambda item: ops.cast(item, dtype)).value
        return (ops.cast(y, dtype) + _SIGN_BIT if shifted else ops.cast(y, dtype)).value

    inputs = [
        there(Tensor(value)) if follows_data(value, schema.inputs, i) else value
        for i, value in enumerate(node.inputs)
    ]
    changed = [
        follows_data(value, schema.outputs, i) or value.sequence
        for i, value in enumerate(node.outputs)
    ]
    # A size that was named after an old result is named after the new one.
    types = [
        Type(
            wide if change else value.dtype,
            tuple(None if value.own_symbol(dim) else dim for dim in value.shape),
            value.sequence,
        )
        for value, change in zip(node.outputs, changed)
    ]
    attributes = {name: wide if name == "dtype" else v for name, v in node.attributes.items()}
    outputs = current().emit(node.op, inputs, types, **attributes)
    return [back(Tensor(value)) if change else value for value, change in zip(outputs, changed)]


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
