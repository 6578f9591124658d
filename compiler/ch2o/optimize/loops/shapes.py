"""Proves more about the sizes in a loop, which is what lets its work be scanned and batched.

for t in range(len(x) - 2):          `x[t : t + 3]` has 3 rows, as `windows` finds;
    h = h + x[t : t + 3]             `h` keeps its first shape, if a trip from it gives it again
"""

from __future__ import annotations

from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.rewriting import Substitution
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, substituted
from ch2o.optimize.loops.windows import bound_windows
from ch2o.optimize.rules import keep


def sharpen_shapes(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop = Loop(node)
    bounded = loop.trips is not None and bound_windows(loop)
    settled = Substitution()
    settled.learnt = _settled_sizes(loop)
    settled.apply(loop.body)

    carried = []
    for each in loop.carried:
        if not each.top.sequence and each.top.shape == each.start.shape != each.final.shape:
            each = each._replace(final=Value(each.start.type, node))
        carried.append(each)
    if carried == loop.carried and not bounded and not settled.learnt:
        return None
    loop.set_parts(carried, loop.scans)
    keep(node)
    return node.outputs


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
