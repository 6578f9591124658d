"""What the passes compute about a loop, and add to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_fixed, is_static
from ch2o.graph.rewriting import defined_in, remove_dead, restate_sizes
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, substituted
from ch2o.optimize.rules import keep, shared_type
from ch2o.optimize.sizes_in_scope import in_sight
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor

import numpy as np

_FEW_WEIGHTS = 4096
_MANY_WEIGHTS = 2**20


def most_trips(loop: Loop) -> Tensor:
    assert loop.trips is not None
    return ops.maximum(Tensor(loop.trips), 0)


def is_entered(loop: Loop) -> Tensor:
    """Whether it makes any trip."""
    entered = as_tensor(True) if loop.enter is None else Tensor(loop.enter)
    return entered if loop.trips is None else entered & (Tensor(loop.trips) > 0)


def stacked(loop: Loop, item: Value) -> Tensor:
    """Add a scan output, whose length is proven if the number of trips is."""
    if loop.trips is None or loop.repeat is not None or loop.enter is not None:
        return Tensor(loop.scan(item))
    return Tensor(loop.scan(item, sizes.maximum(loop.trips.as_size(), 0)))


def is_steady(loop: Loop, item: Value) -> bool:
    """During a walk, whether a value of the body has the same shape on every trip."""
    following: dict[Atom, Dim] = {}
    for each in loop.carried:
        for dim, after in zip(each.top.shape, each.end.shape, strict=True):
            if isinstance(dim, Size) and isinstance(dim.atom, Symbol) and not in_sight(dim):
                following.setdefault(dim.atom, after)
    return all(
        substituted(dim, following) == dim
        and all(symbol in following or in_sight(Size.of(symbol)) for symbol in sizes.symbols(dim))
        for dim in item.shape
    )


def has_weights(loop: Loop) -> bool:
    """Whether it is a network's, whose weights onnxruntime would not pack a graph further down."""
    fixed = [x for x in loop.body.captures() if is_static(x) and is_fixed(x)]
    return any(len(x.shape) > 1 and math.prod(x.shape) > _FEW_WEIGHTS for x in fixed)


def streams_weights(loop: Loop) -> bool:
    """Whether each trip multiplies by large weights, which outweighs any copy that it makes."""
    factors = [node.inputs[1] for node in loop.body.nodes if node.op in ("MatMul", "Gemm")]
    sources = [turned.inputs[0] if (turned := x.made_by("Transpose")) else x for x in factors]
    return sum(x.stored.size for x in sources if x.stored is not None) >= _MANY_WEIGHTS


def without_trips(loop: Loop) -> list[Value]:
    """The loop's results if it is not entered."""
    shapes = [[d if isinstance(d, int) else 0 for d in stack.shape[1:]] for _, stack in loop.scans]
    empties = [np.zeros([0, *shape], scan[1].dtype) for shape, scan in zip(shapes, loop.scans)]
    return [each.start for each in loop.carried] + [current().constant(x) for x in empties]


def if_entered(loop: Loop, emit: Callable[[], Sequence[Value]]) -> list[Value]:
    """The results of a loop, which `emit` computes for the runs in which it makes a trip."""
    builder, node = current(), loop.node
    entered, skipped = is_entered(loop), without_trips(loop)
    types = [shared_type(value) for value in node.outputs]
    before, region = defined_in(Graph(nodes=[node])), Graph()
    with builder.inside(Scope(region)):
        region.outputs = list(emit())
    remove_dead(region)
    restate_sizes(region, before - defined_in(region))  # moved work took its sizes from the body
    if region.nodes == [node] or builder.truth(entered.value):
        for each in region.nodes:
            keep(each)
        return region.outputs
    return control.emit_if(entered.value, region, Graph(outputs=skipped), types)


def deepest(graph: Graph) -> int:
    """How many loops the deepest of those that carry an array or a list is in, itself included."""
    depths = [0]
    for node in graph.nodes:
        inner = max(map(deepest, node.subgraphs), default=0)
        tops = node.attributes["body"].inputs if node.op == "Loop" else []
        depths.append(inner + bool(tops and (inner or any(x.shape or x.sequence for x in tops))))
    return max(depths)


def loop_at(node: Node, depth: int) -> Loop | None:
    """During a walk, the node as a loop, if it is one and is inside so many others."""
    if node.op != "Loop":
        return None
    enclosing = sum(bool(scope.graph.inputs) for scope in current().scopes[1:])
    return Loop(node) if enclosing == depth else None
