"""Does the work of a loop that no earlier trip feeds, products above all, once for all trips."""

from __future__ import annotations

import math

from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import is_static
from ch2o.graph.rewriting import substitute
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.rules import extending
from ch2o.tensor import Tensor, ops

_FEWEST_NODES = 3  # fewer save no more than reading their result a row at a time costs
_TINY = 256  # elements; below this, running a node costs more than its arithmetic


def batch_steps(loop: Loop) -> dict[Value, Value]:
    """Emit that work before a counted loop that is entered. Gives the results that it replaces."""
    trips = AllTrips(loop)
    results = {stack: trips.stack(item).value for item, stack in loop.scans if trips.knows(item)}
    batched = set(trips.nodes)
    used = [value for node in loop.body.nodes if node not in batched for value in node.reads()]
    used += [each.end for each in loop.carried]
    rows = {}
    for value in dict.fromkeys(used):
        if value in trips.available and _pays(trips.cone(value)):
            rows[value] = row_of(loop, trips.stack(value))
    substitute(loop.body, rows)
    return results


def row_of(loop: Loop, stack: Tensor) -> Value:
    """In the body, this trip's part of something computed before the loop."""
    with extending(loop.body, at_start=True):
        return ops.take(stack, Tensor(loop.index), 0).value


def _pays(cone: list[Node]) -> bool:
    if not any(node.op == "Gather" for node in cone):
        return False  # the size of no tensor bounds the trips, and so the memory needed
    if any(node.op in ("Gemm", "MatMul") for node in cone):
        return True
    results = [value for node in cone for value in node.outputs]
    tiny = all(is_static(value) and math.prod(value.shape) <= _TINY for value in results)
    return tiny and len(cone) >= _FEWEST_NODES
