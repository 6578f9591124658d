"""Computes a proven size from the values that are in sight during a walk.

The walk notes the first value that holds each size. Any other size is in sight if it is arithmetic
on those. Before this loop, `2*x.1` is, by way of `x`, while the length of `found` is not:

    for row in x:
        pair = np.concatenate([row, row])      # float32[2*x.1]
        found = row[row > 0]                   # float32[found.0]

So `pair` has one shape on all trips, and a pass can make room for it before the loop.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ch2o.graph.builder import Table
from ch2o.graph.ir import Value
from ch2o.graph.sizes import Compound, Dim, Size
from ch2o.tensor import Int, Tensor, ops

_COMBINE: dict[str, Callable[[Int, Int], Int]] = {
    "add": ops.add,
    "mul": ops.multiply,
    "div": ops.floor_divide,
    "min": ops.minimum,
    "max": ops.maximum,
    "broadcast": lambda a, b: ops.where(a == 1, b, a),
}
_ages = itertools.count()


class Holder(NamedTuple):
    """A tensor that has a size on `axis`, or with None a scalar that equals it."""

    value: Value
    axis: int | None
    age: int


_HOLDERS = Table[Dim, Holder]()


def note_sizes(value: Value) -> None:
    if value.sequence:
        return
    for axis, dim in (*enumerate(value.shape), (None, value.symbolic)):
        if isinstance(dim, Size) and holder(dim) is None:
            _HOLDERS[dim] = Holder(value, axis, next(_ages))


def holder(dim: Dim) -> Holder | None:
    """During a walk, the first value in sight that holds this size."""
    return _HOLDERS.get(dim)


def in_sight(dim: Dim | None) -> bool:
    """Whether a size can be computed here. Before a loop, that proves it the same on all trips."""
    return dim is not None and _recipe(dim) is not None


def computed(dim: Dim) -> Int:
    """An integer that is in sight."""
    recipe = _recipe(dim)
    assert recipe is not None
    size = recipe.compute()
    if isinstance(size, Tensor) and isinstance(dim, Size) and size.value.symbolic is None:
        size.value.symbolic = dim
    return size


def computed_shape(dims: Sequence[Dim]) -> list[Int]:
    """The shape of a value in a loop, which may come out negative if no trip is made."""
    return [computed(d) if ops.is_size(d) else ops.maximum(computed(d), 0) for d in dims]


class _Recipe(NamedTuple):
    order: tuple[int, ...]  # sizes hold sets, and equal input must give equal nodes
    compute: Callable[[], Int]


def _recipe(dim: Dim) -> _Recipe | None:
    if isinstance(dim, int):
        return _Recipe((-1, dim), lambda: dim)
    if (held := holder(dim)) is not None:
        x, axis = Tensor(held.value), held.axis
        return _Recipe((held.age,), lambda: x if axis is None else ops.length(x, axis))
    atom = dim.atom
    if isinstance(atom, Compound):
        operands = list(atom.operands)
        if atom.op == "div" and not (isinstance(operands[1], int) and operands[1] > 0):
            return None
        return _combined(atom.op, [_recipe(operand) for operand in operands])
    if atom is not None:
        return None
    terms = [
        [
            _recipe(coefficient),
            *(_recipe(Size.of(a)) for a, power in monomial for _ in range(power)),
        ]
        for monomial, coefficient in dim.terms.items()
    ]
    return _combined("add", [_combined("mul", factors) for factors in terms])


def _combined(op: str, parts: Sequence[_Recipe | None]) -> _Recipe | None:
    recipes = [part for part in parts if part is not None]
    if len(recipes) < len(parts):
        return None
    if op != "div":
        recipes.sort(key=lambda recipe: recipe.order)
    order = tuple(itertools.chain.from_iterable(recipe.order for recipe in recipes))
    return _Recipe(order, lambda: functools.reduce(_COMBINE[op], [p.compute() for p in recipes]))
