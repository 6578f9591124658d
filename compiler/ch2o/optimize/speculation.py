"""Which nodes may run where the program would not have run them."""

from __future__ import annotations

from ch2o.graph.ir import Value
from ch2o.graph.operators import PURE

_SIZE_ARITHMETIC = frozenset({"Add", "Concat", "Max", "Min", "Mul", "Squeeze", "Sub", "Unsqueeze"})


def cannot_fail(target: Value, depth: int = 6) -> bool:
    """Whether a shape is computed without a check, which would be lost with it."""
    node = target.node
    if node is None or node.op == "Shape":
        return True
    if not depth or node.op not in _SIZE_ARITHMETIC:
        return False
    return all(cannot_fail(operand, depth - 1) for operand in node.inputs)


def is_fixed(value: Value) -> bool:
    """Whether it is computed from weights alone, which a runtime does once, on loading."""
    pending, budget = [value], 64
    while pending and (budget := budget - 1):
        value = pending.pop()
        if value.stored is None:
            node = value.node
            if node is None or node.subgraphs or node.op not in PURE:
                return False
            pending += [operand for operand in node.inputs if operand is not None]
    return not pending
