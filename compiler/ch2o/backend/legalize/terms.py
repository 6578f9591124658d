"""A short notation for the formulas that replace nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import BOOL, INT64, Graph, Type, Value

import numpy as np

_PREDICATES = frozenset({"Equal", "Greater", "Less"})


class Term:
    """A value whose operators emit ONNX's. A number beside it takes its dtype."""

    def __init__(self, value: Value) -> None:
        self.value, self.dtype, self.shape = value, value.dtype, value.shape

    def like(self, other: Any) -> Term:
        return other if isinstance(other, Term) else constant(other, self.dtype)

    def apply(self, op: str, *others: Any, **attributes: Any) -> Term:
        """An elementwise operator."""
        operands = [self, *map(self.like, others)]
        shape = sizes.broadcast(*(each.shape for each in operands))
        dtype = BOOL if op in _PREDICATES else self.dtype
        return emit(op, operands, Type(dtype, shape), **attributes)

    def cast(self, dtype: Any) -> Term:
        if self.dtype == dtype:
            return self
        return emit("Cast", [self], Type(np.dtype(dtype), self.shape), to=np.dtype(dtype))

    def __add__(self, other: Any) -> Term:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Term:
        return self.apply("Sub", other)

    def __rsub__(self, other: Any) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Term:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Term:
        return self.apply("Div", other)

    def __lt__(self, other: Any) -> Term:
        return self.apply("Less", other)

    def __gt__(self, other: Any) -> Term:
        return self.apply("Greater", other)

    def __abs__(self) -> Term:
        return self.apply("Abs")


def constant(value: Any, dtype: Any = INT64) -> Term:
    return Term(current().constant(np.asarray(value).astype(dtype)))


def emit(op: str, operands: Sequence[Term], result: Type, **attributes: Any) -> Term:
    return Term(current().emit(op, [each.value for each in operands], [result], **attributes)[0])


def where(condition: Term, x: Any, y: Term) -> Term:
    operands = [condition, y.like(x), y]
    return emit("Where", operands, Type(y.dtype, sizes.broadcast(*(o.shape for o in operands))))


def repeat(trips: Term, starts: Sequence[Term], step: Callable[..., Sequence[Term]]) -> Term:
    """The first of the carried values after `carried = step(i, *carried)` has run `trips` times."""
    types = [start.value.type for start in starts]
    body = Graph([Value(each) for each in (Type(INT64, ()), Type(BOOL, ()), *types)])
    index, proceed, *carried = body.inputs
    with current().inside(Scope(body)):
        body.outputs = [proceed, *(end.value for end in step(Term(index), *map(Term, carried)))]
    operands = [trips.value, None, *(start.value for start in starts)]
    return Term(current().emit("Loop", operands, types, body=body)[0])
