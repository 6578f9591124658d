"""What the passes compute about a loop, and add to it."""

from __future__ import annotations

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.ir import Value
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, substituted
from ch2o.optimize.sizes_in_scope import in_sight
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor


def most_trips(loop: Loop) -> Tensor:
    assert loop.trips is not None
    return ops.maximum(Tensor(loop.trips), 0)


def is_entered(loop: Loop) -> Tensor:
    """Whether it makes any trip."""
    entered = as_tensor(True) if loop.enter is None else Tensor(loop.enter)
    return entered if loop.trips is None else entered & (Tensor(loop.trips) > 0)


def stacked(loop: Loop, item: Value) -> Tensor:
    """Add a scan output, whose length is proven if the number of trips is."""
    if loop.trips is None or loop.repeat is not None or loop.enter is not None:
        return Tensor(loop.scan(item))
    return Tensor(loop.scan(item, sizes.maximum(loop.trips.as_size(), 0)))


def is_steady(loop: Loop, item: Value) -> bool:
    """During a walk, whether a value of the body has the same shape on every trip."""
    following: dict[Atom, Dim] = {}
    for each in loop.carried:
        for dim, after in zip(each.top.shape, each.end.shape, strict=True):
            if isinstance(dim, Size) and isinstance(dim.atom, Symbol) and not in_sight(dim):
                following.setdefault(dim.atom, after)
    return all(
        substituted(dim, following) == dim
        and all(symbol in following or in_sight(Size.of(symbol)) for symbol in sizes.symbols(dim))
        for dim in item.shape
    )
