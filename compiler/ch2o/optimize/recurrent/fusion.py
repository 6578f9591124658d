"""Runs a hand-written recurrent cell as ONNX's `LSTM`, `GRU` or `RNN`, before its loop."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from ch2o.errors import ShapeMismatch
from ch2o.graph.control import Loop
from ch2o.graph.ir import FLOAT32, Value
from ch2o.graph.rewriting import substitute
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.loops.batching import row_of
from ch2o.optimize.recurrent.matching import Cell, Gate, recognize
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import as_tensor


def fuse_cell(loop: Loop) -> dict[Value, Value]:
    """Fuse one cell of a counted loop that is entered. Gives the results that it replaces."""
    trips = AllTrips(loop)
    if (found := fusable_cell(trips)) is None:
        return {}
    cell, sources = found
    hs, *finals = _run(cell, sources, trips)
    h = cell.states[0].end
    stacks = {stack: hs.value for item, stack in loop.scans if item is h}
    substitute(loop.body, {h: row_of(loop, hs)})
    return stacks | {state.final: x.value for state, x in zip(cell.states, finals, strict=True)}


def fusable_cell(trips: AllTrips) -> tuple[Cell, list[Value]] | None:
    for h in trips.loop.carried:
        if not h.top.sequence and h.top.dtype == FLOAT32 and len(h.top.shape) == 2:
            cell = recognize(trips.loop, h)
            if cell is not None and (sources := _sources(cell, trips)):
                return cell, sources
    return None


def _sources(cell: Cell, trips: AllTrips) -> list[Value] | None:
    """The cell's inputs, if they are known for all trips and every gate has all and the state."""
    h, first = cell.states[0].top, cell.gates[0].terms
    widths = {term.source: term.width for term in first if term.source is not None}
    for gate in cell.gates:
        terms = [*gate.terms, *gate.reset_biases]
        if {(t.source, t.width) for t in terms if t.source is not None} != widths.items():
            return None
        if any(len(term.columns) != widths.get(h) for term in terms):
            return None
    given = {x: cell.states[0].start if x is h else x for x in widths}
    if any(isinstance(n := given[x].shape[1], int) and n != widths[x] for x in widths):
        return None
    if any(state.end.shape[1] != widths[h] for state in cell.states):
        return None  # a cell of one unit broadcasts to a wider memory
    sources = [source for source in widths if source is not h]
    return sources if all(map(trips.knows, sources)) else None


def _run(cell: Cell, sources: list[Value], trips: AllTrips) -> list[Tensor]:
    """The hidden state after each trip, and the last of each state."""
    size = len(cell.gates[0].terms[0].columns)
    w = _joined(ops.concat([_weights(gate, x) for x in sources], 1) for gate in cell.gates)
    r = _joined(_weights(gate, cell.states[0].top) for gate in cell.gates)
    b = _joined(_bias(gate, size, reset) for reset in (False, True) for gate in cell.gates)

    xs = [trips.stack(source) for source in sources]
    starts = [ops.unsqueeze(Tensor(state.start), 0) for state in cell.states]
    batch = functools.reduce(_broadcast, [ops.length(x, 1) for x in xs + starts])
    # The operator checks only the inputs' total width, and not even that if there are no rows.
    wanted = {term.source: term.width for term in cell.gates[0].terms if term.source is not None}
    fit = as_tensor(True)
    for source, whole in zip([*sources, cell.states[0].top], [*xs, starts[0]], strict=True):
        fit &= ops.compare("Equal", ops.length(whole, 2), wanted[source])
    starts[0] = ops.checked(starts[0], fit, ShapeMismatch("a width does not fit the weights"))
    x = ops.concat([ops.broadcast_to(x, [1, batch, 1]) for x in xs], 2)
    widths = [1, size]  # the product with `h` needs its full width; `c` may broadcast
    states = [ops.broadcast_to(start, [1, batch, n]) for start, n in zip(starts, widths)]
    hs, *finals = nn.recurrent(cell.op, x, w, r, b, None, states, **cell.attributes)
    return [ops.squeeze(hs, 1), *(ops.squeeze(final, 0) for final in finals)]


def _broadcast(a: Int, b: Int) -> Int:
    if ops.dim_of(b) in (1, ops.dim_of(a)):
        return a
    return ops.where(a == 1, b, a) if not isinstance(b, int) else b


def _joined(parts: Iterable[Tensor]) -> Tensor:
    return ops.unsqueeze(ops.concat(list(parts), 0), 0)


def _total(gate: Gate, parts: list[Tensor]) -> Tensor:
    total = functools.reduce(operator.add, parts)
    return -total if gate.negated else total


def _weights(gate: Gate, source: Value) -> Tensor:
    return _total(gate, [term.matrix() for term in gate.terms if term.source is source])


def _bias(gate: Gate, size: int, reset: bool) -> Tensor:
    terms = gate.reset_biases if reset else [term for term in gate.terms if term.source is None]
    return _total(gate, [term.vector() for term in terms] or [ops.full([size], 0, FLOAT32)])
