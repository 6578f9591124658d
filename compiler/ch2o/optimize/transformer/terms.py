"""Reads arithmetic without regard to the order of its operands, or to its brackets.

    0.5 * x / s     and     x * (1 / s) / 2     are both     Product(0.5, above=[x], below=[s])

Only a node with one reader is looked into, as any other would still have to be computed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import is_unchecked, stretches
from ch2o.optimize.rules import Readers

_DEPTH = 3  # of the nodes inside a product
_ROUNDING = 1e-6  # constants are written with more or fewer digits


class Product(NamedTuple):
    scale: float
    above: list[Value]
    below: list[Value]


def number(value: Value) -> float | None:
    """What a constant scalar is, if it is a finite number."""
    if value.const is None or value.shape or not math.isfinite(value.const):
        return None
    return float(value.const)


def is_near(found: float, wanted: float) -> bool:
    return math.isclose(found, wanted, rel_tol=_ROUNDING)


def either_way(node: Node | None) -> Iterator[tuple[Value, Value]]:
    """The two operands of a commutative node, in both orders."""
    if node is not None:
        a, b = node.inputs
        yield from ((a, b), (b, a))


def product_at(node: Node, readers: Readers, depth: int = _DEPTH) -> Product:
    """The factors of a `Mul`, a `Div` or a `Reciprocal`."""
    parts = [product_of(x, readers, depth) for x in node.inputs]
    a, b = parts if len(parts) == 2 else (Product(1.0, [], []), parts[0])
    if node.op == "Mul":
        return Product(a.scale * b.scale, a.above + b.above, a.below + b.below)
    return Product(a.scale / b.scale, a.above + b.below, a.below + b.above)


def product_of(value: Value, readers: Readers, depth: int = _DEPTH) -> Product:
    # A number far from 1 stays a factor, as the order of the steps may be what avoids an overflow.
    if (scale := number(value)) is not None and 2**-16 <= abs(scale) <= 2**16:
        return Product(scale, [], [])
    if depth and (node := readers.private(value, "Div", "Mul", "Reciprocal")):
        return product_at(node, readers, depth - 1)
    return Product(1.0, [value], [])


def unexpanded(value: Value) -> Value:
    """What a value repeats, if it comes from an `Expand` that cannot fail."""
    node = value.made_by("Expand")
    if node and is_unchecked(node.inputs[1]) and stretches(node.inputs[0].shape, value.shape):
        small: Value = node.inputs[0]
        return small
    return value
