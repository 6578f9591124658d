"""Reverse-mode differentiation, from graph to graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ch2o.autodiff import control, rules  # noqa: F401 - they register derivatives
from ch2o.autodiff.activity import active_values
from ch2o.autodiff.recurrent import expand_recurrent
from ch2o.autodiff.scoping import restate_orphaned_sizes
from ch2o.autodiff.sweep import Sweep
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.tensor import Tensor, TensorList, ops

__all__ = ["active_values", "differentiate"]


def differentiate(results: Sequence[Value], variables: Iterable[Value]) -> dict[Value, Value]:
    """Append the backward pass to the current graph.

    Gives the gradient, for each variable, of the sum of all the elements of `results`.
    """
    builder = current()
    graph, variables = builder.graph, list(variables)
    expand_recurrent(graph, active_values(graph, results, variables))
    restate_orphaned_sizes(graph)
    sweep = Sweep(graph, active_values(graph, results, variables))
    forward = list(graph.nodes)
    builder.scope.known.clear()  # it may name nodes that were pruned
    with builder.inside(Scope(graph)):  # only the outermost scope pins inputs
        for result in results:
            sweep.add(result, _ones_like(result))
        sweep.run(forward)
        gradients = {variable: sweep.whole(variable) for variable in variables}
    _unmark(graph)
    return gradients


def _ones_like(value: Value) -> Value:
    if value.sequence:
        return TensorList.of_value(value).map(lambda item: ops.full_like(item, 1)).value
    return ops.full_like(Tensor(value), 1).value


def _unmark(graph: Graph) -> None:
    """Turn the nodes that only steer differentiation into `Identity`, which keeps their values."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        if node.op not in ("StopGradient", "WithBackward"):
            for subgraph in node.subgraphs:
                _unmark(subgraph)
            graph.nodes.append(node)
            continue
        for x, y in zip(node.inputs, node.outputs, strict=False):
            y.node = Node("Identity", [x], {}, node.location, [y])
            graph.nodes.append(y.node)
