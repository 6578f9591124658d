"""Makes a loop's checks once, where they have the same outcome on every trip.

    for i in range(len(x)):              `i < len(x)` holds on the first trip and the last, and so
        ys[i] = x[i] + b                 on all; whether `b` fits a row is asked before the loop

A check of operands from outside the loop, of a value from outside it, is moved as any invariant is.
"""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.rewriting import substitute
from ch2o.optimize.loops.editing import is_entered
from ch2o.optimize.loops.progressions import Span
from ch2o.optimize.loops.signs import Naturals
from ch2o.optimize.rules import keep
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor, nodes

_ORDERS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def settle_tests(node: Node) -> list[Value] | None:
    """Decide the comparisons that all trips agree on, and read steady sizes before the loop."""
    if node.op != "Loop":
        return None
    loop, settled = Loop(node), {}
    span = None if loop.trips is None else Span(loop)
    naturals = Naturals(loop)
    for each in loop.body.walk():
        if each.op == "Less" and naturals.refutes(each.outputs[0]):
            settled[each.outputs[0]] = as_tensor(False).value
        elif each.op == "Shape":
            dims = each.inputs[0].shape[each.attributes.get("start") : each.attributes.get("end")]
            if all(map(in_sight, dims)):
                settled[each.outputs[0]] = ops.int_vector(map(computed, dims)).value
        elif span and each.op in _ORDERS and (outcome := _outcome(each, span)) is not None:
            settled[each.outputs[0]] = as_tensor(outcome).value
    if not settled:
        return None
    substitute(loop.body, settled)
    keep(node)
    return node.outputs


def _outcome(test: Node, span: Span) -> bool | None:
    if any(x.dtype != INT64 or x.shape or (x.symbolic is x.const is None) for x in test.inputs):
        return None
    low, high = [x.as_size() for x in test.inputs][:: 1 if test.op.startswith("Less") else -1]
    low += not test.op.endswith("OrEqual")
    if span.always(low, high):
        return True
    return False if span.always(high + 1, low) else None


def check_once(node: Node) -> list[Value] | None:
    """Let a `Checked` whose condition is the same on all trips guard the loop's start instead."""
    if node.op != "Loop":
        return None
    loop, builder = Loop(node), current()
    passed: dict[Value, Value] = {}
    own, position = loop.own_values(), int(loop.trips is None)
    for each in loop.body.nodes:
        if each.contains("Check"):
            break  # on the first trip, it comes before those that follow
        if each.op == "Checked" and each.inputs[1] not in own and node.inputs[position] is not None:
            builder.location, guarded = each.location, node.inputs[position]
            failed = Tensor(each.inputs[1]) & is_entered(loop)
            (checked,) = nodes("Checked", [guarded, failed], [guarded.type], **each.attributes)
            checked.value.symbolic = guarded.symbolic
            node.inputs[position] = checked.value
            passed[each.outputs[0]] = passed.get(each.inputs[0], each.inputs[0])
    if not passed:
        return None
    substitute(loop.body, passed)
    keep(node)
    return node.outputs
