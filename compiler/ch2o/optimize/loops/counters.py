"""Derives the counters of a loop from its trip index, so that no trip waits for the last one's.

k += 2        on trip i, k is start + 2 * i; after a counted loop, start + 2 * trips
"""

from __future__ import annotations

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.rewriting import substitute
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.rules import extending, keep
from ch2o.tensor import Tensor


def derive_counters(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop = Loop(node)
    own = loop.own_values()
    tops, finals = {}, {}
    for each in loop.carried:
        if (step := _step(each, own)) is not None:
            with extending(loop.body, at_start=True):
                tops[each.top] = (Tensor(each.start) + step * Tensor(loop.index)).value
            if loop.is_counted() and loop.enter is None:
                finals[each.final] = (Tensor(each.start) + step * most_trips(loop)).value
    if not tops:
        return None
    substitute(loop.body, tops)
    keep(node)
    return [finals.get(value, value) for value in node.outputs]


def _step(carried: Carried, own: set[Value]) -> Tensor | None:
    """What each trip adds to an integer loop variable."""
    node = carried.end.made_by("Add") or carried.end.made_by("Sub")
    if node is None or carried.end.dtype != INT64 or carried.end.shape:
        return None
    a, b = node.inputs
    if node.op == "Add" and b is carried.top:
        a, b = b, a
    if a is not carried.top or b in own:
        return None
    return Tensor(b) if node.op == "Add" else -Tensor(b)
