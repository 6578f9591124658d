"""The walk from a graph's results back to its operands, and the table of derivatives.

Each value collects terms, which add up to its gradient. Nodes are visited last to first, so a
result has all its terms by the time that its node passes them on:

    a = Tanh(x)
    y = Mul(a, x)       y has [g]; so a gains g * x, and x gains g * a
                        then a has [g * x]; so x gains (g * x) * (1 - a * a)

A node whose results have no terms is skipped, and so needs no derivative. A branch or a loop body
gets a sweep of its own: see control.py.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from ch2o.autodiff import terms
from ch2o.autodiff.terms import Element, Term
from ch2o.errors import Unsupported
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.tensor import Int, Tensor, TensorList, ops

Contribution: TypeAlias = Term | Tensor | None  # to the gradient of one operand
NodeDerivative: TypeAlias = Callable[["Sweep", Node], None]
TensorDerivative: TypeAlias = Callable[..., Contribution | tuple[Contribution, ...]]
_Derivative = TypeVar("_Derivative", bound=TensorDerivative)

_RULES: dict[str, NodeDerivative] = {}


@contextlib.contextmanager
def appending_to(graph: Graph) -> Iterator[None]:
    """Build at the end of any graph, sharing no node with the scopes that are open."""
    builder = current()
    scopes, builder.scopes = builder.scopes, [Scope(Graph()), Scope(graph)]
    try:
        yield
    finally:
        builder.scopes = scopes


class Sweep:
    """The backward pass of one graph. It emits into the current scope, and reads forward values."""

    def __init__(self, forward: Graph, active: set[Value]) -> None:
        self.forward, self.active = forward, active
        self.terms: dict[Value, list[Term]] = {}

    def add(self, value: Value | None, term: Contribution) -> None:
        if value in self.active and term is not None:
            own = term.value if isinstance(term, Tensor) else term
            self.terms.setdefault(value, []).append(own)

    def run(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if any(output in self.terms for output in node.outputs):
                current().location = node.location
                if node.op not in _RULES:
                    raise no_derivative(node)
                _RULES[node.op](self, node)

    def gradient(self, value: Value) -> Value:
        """The sum of the terms so far, which is zero if there are none."""
        found = self.terms.get(value, [])
        if not value.sequence:
            return terms.tensor_sum(Tensor(value), found).value
        if all(isinstance(term, Element) for term in found):
            found = [terms.zero_sequence(value, self.length(value)), *found]
        return terms.sequence_sum(found)

    def whole(self, value: Value) -> Value:
        """The gradient in the main graph, with each element of a sequence at its full size."""
        gradient = self.gradient(value)
        if not value.sequence:
            return gradient
        items, parts = TensorList.of_value(value), TensorList.of_value(gradient)
        return TensorList.generate(
            items.length, lambda i: ops.broadcast_to(parts.at(i), items.at(i).shape)
        ).value

    def length(self, sequence: Value) -> Int:
        """Only tensors pass from a forward subgraph to its backward one, so ask there."""
        with appending_to(self.forward):
            return TensorList.of_value(sequence).length


def no_derivative(node: Node, detail: str = "") -> Unsupported:
    return Unsupported(
        f"ch2o has no derivative for the operator {node.op}{detail}",
        "Stop the gradient before it with `.array`, or compose it of other functions.",
        node.location,
    )


def node_derivative(*names: str) -> Callable[[NodeDerivative], NodeDerivative]:
    """Register `rule(sweep, node)`, which adds terms to the gradients of what the node reads."""

    def register(rule: NodeDerivative) -> NodeDerivative:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def derivative(*names: str) -> Callable[[_Derivative], _Derivative]:
    """Register `rule(g, y, *operands, **attributes)` for operators on tensors.

    `y` is the result and `g` its gradient. The rule gives a term for the first operand, or a tuple
    with one for each. An operand or attribute that its signature lacks is refused.
    """

    def register(rule: _Derivative) -> _Derivative:
        node_derivative(*names)(functools.partial(_apply, rule, inspect.signature(rule)))
        return rule

    return register


def _apply(rule: TensorDerivative, signature: inspect.Signature, sweep: Sweep, node: Node) -> None:
    result, *others = node.outputs
    if any(other in sweep.terms for other in others):
        raise no_derivative(node, " beyond its first result")
    operands = [None if value is None else Tensor(value) for value in node.inputs]
    while operands and operands[-1] is None:
        operands.pop()
    arguments = Tensor(sweep.gradient(result)), Tensor(result), *operands
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    try:
        signature.bind(*arguments, **attributes)
        found = rule(*arguments, **attributes)
    except (TypeError, NotImplementedError) as error:
        raise no_derivative(node, f" in this form: {error}") from error
    found = found if isinstance(found, tuple) else (found,)
    for position, value in enumerate(node.inputs):
        if position < len(found):
            sweep.add(value, found[position])
        elif value in sweep.active:
            raise no_derivative(node, f" with respect to its operand {position}")
