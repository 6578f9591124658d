"""Does the products that only feed a loop's scan outputs once, after the loop."""

from __future__ import annotations

import math

from ch2o.graph.control import Loop
from ch2o.graph.ir import Value
from ch2o.graph.rewriting import needed
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.loops.editing import is_steady, stacked

_WIDEST = 8192  # elements in a row of what the loop keeps for those products


def sink_products(loop: Loop) -> dict[Value, Value]:
    """Emit them after a loop that is entered. Gives the results that they replace."""
    if not loop.scans:
        return {}
    staying = needed([loop.node], [*(each.final for each in loop.carried), loop.body.outputs[0]])
    kept = {x for x in loop.own_values() if x in staying and _is_narrow(x) and is_steady(loop, x)}
    trips, results = AllTrips(loop, kept), {}
    for item, stack in loop.scans:
        cone = trips.cone(item) if item in trips.available else []
        products = [node for node in cone if node.op in ("Gemm", "MatMul")]
        if products and not any(node in staying for node in products):
            for value in [x for node in cone for x in node.inputs]:
                if value in kept and value is not loop.index and value not in trips.stacks:
                    trips.stacks[value] = stacked(loop, value)
            results[stack] = trips.stack(item).value
    return results


def _is_narrow(value: Value) -> bool:
    row = value.shape[1:]
    return not value.sequence and all(isinstance(d, int) for d in row) and math.prod(row) <= _WIDEST
