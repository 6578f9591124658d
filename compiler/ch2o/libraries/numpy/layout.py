"""Whether NumPy would hold an array contiguously, which decides between a view and a copy."""

from __future__ import annotations

from typing import Any

from ch2o.graph.builder import current
from ch2o.graph.ir import Value
from ch2o.interpreter.registry import Memory
from ch2o.tensor import Tensor

import numpy as np

_MOST_VISITED = 64
_KEEP_STRIDES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "StopGradient"})
_MAY_SKIP = frozenset({"Slice", "Gather", "Split", "SequenceAt", "If", "Loop"})
_ROW_MAJOR = frozenset({"ConstantOfShape", "MatMul", "Gemm", "Range"})


def contiguous_memory(a: Any, *_: Any, **options: Any) -> Memory:
    """For a function that gives a view of a contiguous array, and may copy any other."""
    if options.get("copy") or not isinstance(a, Tensor) or a.kind is not np.ndarray:
        return Memory.FRESH
    if options.get("order", "C") == "C" and not _has_gaps(a.value) and _is_row_major(a.value):
        return Memory.VIEW
    return Memory.MAYBE_SHARED


def _has_gaps(value: Value) -> bool:
    while value.node is not None:
        node = value.node
        is_row = (
            node.op == "Gather" and not node.attributes.get("axis") and not node.inputs[1].shape
        )
        if node.op not in _KEEP_STRIDES and not is_row:
            return node.op in _MAY_SKIP
        value = node.inputs[0]
    return value.stored is None and value not in current().graph.inputs


def _is_row_major(start: Value) -> bool:
    """A result keeps the order of its operands' axes, so a transposition is inherited."""
    pending, seen = [start], {start}
    while pending:
        value = pending.pop()
        node = value.node
        if value.stored is not None:
            if not value.stored.flags.c_contiguous:
                return False
        elif len(value.shape) < 2 or value in current().graph.inputs:
            continue
        elif node is None or node.op in ("Transpose", "If", "Loop") or len(seen) > _MOST_VISITED:
            return False
        elif node.op not in _ROW_MAJOR:
            operands = {each for each in node.inputs if each is not None} - seen
            seen |= operands
            pending += operands
    return True
