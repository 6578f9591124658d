"""Whether int64 arithmetic may wrap around, after which its polynomial would prove false things.

    len(x) * 3 + 1          fits, so it is known to be positive
    n + 1                   fits, since a Python int stays below 2**62
    seeds[0] * 5 + 1        may wrap, so its remainder by 5 need not be 1

The test is an upper bound on the magnitude, taken term by term. Lengths and trip numbers are
limited by memory and by time, and so is a product of different ones, but not a power of one.
"""

from __future__ import annotations

import math

from ch2o.graph import sizes
from ch2o.graph.ir import Value
from ch2o.graph.sizes import Atom, Dim, Symbol

LARGE_INT = 2**62  # a run fails before a Python int gets here, which leaves room to count on
_LONG = 2**28  # what a product of different lengths and trip numbers is taken to reach


class PythonInt(Symbol):
    """A scalar that is below `LARGE_INT`. Any other int64 may have any value."""


def fits(dim: Dim, limit: int = 2**63) -> bool:
    """Whether its magnitude is always below the limit."""
    counts = [symbol for symbol in sizes.symbols(dim) if symbol.bounds[0] >= 0]
    return all(_magnitude(dim, long, {}) < limit for long in counts or (None,))


def is_count(dim: Dim) -> bool:
    """Whether it is made of lengths and trip numbers, and is far from overflowing."""
    return all(symbol.bounds[0] >= 0 for symbol in sizes.symbols(dim)) and fits(dim, LARGE_INT)


def holds_python_ints(value: Value) -> bool:
    """Whether all its elements are proven to be below `LARGE_INT`, as places in an array are."""
    if value.dtype.itemsize < 8 or value.symbolic is not None and is_count(value.symbolic):
        return True
    if value.const is not None:
        return bool((abs(value.const.astype(float)) < LARGE_INT).all())
    node = value.node
    if node is None or value.dtype.kind == "f":
        return False
    if node.op == "Where":
        return all(each.made_by("ArgMax") or each.made_by("ArgMin") for each in node.inputs[1:])
    if node.op in ("Cast", "Checked", "Gather", "Reshape", "Slice", "Squeeze"):
        return node.inputs[0].dtype.kind != "f" and holds_python_ints(node.inputs[0])
    return (
        node.op in ("ArgMax", "ArgMin", "NonZero") or node.op == "TopK" and value is node.outputs[1]
    )


def _magnitude(dim: Dim, long: Symbol | None, found: dict[Atom, float]) -> float:
    """The most that it can be, if one count is `long` and the others are 1."""
    if isinstance(dim, int):
        return abs(dim)
    for monomial in dim.terms:
        for atom, _ in monomial:
            if atom not in found:
                found[atom] = _atom_magnitude(atom, long, found)
    return sum(
        abs(coefficient) * math.prod(found[atom] ** power for atom, power in monomial)
        for monomial, coefficient in dim.terms.items()
    )


def _atom_magnitude(atom: Atom, long: Symbol | None, found: dict[Atom, float]) -> float:
    if not isinstance(atom, Symbol):
        most = max(_magnitude(operand, long, found) for operand in atom.operands)
        return min(most, max(map(abs, atom.bounds)))
    if atom.bounds[0] >= 0:
        return _LONG if atom is long else 1
    return LARGE_INT - 1 if isinstance(atom, PythonInt) else 2**63
