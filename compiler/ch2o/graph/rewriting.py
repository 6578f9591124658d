"""Changes to a graph in place, which keep its values and their sizes in scope.

A size is named after a value, so a change to the values changes the sizes too:

    a = NonZero(x)     int64[1, a.1]
    b = NonZero(x)     int64[1, b.1]          substitute(graph, {b: a}) makes `c` int64[1, a.1],
    c = Neg(b)         int64[1, b.1]          and remove_dead(graph) then drops `b`
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.sizes import Atom, Dim, Size, Symbol

Rewrite = Callable[[Node], Sequence[Value] | None]
Operands = Callable[[Node], Sequence[Value | None]]
_Needs = dict[Value | Node, Sequence[Value | Node | None]]


def defined_in(*graphs: Graph) -> set[Value]:
    """The inputs and the nodes' results of some graphs, and of all their subgraphs."""
    defined: set[Value] = set()
    for graph in graphs:
        defined.update(graph.inputs)
        for node in graph.walk():
            defined.update(node.outputs, *(inner.inputs for inner in node.subgraphs))
    return defined


def mentions(dim: Dim | None, values: Collection[Value]) -> bool:
    """Whether a size is named after any of the values."""
    return isinstance(dim, Size) and any(each.source in values for each in sizes.symbols(dim))


def substitute(graph: Graph, replaced: Mapping[Value, Value]) -> None:
    """Use other values throughout a graph."""
    if replaced:
        Substitution(replaced).apply(graph)


class Substitution:
    """Values that stand for others, and what that tells about sizes."""

    def __init__(self, replaced: Mapping[Value, Value] | None = None) -> None:
        self.replaced: dict[Value, Value] = {}
        self.learnt: dict[Atom, Dim] = {}
        for old, new in (replaced or {}).items():
            self.add(old, new)

    def add(self, old: Value, new: Value) -> None:
        self.replaced[old] = new
        for before, after in zip(old.shape, new.shape, strict=True):
            if (symbol := old.own_symbol(before)) and after is not None and after != before:
                self.learnt[symbol] = after
        if symbol := old.own_symbol(old.symbolic):
            self.learnt[symbol] = new.as_size()

    def refine(self, value: Value) -> None:
        """Restate its sizes in terms of the values that replaced others."""
        if not self.learnt:
            return
        value.shape = tuple(dim and sizes.substituted(dim, self.learnt) for dim in value.shape)
        if value.symbolic is not None:
            proven = sizes.substituted(value.symbolic, self.learnt)
            is_kept = sizes.is_tractable(proven)
            value.symbolic = proven if isinstance(proven, Size) and is_kept else None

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


def rewrite(graph: Graph, replace: Rewrite) -> None:
    """Offer each node to `replace`, in order and after the nodes of its subgraphs.

    `replace` gives None to keep the node. Or it emits other nodes, which are not offered again,
    and gives the values that stand for the outputs.
    """
    Walk(replace).run(graph)


class Walk(Substitution):
    """Builds a graph again, a node at a time. Subclasses add to its steps."""

    def __init__(self, rule: Rewrite) -> None:
        super().__init__()
        self.rule, self.builder = rule, current()
        self.changed = False

    def run(self, graph: Graph) -> None:
        outer, self.builder.scopes = self.builder.scopes, []
        try:
            self.graph(graph, None)
        finally:
            self.builder.scopes = outer

    def graph(self, graph: Graph, owner: Node | None) -> None:
        nodes, graph.nodes = graph.nodes, []
        with self.builder.inside(Scope(graph)):
            self.enter(graph, owner)
            for node in nodes:
                node.inputs = [value and self.resolve(value) for value in node.inputs]
                self.node(node)
            graph.outputs = [self.resolve(value) for value in graph.outputs]

    def enter(self, graph: Graph, owner: Node | None) -> None:
        for value in graph.inputs:
            self.refine(value)

    def resolve(self, value: Value) -> Value:
        return self.replaced.get(value, value)

    def node(self, node: Node) -> None:
        for subgraph in node.subgraphs:
            self.graph(subgraph, node)
        for value in node.outputs:
            self.refine(value)
        self.builder.location = node.location
        before = list(node.outputs)  # a rule may give the node others
        if (outputs := self.offer(node)) is None:
            self.builder.scope.graph.nodes.append(node)
        else:
            self.replace(before, outputs)

    def offer(self, node: Node) -> Sequence[Value] | None:
        return self.rule(node)

    def replace(self, before: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.changed = True
        for old, new in zip(before, outputs, strict=True):
            if old is not new:
                self.add(old, new)


def restate_sizes(graph: Graph, gone: Collection[Value]) -> None:
    """Name each size that mentions a value in `gone` after the first tensor that has it."""
    names: dict[Dim, Dim] = {}

    def restated(value: Value, axis: int, dim: Dim | None) -> Dim | None:
        if dim is None or not mentions(dim, gone):
            return dim
        if dim not in names and not value.sequence:
            least, most = sizes.bounds(dim)
            names[dim] = Size.of(Symbol(value, axis, (max(least, 0), most)))
        return names.get(dim)

    def restate(values: list[Value]) -> None:
        for value in values:
            value.shape = tuple(restated(value, *each) for each in enumerate(value.shape))
            if value.symbolic is not None and mentions(value.symbolic, gone):
                name = names.get(value.symbolic)
                value.symbolic = name if isinstance(name, Size) else None

    def visit(graph: Graph) -> None:
        outer = len(names)
        restate(graph.inputs)
        for node in graph.nodes:
            for subgraph in node.subgraphs:
                visit(subgraph)
            restate(node.outputs)
        while len(names) > outer:
            names.popitem()

    visit(graph)


def remove_dead(graph: Graph) -> None:
    """Drop the nodes, loop variables and results of branches that no output or `Check` needs."""
    dead: list[Value] = []
    _sweep(graph, needed(graph.nodes, graph.outputs), dead)
    if gone := {x for x in dead if any(map(x.own_symbol, (*x.shape, x.symbolic)))}:
        restate_sizes(graph, gone)


def needed(
    nodes: Iterable[Node], roots: Iterable[Value], operands: Operands = lambda node: node.inputs
) -> set[Value | Node]:
    """What some nodes must compute for their checks and for `roots`, which may be inside them.

    `operands` tells which operands to follow from a node without subgraphs.
    """
    needs: _Needs = {}
    pending: list[Value | Node | None] = [*roots, *_record_needs(nodes, needs, operands)]
    live: set[Value | Node] = set()
    while pending:
        if (item := pending.pop()) is not None and item not in live:
            live.add(item)
            pending += needs.get(item, ())
    return live


def _record_needs(nodes: Iterable[Node], needs: _Needs, operands: Operands) -> list[Node]:
    """Note what each node and each value needs. Gives the nodes that are or hold a `Check`."""
    checks: list[Node] = []
    for node in nodes:
        subgraphs = node.subgraphs
        inner = [n for graph in subgraphs for n in _record_needs(graph.nodes, needs, operands)]
        if inner or node.op == "Check":
            checks += [node, *inner]
        needs[node] = node.inputs if subgraphs else operands(node)
        for value in node.outputs:
            needs[value] = [node]
        if node.op == "If":
            for value, *results in zip(node.outputs, *(graph.outputs for graph in subgraphs)):
                needs[value] = [node, *results]
        elif node.op == "Loop":
            loop = Loop(node)
            needs[node] = [loop.trips, loop.enter, loop.body.outputs[0]]
            for each in loop.carried:
                needs[each.top] = [each.start, each.end]
                needs[each.final] = [node, each.top]
            for item, stack in loop.scans:
                needs[stack] = [node, item]
        elif subgraphs:
            needs[node] = node.inputs + [value for graph in subgraphs for value in graph.outputs]
    return checks


def _sweep(graph: Graph, live: set[Value | Node], dead: list[Value]) -> None:
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        if node not in live:
            dead += node.outputs
            continue
        graph.nodes.append(node)
        if node.op == "If":
            dead += [value for value in node.outputs if value not in live]
            places = [i for i, value in enumerate(node.outputs) if value in live]
            node.outputs = [node.outputs[i] for i in places]
            for branch in node.subgraphs:
                branch.outputs = [branch.outputs[i] for i in places]
        elif node.op == "Loop":
            loop = Loop(node)
            before = [*loop.body.inputs, *node.outputs]
            carried = [each for each in loop.carried if each.top in live]
            loop.set_parts(carried, [each for each in loop.scans if each.stack in live])
            dead += set(before).difference(loop.body.inputs, node.outputs)
        for subgraph in node.subgraphs:
            _sweep(subgraph, live, dead)
