"""Turns a loop condition such as `i < n` into a trip count.

With `i = start + index`, the test `i + 1 < n` at the end of a trip has the slack
`n - start - index - 1`, which falls by one on each trip. So the loop makes `n - start` trips.
"""

from __future__ import annotations

import functools
import operator

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.sizes import Dim, Size
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.rules import extending, keep
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor

_FARTHEST = 2**61  # no loop gets there, and the sum of two such numbers fits int64


def count_trips(node: Node) -> list[Value] | None:
    if node.op != "Loop" or (repeat := (loop := Loop(node)).repeat) is None or loop.enter is None:
        return None
    conditions = _conjuncts(repeat)
    for condition in conditions:
        slack = _slack(condition)
        if slack is None:
            continue
        trips = slack + loop.index.as_size() + 1
        if (limit := _saturated(trips)) is None:
            continue
        entries = _conjuncts(loop.enter)
        others = [entry for entry in entries if _slack(entry) != trips]
        limit = ops.maximum(limit, int(len(others) == len(entries)))
        node.inputs[0] = (
            limit if loop.trips is None else ops.minimum(limit, most_trips(loop))
        ).value
        conditions.remove(condition)
        node.inputs[1] = _all(others)
        if not conditions and node.inputs[1].const:
            node.inputs[1] = None
        with extending(loop.body):
            loop.body.outputs[0] = _all(conditions) if conditions else loop.body.inputs[1]
        keep(node)
        return node.outputs
    return None


def _conjuncts(condition: Value) -> list[Value]:
    node = condition.made_by("And")
    return [condition] if node is None else [c for x in node.inputs for c in _conjuncts(x)]


def _all(conditions: list[Value]) -> Value:
    return functools.reduce(operator.and_, map(Tensor, conditions), as_tensor(True)).value


def _slack(condition: Value) -> Dim | None:
    """An integer that is positive exactly where the condition holds."""
    node = condition.node
    if node is not None and node.op == "Not":
        opposite = _slack(node.inputs[0])
        return None if opposite is None else 1 - opposite
    if node is None or not node.op.startswith(("Less", "Greater")) or node.inputs[0].dtype != INT64:
        return None
    a, b = (value.as_size() for value in node.operands)
    return (b - a if node.op.startswith("Less") else a - b) + node.op.endswith("OrEqual")


def _saturated(count: Dim) -> Tensor | None:
    """A count that is known before the loop, computed so that it cannot wrap around."""
    if isinstance(count, int):
        return as_tensor(max(0, min(count, _FARTHEST)))
    offset = count.terms.get(frozenset(), 0)
    rest = count - offset
    assert isinstance(rest, Size)
    if abs(offset) > _FARTHEST // 2 or not in_sight(rest):
        return None
    if all(symbol.axis is not None for symbol in sizes.symbols(rest)):
        return as_tensor(computed(count))
    if rest.atom is None:
        return None
    return ops.clip(as_tensor(computed(rest)), -_FARTHEST, _FARTHEST) + offset
