"""Reverse-mode differentiation, from graph to graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ch2o.autodiff import control, rules  # noqa: F401 - they register derivatives
from ch2o.autodiff.activity import active_values
from ch2o.autodiff.recurrent import expand_recurrent
from ch2o.autodiff.sweep import Sweep
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Node, Value
from ch2o.graph.passes import Pass
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Tensor, TensorList, ops

__all__ = ["UNMARK", "active_values", "differentiate", "expand_recurrent"]


def differentiate(results: Sequence[Value], variables: Iterable[Value]) -> dict[Value, Value]:
    """Append the backward pass to the current graph. Run `expand_recurrent` before, `UNMARK` after.

    Gives the gradient, for each variable, of the sum of all the elements of `results`.
    """
    builder = current()
    graph, variables = builder.graph, list(variables)
    sweep = Sweep(graph, active_values(graph, results, variables))
    forward = list(graph.nodes)
    with builder.inside(Scope(graph)):  # only the outermost scope pins inputs
        for result in results:
            sweep.add(result, _ones_like(result))
        sweep.run(forward)
        return {variable: sweep.whole(variable) for variable in variables}


def _ones_like(value: Value) -> Value:
    if value.sequence:
        return TensorList.of_value(value).map(lambda item: ops.full_like(item, 1)).value
    return ops.full_like(Tensor(value), 1).value


def _unmarked(node: Node) -> list[Value] | None:
    """The operands that a node passes on, if it only steers differentiation."""
    steers = node.op in ("StopGradient", "WithBackward")
    return node.inputs[: len(node.outputs)] if steers else None


UNMARK = Pass("unmark", lambda graph: rewrite(graph, _unmarked))
