"""Puts an `If` around each loop that may make no trip, as OpenVINO always makes the first."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.optimize.rules import transform
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor

WRAPPER = "Wrapper"


def emit_wrapper(test: Value, usual: Graph, other: Graph, results: list[Type]) -> list[Value]:
    """An `If` that the source has no counterpart of, as its name says."""
    parts = {"then_branch": usual, "else_branch": other}
    return current().emit("If", [test], results, label=WRAPPER, **parts)


def enter_loops(graph: Graph) -> None:
    transform(graph, _entered)


def _entered(node: Node) -> Sequence[Value] | None:
    if node.op != "Loop":
        return None
    builder, loop = current(), Loop(node)
    tests = [Tensor(loop.enter)] if loop.enter else []
    tests += [Tensor(loop.trips) > 0] if loop.trips else []
    runs = as_tensor(True)
    for test in tests:
        runs &= builder.truth(test.value) or test
    if loop.enter is not None:
        node.inputs[1] = as_tensor(True).value
    if builder.truth(runs.value):
        return None
    skipped = Graph(outputs=[each.start for each in loop.carried])
    with builder.inside(Scope(skipped)):
        for item, _ in loop.scans:
            shape = [dim if isinstance(dim, int) else 0 for dim in item.shape]
            skipped.outputs.append(ops.full([0, *shape], 0, item.dtype).value)
    taken = Graph(nodes=[node], outputs=list(node.outputs))
    return emit_wrapper(runs.value, taken, skipped, [value.type for value in node.outputs])
