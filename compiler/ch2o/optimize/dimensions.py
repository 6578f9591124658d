"""Restating run-time sizes, and computing them from the values in sight."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ch2o.graph import sizes
from ch2o.graph.sizes import Atom, Dim, Size, Symbol


def substituted(dim: Dim, equals: Mapping[Symbol, Dim]) -> Dim:
    """`dim` with some of its symbols replaced."""
    if isinstance(dim, int) or not any(symbol in equals for symbol in sizes.symbols(dim)):
        return dim
    total: Dim = 0
    for monomial, coefficient in dim.terms.items():
        factors = [_atom(atom, equals) for atom, power in monomial for _ in range(power)]
        total = total + sizes.product(factors) * coefficient
    return total


def _atom(atom: Atom, equals: Mapping[Symbol, Dim]) -> Dim:
    if isinstance(atom, Symbol):
        return equals.get(atom, Size.of(atom))
    operands = [substituted(operand, equals) for operand in atom.operands]
    if atom.op == "div":
        return Size.of(atom) if operands[1] == 0 else operands[0] // operands[1]
    if atom.op != "broadcast":
        return functools.reduce(sizes.minimum if atom.op == "min" else sizes.maximum, operands)
    if len({each for each in operands if isinstance(each, int)} - {1}) > 1:
        return Size.of(atom)  # the node fails if it is reached
    return sizes.broadcast(*((operand,) for operand in operands))[0]
