"""Restating run-time sizes, and computing them from the values in sight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ch2o.graph.builder import current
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


def note_sizes(value: Value) -> None:
    if value.sequence:
        return
    for axis, dim in (*enumerate(value.shape), (None, value.symbolic)):
        if isinstance(dim, Size) and holder(dim) is None:
            current().scope.known["holder", dim] = Holder(value, axis, next(_ages))


def holder(dim: Dim) -> Holder | None:
    """During a walk, the first value in sight that holds this size."""
    return current().recall(("holder", dim))


def in_sight(dim: Dim | None) -> bool:
    """Whether a size can be computed here. Before a loop, that proves it the same on all trips."""
    return dim is not None and _plan(dim) is not None


def computed(dim: Dim) -> Int:
    """An integer that is in sight."""
    plan = _plan(dim)
    assert plan is not None
    size = plan.compute()
    if isinstance(size, Tensor) and isinstance(dim, Size) and size.value.symbolic is None:
        size.value.symbolic = dim
    return size


def computed_shape(dims: Sequence[Dim]) -> list[Int]:
    """The shape of a value in a loop, which may come out negative if no trip is made."""
    return [computed(d) if ops.is_size(d) else ops.maximum(computed(d), 0) for d in dims]


class _Plan(NamedTuple):
    order: tuple[int, ...]  # sizes hold sets, and equal input must give equal nodes
    compute: Callable[[], Int]


def _plan(dim: Dim) -> _Plan | None:
    if isinstance(dim, int):
        return _Plan((-1, dim), lambda: dim)
    if (held := holder(dim)) is not None:
        x, axis = Tensor(held.value), held.axis
        return _Plan((held.age,), lambda: x if axis is None else ops.length(x, axis))
    atom = dim.atom
    if isinstance(atom, Compound):
        operands = list(atom.operands)
        if atom.op == "div" and not (isinstance(operands[1], int) and operands[1] > 0):
            return None
        return _combined(atom.op, [_plan(operand) for operand in operands])
    if atom is not None:
        return None
    terms = [
        [_plan(coefficient), *(_plan(Size.of(a)) for a, power in monomial for _ in range(power))]
        for monomial, coefficient in dim.terms.items()
    ]
    return _combined("add", [_combined("mul", factors) for factors in terms])


def _combined(op: str, parts: Sequence[_Plan | None]) -> _Plan | None:
    plans = [part for part in parts if part is not None]
    if len(plans) < len(parts):
        return None
    if op != "div":
        plans.sort(key=lambda plan: plan.order)
    order = tuple(itertools.chain.from_iterable(plan.order for plan in plans))
    return _Plan(order, lambda: functools.reduce(_COMBINE[op], [p.compute() for p in plans]))
