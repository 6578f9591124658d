"""`If` and `Loop` over tensors and sequences."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import branches
from ch2o.graph.ir import BOOL, INT64, Graph, Type, Value
from ch2o.graph.rewriting import defined_in, mentions
from ch2o.graph.sizes import Dim, Size, Symbol
from ch2o.tensor import ops
from ch2o.tensor.core import PYTHON, Int, Operand, Tensor, as_tensor


def emit_if(condition: Value, then: Graph, otherwise: Graph, results: list[Type]) -> list[Value]:
    """A size that differs between the branches keeps the bounds that hold in both."""
    made = current().emit("If", [condition], results, then_branch=then, else_branch=otherwise)
    known = _tested(condition, True), _tested(condition, False)
    for value, *sources in zip(made, then.outputs, otherwise.outputs):
        shape = list(value.shape)
        for axis in [axis for axis, dim in enumerate(shape) if value.own_symbol(dim)]:
            dims = [sure.get(x.shape[axis], x.shape[axis]) for sure, x in zip(known, sources)]
            lows, highs = zip(*map(sizes.tight_bounds, dims))
            low, high = max(min(lows), 0), max(highs)
            shape[axis] = int(low) if low == high else Size.of(Symbol(value, axis, (low, high)))
        value.shape = tuple(shape)
    return made


def _tested(condition: Value, truth: bool) -> dict[Dim, Dim]:
    """The size that is known where a condition such as `len(x) != 1` has this value."""
    if negation := condition.made_by("Not"):
        return _tested(negation.inputs[0], not truth)
    test = condition.made_by("Equal") if truth else None
    pairs = itertools.permutations(test.inputs) if test else ()
    return {a.symbolic: b.as_size() for a, b in pairs if a.symbolic and b.const is not None}


def on_this_path(x: Tensor) -> Tensor:
    """What an `If` has only passed along, where its condition is known. That has sharper sizes."""
    node = x.value.made_by("If")
    if node is None or (truth := current().truth(node.inputs[0])) is None:
        return x
    branch = branches(node)[not truth]
    source = branch.outputs[node.outputs.index(x.value)]
    return x if source.node in branch.nodes else Tensor(source, x.kind)


def cond(
    condition: Operand,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of one function or the other, which agree in dtypes and ranks."""
    builder, test = current(), as_tensor(condition).value
    if (truth := builder.truth(test)) is not None:
        return list(then() if truth else otherwise())
    graphs = Graph(), Graph()
    for graph, function in zip(graphs, (then, otherwise), strict=True):
        with builder.inside(Scope(graph)):
            builder.assume(test, function is then)
            graph.outputs = [result.value for result in function()]
    types = [a.type.join(b.type) for a, b in zip(*(g.outputs for g in graphs), strict=True)]
    return [Tensor(value) for value in emit_if(test, *graphs, types)]


class Body:
    """The body of a `Loop` under construction."""

    def __init__(self) -> None:
        index = Value(Type(INT64, ()))
        index.symbolic = Size.of(Symbol(index, None, (0, math.inf)))
        self.index = Tensor(index, PYTHON)
        self.graph = Graph([index, Value(Type(BOOL, ()))])
        self.scope = Scope(self.graph)

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        with current().inside(self.scope):
            yield

    def carry(self, of: Type) -> Value:
        """A new loop variable. Its type must hold on every trip."""
        self.graph.inputs.append(Value(of))
        return self.graph.inputs[-1]

    def outer_types(self, values: Sequence[Value]) -> list[Type]:
        """Their types, without the sizes that may change from trip to trip."""
        inner = defined_in(self.graph)
        return [
            x.type._replace(shape=tuple(None if mentions(dim, inner) else dim for dim in x.shape))
            for x in values
        ]

    def finish(
        self,
        trips: Int | None,
        enter: Operand | None,
        starts: Sequence[Value],
        repeat: Value | None,
        ends: Sequence[Value],
        scans: Sequence[Value] = (),
    ) -> tuple[list[Value], list[Value]]:
        """Emit the loop, and give the final loop variables and the stacked `scans`.

        It runs at most `trips` times, starts if `enter`, and goes on while `repeat`. A scanned
        value has one shape on all trips; after zero trips, only its static sizes are kept.
        """
        self.graph.outputs = [repeat or self.graph.inputs[1], *ends, *scans]
        if enter is None and repeat is not None:
            enter = True
        limit = None if trips is None else as_tensor(trips, INT64).value
        first = None if enter is None else as_tensor(enter).value
        results = self.outer_types(self.graph.inputs[2:])
        count = None
        if trips is not None and enter is None and ops.is_size(ops.dim_of(trips)):
            count = ops.dim_of(trips)
        for value in scans:
            results.append(Type(value.dtype, (count, *value.type.fixed_sizes_only().shape)))
        outputs = current().emit("Loop", [limit, first, *starts], results, body=self.graph)
        return outputs[: len(starts)], outputs[len(starts) :]


def loop(
    trips: Int | None,
    starts: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
    proceed: Callable[..., Tensor] | None = None,
) -> list[Tensor]:
    """Repeat `carried = step(i, *carried)`, at most `trips` times and while `proceed(*carried)`.

    `step` may be traced several times. Any results beyond the carried ones are stacked over the
    trips and returned after them; each must keep one shape.
    """
    types = [start.value.type for start in starts]
    while True:
        body = Body()
        with body.building():
            results = step(body.index, *(Tensor(body.carry(each)) for each in types))
            ends, scans = results[: len(starts)], results[len(starts) :]
            repeat = None if proceed is None else proceed(*ends).value
        joined = [each.join(end.value.type) for each, end in zip(types, ends, strict=True)]
        if joined == types:
            break
        types = joined
    enter = None if proceed is None else proceed(*starts)
    values = [[x.value for x in group] for group in (starts, ends, scans)]
    finals, stacks = body.finish(trips, enter, values[0], repeat, values[1], values[2])
    return [Tensor(value) for value in finals + stacks]


def scan(count: Int, item: Callable[[Tensor], Tensor]) -> Tensor:
    """`item(i)` for `i` in `range(count)`, stacked."""
    return loop(count, [], lambda i: [item(i)])[0]
