"""The walk that every pass is made of, and the helpers of its rules.

A rule is offered each node in order. It gives None to keep the node, or emits others and gives what
stands for the node's results:

    def double_negation(node):
        inner = node.inputs[0].made_by("Neg") if node.op == "Neg" else None
        return inner and inner.inputs

A rule that changes a node in place calls `keep(node)` and gives the node's own results. The walk
folds constants, shares equal nodes, and tracks the truths and sizes that are in sight.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from ch2o.graph.builder import RESULTS, Scope, current, node_key
from ch2o.graph.control import branches
from ch2o.graph.folding import fold
from ch2o.graph.ir import BOOL, Graph, Node, Type, Value
from ch2o.graph.rewriting import Walk
from ch2o.optimize.sizes_in_scope import note_sizes
from ch2o.tensor.core import Tensor

import numpy as np

Rule = Callable[[Node], Sequence[Value] | Tensor | None]


def transform(graph: Graph, rule: Rule) -> bool:
    """Offer each node to `rule`, after those of its subgraphs. Tells whether anything changed.

    An `If` whose condition is known is replaced by its branch first.
    """

    def apply(node: Node) -> Sequence[Value] | None:
        result = rule(node)
        return [result.value] if isinstance(result, Tensor) else result

    walk = _Folding(apply)
    walk.run(graph)
    return walk.changed


class Readers:
    """The nodes that read each value, as they were before the walk."""

    def __init__(self, graph: Graph) -> None:
        self.of: dict[Value, list[Node | None]] = collections.defaultdict(list)  # None: an output
        for each in [graph, *(inner for node in graph.walk() for inner in node.subgraphs)]:
            for node in each.nodes:
                for value in node.inputs:
                    self.of[value].append(node)
            for value in each.outputs:
                self.of[value].append(None)

    def private(self, value: Value, *ops: str) -> Node | None:
        """The node that makes a value, if it is in the current graph and has one reader."""
        node = value.node
        if node is None or node.op not in ops or len(self.of[value]) != 1:
            return None
        return node if current().scope.holds(node) else None


def absorb(graph: Graph, rule: Callable[[Node, Readers], Tensor | None]) -> None:
    """A `transform` for a rule that merges a node into the only one that reads its result."""
    readers = Readers(graph)

    def apply(node: Node) -> Tensor | None:
        result = rule(node, readers)
        if result is not None:
            readers.of[result.value] += readers.of[node.outputs[0]]
        return result

    transform(graph, apply)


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


def emit_like(
    old: Value, op: str, inputs: Sequence[Tensor | Value | None], **attributes: object
) -> Tensor:
    """Emit a node whose result equals `old`, and so has its type."""
    operands = [each.value if isinstance(each, Tensor) else each for each in inputs]
    return Tensor(current().emit(op, operands, [shared_type(old)], **attributes)[0])


def cone(value: Value, among: Mapping[Node, int]) -> list[Node]:
    """The nodes that compute a value, out of some that are numbered in order."""
    found: set[Node] = set()
    pending = [value]
    while pending:
        if (node := pending.pop().node) is not None and node in among and node not in found:
            found.add(node)
            pending += node.operands
    return sorted(found, key=among.__getitem__)


def shared_type(value: Value) -> Type:
    """Its type, without the sizes that only it gives a name to."""
    return value.type._replace(shape=tuple(None if value.own_symbol(d) else d for d in value.shape))


class _Folding(Walk):
    """A walk that folds and shares nodes, and tracks the sizes and truths that are in sight."""

    def enter(self, graph: Graph, owner: Node | None) -> None:
        super().enter(graph, owner)
        if owner is not None and owner.op == "If":
            self.builder.assume(owner.inputs[0], graph is branches(owner)[0])
        for value in graph.inputs:
            note_sizes(value)

    def resolve(self, value: Value) -> Value:
        value = self.replaced.get(value, value)
        if not value.shape and value.const is None and value.dtype == BOOL and not value.sequence:
            if (truth := self.builder.truth(value)) is not None:
                return self.builder.constant(np.bool_(truth))
        return value

    def node(self, node: Node) -> None:
        if node.op != "If" or node.inputs[0].const is None:
            return super().node(node)
        branch = branches(node)[not node.inputs[0].const]
        for inner in branch.nodes:
            inner.inputs = [value and self.resolve(value) for value in inner.inputs]
            self.node(inner)
        self.replace(node.outputs, [self.resolve(value) for value in branch.outputs])

    def offer(self, node: Node) -> Sequence[Value] | None:
        if node.op == "If":
            self.learn_from_branches(node)
        if len(node.outputs) == 1:
            array = fold(node.op, node.inputs, node.outputs[0].type, node.attributes)
            if array is not None:
                return [self.builder.constant(array)]
        key = node_key(node.op, node.inputs, len(node.outputs), node.attributes)
        outputs: Sequence[Value] | None = None if key is None else RESULTS.get(key)
        if outputs is None and (outputs := self.rule(node)) is None:
            for value in node.outputs:
                note_sizes(value)
            if key is not None:
                RESULTS[key] = node.outputs
        return outputs

    def learn_from_branches(self, node: Node) -> None:
        for output, a, b in zip(node.outputs, *(g.outputs for g in node.subgraphs), strict=True):
            for dim, first, second in zip(output.shape, a.shape, b.shape, strict=True):
                if first == second and (symbol := output.own_symbol(dim)):
                    self.learnt[symbol] = first
            self.refine(output)
