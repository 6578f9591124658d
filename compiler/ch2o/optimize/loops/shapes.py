"""Proves more about the sizes in a loop, which is what lets its work be scanned and batched.

for t in range(len(x) - 2):          `x[t : t + 3]` has 3 rows, as it fits on the last trip;
    h = h + x[t : t + 3]             `h` keeps its first shape, if a trip from it gives it again
"""

from __future__ import annotations

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.rewriting import Substitution
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, substituted
from ch2o.optimize.rules import extending, keep
from ch2o.optimize.sizes_in_scope import in_sight
from ch2o.tensor import Tensor, ops

import numpy as np

_WIDEST_WINDOW = 64


def sharpen_shapes(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop, facts = Loop(node), Substitution()
    if loop.trips is not None:
        _bound_windows(loop, facts)
    facts.apply(loop.body)
    settled = Substitution()
    settled.learnt = _settled_sizes(loop)
    settled.apply(loop.body)

    carried = []
    for each in loop.carried:
        if not each.top.sequence and each.top.shape == each.start.shape != each.final.shape:
            each = each._replace(final=Value(each.start.type, node))
        carried.append(each)
    if carried == loop.carried and not facts.replaced and not settled.learnt:
        return None
    loop.set_parts(carried, loop.scans)
    keep(node)
    return node.outputs


def _bound_windows(loop: Loop, facts: Substitution) -> None:
    """`x[t : t + k]` has `k` items if it stays inside `x` up to the last trip. Gather them."""
    nodes, loop.body.nodes = loop.body.nodes, []
    for node in nodes:
        if (window := _window(loop, node)) is None:
            loop.body.nodes.append(node)
            continue
        x, axis, start, width = window
        with extending(loop.body):
            places = Tensor(node.inputs[1])
            places = places + np.arange(width) if width > 1 else places
            facts.add(node.outputs[0], ops.take(Tensor(x), places, axis).value)
        for bound in (start, start + width):
            clamped = sizes.minimum(bound, x.shape[axis])
            if isinstance(clamped, Size) and isinstance(clamped.atom, sizes.Compound):
                facts.learnt[clamped.atom] = bound


def _window(loop: Loop, node: Node) -> tuple[Value, int, Dim, int] | None:
    """The operand, axis, start and width of a slice that is never cut short."""
    if (
        node.op != "Slice"
        or len(node.inputs) != 4
        or not node.inputs[3]
        or node.inputs[3].const is None
    ):
        return None
    x, first, last, axes = node.inputs
    scalars = [bound.made_by("Unsqueeze") for bound in (first, last)]
    if scalars[0] is None or scalars[1] is None or loop.trips is None:
        return None
    start, stop = (each.inputs[0].as_size() for each in scalars if each)
    index, width, axis = loop.index.as_size(), stop - start, int(axes.const[0])
    assert isinstance(index, Size) and isinstance(index.atom, Symbol)
    if not isinstance(width, int) or not 0 < width <= _WIDEST_WINDOW:
        return None
    at_first, at_second, at_last = (
        substituted(start, {index.atom: i}) for i in (0, 1, _trips_if_any(loop.trips) - 1)
    )
    if start != at_first + (at_second - at_first) * index or not in_sight(x.shape[axis]):
        return None
    if not in_sight(at_first) or not sizes.at_most(0, start) or start == at_first:
        return None
    inside = sizes.at_most(at_first, at_second) and sizes.at_most(at_last + width, x.shape[axis])
    return (x, axis, start, width) if inside else None


def _trips_if_any(trips: Value) -> Dim:
    count = trips.as_size()
    atom = count.atom if isinstance(count, Size) else None
    if isinstance(atom, sizes.Compound) and atom.op == "max" and len(atom.operands) == 2:
        return next(iter(set(atom.operands) - {0})) if 0 in atom.operands else count
    return count


def _settled_sizes(loop: Loop) -> dict[Atom, Dim]:
    """The sizes of loop variables that keep their first value, by induction on the trips."""
    guesses: dict[Atom, Dim] = {}
    ends: dict[Atom, Dim] = {}
    for each in loop.carried:
        for start, top, end in zip(each.start.shape, each.top.shape, each.end.shape, strict=True):
            symbol = top.atom if isinstance(top, Size) else None
            if isinstance(symbol, Symbol) and symbol.source is each.top:
                guesses[symbol], ends[symbol] = start, end
    while wrong := [s for s, dim in guesses.items() if substituted(ends[s], guesses) != dim]:
        for symbol in wrong:
            del guesses[symbol]
    return guesses
