"""Brings forward values into the backward subgraph of a branch or a loop.

ONNX lets no subgraph read another's values. The backward subgraph is first built as if it could.
Then each such value is either computed again, where that is cheap, or saved by the forward pass
and loaded:

    forward body                 the backward body reads
    x = Gather(xs, i)            x: computed again, from the outer `xs` and the index
    h = Tanh(Gemm(x, w, h))      h: saved, on a tape (in an `If`, as a further result)

Random draws are always saved.
"""

from __future__ import annotations

from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_repeatable
from ch2o.graph.rewriting import defined_in, remove_dead, restate_sizes, substitute

# Makes the forward pass keep a value, and gives a function that loads it in the current scope.
Saver = Callable[[Value], Callable[[], Value]]

_REARRANGING = frozenset({"Identity", "Squeeze", "StopGradient", "Transpose", "Unsqueeze"})
_PICKING = _REARRANGING | {"Expand", "Flatten", "Gather", "Reshape", "Slice"}


def connect(backward: Graph, forward: Graph, save: Saver, index: Value | None = None) -> None:
    """Make `backward` read nothing that `forward` defines. Saving a loop's `index` is free."""
    builder = current()
    remove_dead(backward)
    _read_shapes_early(backward, forward)
    saved, repeated = _plan(backward, forward, index)
    if any(value.sequence for value in saved):
        raise Unsupported(
            "a backward pass here reads a list that is made in a loop or a branch",
            "Stack the list into an array first.",
            builder.location,
        )

    loaders = [save(value) for value in saved]
    later, backward.nodes = backward.nodes, []
    with builder.inside(Scope(backward)):
        replaced = {value: load() for value, load in zip(saved, loaders, strict=True)}
        for node in repeated:
            operands = [replaced.get(value, value) for value in node.inputs]
            types = [value.type for value in node.outputs]
            copies = builder.emit(node.op, operands, types, **node.attributes)
            replaced.update(zip(node.outputs, copies, strict=True))
    backward.nodes += later
    substitute(backward, replaced)
    restate_sizes(backward, defined_in(forward))


def _plan(backward: Graph, forward: Graph, index: Value | None) -> tuple[list[Value], list[Node]]:
    """The values to save and the nodes to repeat, in order."""
    inner = defined_in(forward)
    steady = _steady_values(forward, inner, index)
    wanted = set(backward.captures())
    saved: list[Value] = []
    repeated: list[Node] = []
    for node in reversed(forward.nodes):
        if not wanted.isdisjoint(node.outputs) and _is_cheap(node, inner, steady):
            repeated.append(node)
            wanted.update(node.inputs)
        else:
            saved += [value for value in node.outputs if value in wanted]
    return [value for value in forward.inputs if value in wanted] + saved[::-1], repeated[::-1]


def _read_shapes_early(backward: Graph, forward: Graph) -> None:
    """Move a `Shape` to where its operand is, so that the operand need not be saved for it."""
    inner, own = defined_in(forward), defined_in(backward)
    others = Graph(
        backward.inputs, [n for n in backward.nodes if n.op != "Shape"], backward.outputs
    )
    needed = set(others.captures())
    nodes, backward.nodes = backward.nodes, []
    for node in nodes:
        home = backward
        if node.op == "Shape" and (operand := node.inputs[0]) not in own and operand not in needed:
            home = forward if operand in inner else current().scope.graph
        home.nodes.append(node)


def _steady_values(forward: Graph, inner: set[Value], index: Value | None) -> set[Value]:
    """The inner values that cost little to get from outer ones and the loop's index."""
    steady = set() if index is None else {index}
    for node in forward.nodes:
        small = all(value.dtype.kind != "f" or not value.shape for value in node.outputs)
        if (small or node.op in _PICKING) and _may_repeat(node):
            if all(value in steady or value not in inner for value in node.inputs):
                steady.update(node.outputs)
    return steady


def _may_repeat(node: Node) -> bool:
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    return is_repeatable(node) and not node.subgraphs and not any(v.sequence for v in values)


def _is_cheap(node: Node, inner: set[Value], steady: set[Value]) -> bool:
    if node.outputs[0] in steady:
        return True
    free = all(value in steady or value not in inner for value in node.inputs[1:])
    return _may_repeat(node) and (node.op == "Expand" or (node.op in _REARRANGING and free))
