"""The graph values in a form's slots, where some may be missing."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, Type, Value
from ch2o.graph.sizes import Dim
from ch2o.interpreter.joins.forms import Slot
from ch2o.interpreter.state.values import Marker
from ch2o.tensor import Int, Tensor, TensorList, control, ops
from ch2o.tensor.core import as_tensor

EMPTY = Marker("empty")  # a sequence with no elements, and so of any sizes
Filling = Value | Marker | None  # the marker is EMPTY, and None means that any value will do


def common_type(slot: Slot, fillings: Sequence[Filling], inner: set[Value]) -> Type:
    """What holds for all the fillings, outside the graphs that define `inner`."""
    types = [each.type for each in fillings if isinstance(each, Value)]
    if not types:
        return Type(slot.dtype, (None,) * slot.rank, slot.sequence)
    result = types[0]
    for each in types[1:]:
        result = result.join(each)
    if not slot.sequence and len(types) < len(fillings):
        return for_stand_in(result)
    shape = [
        None if dim is None or any(s.source in inner for s in sizes.symbols(dim)) else dim
        for dim in result.shape
    ]
    return result._replace(shape=tuple(shape))


def for_stand_in(of: Type) -> Type:
    """With the sizes that a stand-in can have here, which so stay proven past a first `None`."""
    kept = [dim if isinstance(dim, int) or ops.axis_in_sight(dim) else None for dim in of.shape]
    return of._replace(shape=tuple(kept))


def _length(dim: Dim | None) -> Int:
    if axis := ops.axis_in_sight(dim):
        return ops.length(*axis)
    return dim if isinstance(dim, int) else 0


def filled(filling: Filling, of: Type) -> Value:
    """The value itself, or a stand-in of the given type."""
    if isinstance(filling, Value):
        return filling
    if of.sequence:
        return TensorList.empty(of).value
    return ops.full([_length(dim) for dim in of.shape], 0, of.dtype).value


def select(slot: Slot, options: Sequence[tuple[Tensor, Filling]]) -> Filling:
    """The filling whose flag is true. Exactly one is."""
    options = [option for option in options if option[1] is not None]
    if all(filling is options[0][1] for _, filling in options):
        return options[0][1] if options else None
    if slot == Slot(BOOL, 0):
        either = as_tensor(False)
        never = as_tensor(False).value  # most of a large choice's flags are
        for flag, filling in [option for option in options if option[1] is not never]:
            either = either | (flag & Tensor(filled(filling, Type(BOOL, ()))))
        return either.value
    of = common_type(slot, [filling for _, filling in options], set())
    chosen = Tensor(filled(options[-1][1], of))
    for flag, filling in options[:-1]:
        chosen = _either(slot, flag, Tensor(filled(filling, of)), chosen)
    return chosen.value


def _either(slot: Slot, flag: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if slot.rank or slot.sequence:  # their sizes may differ
        return control.cond(flag, lambda: [a], lambda: [b])[0]
    return ops.where(flag, a, b)
