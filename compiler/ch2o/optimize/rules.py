"""The walk that every pass is made of: it folds and shares nodes, and tracks what is known."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current, node_key
from ch2o.graph.folding import fold
from ch2o.graph.ir import BOOL, Graph, Node, Type, Value
from ch2o.graph.sizes import Atom, Dim, Size, Symbol
from ch2o.optimize.sizes_in_scope import note_sizes, substituted
from ch2o.tensor.core import Tensor, symbolic

import numpy as np

# It gives None to keep the node, or else what stands for the node's outputs.
Rule = Callable[[Node], Sequence[Value] | Tensor | None]


def transform(graph: Graph, rule: Rule) -> bool:
    """Offer each node to `rule`, after those of its subgraphs. Tells whether anything changed.

    An `If` whose condition is known is replaced by its branch first.
    """
    builder = current()
    outer, builder.scopes = builder.scopes, []
    try:
        walk = _Walk(rule)
        walk.graph(graph)
        return walk.changed
    finally:
        builder.scopes = outer


def keep(node: Node) -> None:
    """Put an existing node in the current graph."""
    current().scope.graph.nodes.append(node)
    for value in node.outputs:
        note_sizes(value)


class _Extension(Scope):
    pass


@contextlib.contextmanager
def extending(graph: Graph, at_start: bool = False) -> Iterator[None]:
    """Emit into a subgraph of the current graph, after its nodes or before them."""
    builder, added = current(), Graph()
    scopes = builder.scopes
    # What an enclosing subgraph gains comes after this one, so it must not be shared.
    builder.scopes = [s for s in scopes if not isinstance(s, _Extension)] + [_Extension(added)]
    try:
        yield
    finally:
        builder.scopes = scopes
    graph.nodes = added.nodes + graph.nodes if at_start else graph.nodes + added.nodes


def emit_like(old: Value, op: str, inputs: Sequence[Any], **attributes: Any) -> Tensor:
    """Emit a node whose result equals `old`, and so has its type."""
    operands = [each.value if isinstance(each, Tensor) else each for each in inputs]
    return Tensor(current().emit(op, operands, [shared_type(old)], **attributes)[0])


def shared_type(value: Value) -> Type:
    """Its type, without the sizes that only it gives a name to."""
    return value.type._replace(shape=tuple(None if _own(value, d) else d for d in value.shape))


def substitute(graph: Graph, replaced: Mapping[Value, Value]) -> None:
    """Use other values throughout a graph."""
    substitution = Substitution()
    for old, new in replaced.items():
        substitution.add(old, new)
    substitution.apply(graph)


def _own(value: Value, dim: Dim | None) -> Symbol | None:
    atom = dim.atom if isinstance(dim, Size) else None
    return atom if isinstance(atom, Symbol) and atom.source is value else None


class Substitution:
    """Values that stand for others, and what that tells about sizes."""

    def __init__(self) -> None:
        self.replaced: dict[Value, Value] = {}
        self.learnt: dict[Atom, Dim] = {}

    def add(self, old: Value, new: Value) -> None:
        self.replaced[old] = new
        for before, after in zip(old.shape, new.shape, strict=True):
            if (symbol := _own(old, before)) and after is not None and after != before:
                self.learnt[symbol] = after
        if symbol := _own(old, old.symbolic):
            self.learnt[symbol] = symbolic(Tensor(new))

    def refine(self, value: Value) -> None:
        """Restate its sizes in terms of the values that replaced others."""
        if not self.learnt:
            return
        value.shape = tuple(dim and substituted(dim, self.learnt) for dim in value.shape)
        if value.symbolic is not None:
            proven = substituted(value.symbolic, self.learnt)
            tracked = isinstance(proven, Size) and sizes.is_tractable(proven)
            value.symbolic = proven if tracked else None  # type: ignore[assignment]

    def apply(self, graph: Graph) -> None:
        for value in graph.inputs:
            self.refine(value)
        for node in graph.nodes:
            node.inputs = [self.replaced.get(value, value) for value in node.inputs]
            for subgraph in node.subgraphs:
                self.apply(subgraph)
            for value in node.outputs:
                self.refine(value)
        graph.outputs = [self.replaced.get(value, value) for value in graph.outputs]


class _Walk(Substitution):
    def __init__(self, rule: Rule) -> None:
        super().__init__()
        self.rule, self.builder = rule, current()
        self.changed = False

    def graph(self, graph: Graph, assumed: tuple[Value, bool] | None = None) -> None:
        nodes, graph.nodes = graph.nodes, []
        with self.builder.inside(Scope(graph)):
            if assumed is not None:
                self.builder.assume(*assumed)
            for value in graph.inputs:
                self.refine(value)
                note_sizes(value)
            for node in nodes:
                self.node(node)
            graph.outputs = [self.resolve(value) for value in graph.outputs]

    def resolve(self, value: Any) -> Any:
        value = self.replaced.get(value, value)
        if value is not None and value.dtype == BOOL and not value.shape and not value.sequence:
            truth = self.builder.truth(value)
            if truth is not None and value.const is None:
                return self.builder.constant(np.bool_(truth))
        return value

    def node(self, node: Node) -> None:
        node.inputs = [self.resolve(value) for value in node.inputs]
        if node.op == "If" and node.inputs[0].const is not None:
            branch = node.attributes["then_branch" if node.inputs[0].const else "else_branch"]
            for inner in branch.nodes:
                self.node(inner)
            return self.replace(node.outputs, [self.resolve(value) for value in branch.outputs])

        for name, graph in node.attributes.items():
            if isinstance(graph, Graph):
                taken = node.inputs[0], name == "then_branch"
                self.graph(graph, taken if node.op == "If" else None)
        if node.op == "If":
            self.learn_from_branches(node)
        for value in node.outputs:
            self.refine(value)
        self.builder.location = node.location
        key = node_key(node.op, node.inputs, len(node.outputs), node.attributes)
        before = list(node.outputs)  # a rule may give the node others
        outputs = self.known_results(node, key)
        if outputs is None:
            result = self.rule(node)
            outputs = [result.value] if isinstance(result, Tensor) else result
        if outputs is not None:
            return self.replace(before, outputs)
        keep(node)
        if key is not None:
            self.builder.scope.known[key] = node.outputs

    def learn_from_branches(self, node: Node) -> None:
        for output, a, b in zip(node.outputs, *(g.outputs for g in node.subgraphs), strict=True):
            for dim, first, second in zip(output.shape, a.shape, b.shape, strict=True):
                if first == second and (symbol := _own(output, dim)):
                    self.learnt[symbol] = first

    def known_results(self, node: Node, key: Any) -> Sequence[Value] | None:
        if len(node.outputs) == 1:
            array = fold(node.op, node.inputs, node.outputs[0].type, node.attributes)
            if array is not None:
                return [self.builder.constant(array)]
        return None if key is None else self.builder.recall(key)

    def replace(self, before: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.changed = True
        for old, new in zip(before, outputs, strict=True):
            if old is not new:
                self.add(old, new)
