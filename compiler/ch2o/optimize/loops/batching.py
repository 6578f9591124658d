"""Does a loop's products once for all trips, since one large product beats many small ones.

    for x in xs:                         inputs = xs @ W                     # batch_steps
        h = tanh(x @ W + h @ U)          hs = Loop(h = tanh(inputs[i] + h @ U))
        ys.append(h @ V)                 ys = hs @ V                         # sink_products

Both functions give the results of the loop that they replace.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import is_static
from ch2o.graph.rewriting import needed, substitute
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.loops.editing import is_steady, stacked
from ch2o.optimize.rules import cone, extending
from ch2o.tensor import Tensor, ops

_TINY = 256  # elements; below this, running a node costs more than its arithmetic
_WIDEST = 8192  # elements in a row of what the loop keeps for the products after it


def batch_steps(loop: Loop) -> dict[Value, Value]:
    """Emit before a counted loop that is entered the work that no earlier trip feeds."""
    trips = AllTrips(loop)
    results = {stack: trips.stack(item).value for item, stack in loop.scans if trips.knows(item)}
    used = [value for node in loop.body.nodes if node not in trips.nodes for value in node.reads()]
    used += [each.end for each in loop.carried]
    paying = _paying(trips.nodes)
    wanted = [value for value in dict.fromkeys(used) if value.node in paying]
    substitute(loop.body, {value: row_of(loop, trips.stack(value)) for value in wanted})
    return results


def row_of(loop: Loop, stack: Tensor) -> Value:
    """In the body, this trip's part of something computed before the loop."""
    with extending(loop.body, at_start=True):
        return ops.take(stack, Tensor(loop.index), 0).value


def _paying(nodes: Collection[Node]) -> set[Node]:
    """Those whose results are worth batching, given the work among `nodes` that leads to them."""

    def fed_by(test: Callable[[Node], bool]) -> set[Node]:
        found: set[Node] = set()
        for node in nodes:
            if test(node) or any(value.node in found for value in node.operands):
                found.add(node)
        return found

    def is_large(node: Node) -> bool:
        return not all(is_static(x) and math.prod(x.shape) <= _TINY for x in node.outputs)

    def is_third(node: Node) -> bool:  # fewer save no more than reading a row of the result costs
        earlier = {x.node for x in node.operands if x.node and x.node in nodes}
        return len(earlier) > 1 or any(x.node in nodes for n in earlier for x in n.operands)

    products = fed_by(lambda node: node.op in ("Gemm", "MatMul"))
    # Without a lookup, no tensor's size bounds the trips, and so the memory needed.
    bounded = fed_by(lambda node: node.op == "Gather")
    return bounded & (products | fed_by(is_third) - fed_by(is_large))


def sink_products(loop: Loop) -> dict[Value, Value]:
    """Emit after a loop that is entered the products that only feed its scan outputs."""
    if not loop.scans:
        return {}
    staying = needed([loop.node], [*(each.final for each in loop.carried), loop.body.outputs[0]])
    kept = {x for x in loop.own_values() if x in staying and _is_narrow(x) and is_steady(loop, x)}
    trips, results = AllTrips(loop, kept), {}
    for item, stack in loop.scans:
        work = cone(item, trips.nodes)
        products = [node for node in work if node.op in ("Gemm", "MatMul")]
        if products and not any(node in staying for node in products):
            for value in [x for node in work for x in node.inputs]:
                if value in kept and value is not loop.index and value not in trips.stacks:
                    trips.stacks[value] = stacked(loop, value)
            results[stack] = trips.stack(item).value
    return results


def _is_narrow(value: Value) -> bool:
    row = value.shape[1:]
    return not value.sequence and all(isinstance(d, int) for d in row) and math.prod(row) <= _WIDEST
