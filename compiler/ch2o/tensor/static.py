"""Asking for a value at compile time, which may pin inputs to the example."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch, Unsupported
from ch2o.graph.builder import current
from ch2o.graph.dependence import Aspect, sources
from ch2o.graph.ir import Value
from ch2o.graph.sizes import Dim, Size, Symbol, evaluate
from ch2o.pyvalue import PyValue
from ch2o.tensor.core import PYTHON, SCALAR, Tensor


class NeedsStatic(Unsupported):
    """Compiling starts again with `pins` fixed to the example. Without any, this is a refusal."""

    def __init__(self, what: str, *aspects: Aspect) -> None:
        super().__init__(
            f"{what} must be known at compile time, but depends on the contents of an array",
            "Compute it from shapes, constants or Python number arguments.",
        )
        self.sources = sources(*aspects)
        self.pins = [aspect for aspect in self.sources if aspect in current().pinnable]


def static(operand: PyValue, what: str = "this value") -> PyValue:
    """The plain Python or NumPy value, also inside tuples and lists."""
    if type(operand) in (tuple, list):
        return type(operand)(static(item, what) for item in operand)
    if not isinstance(operand, Tensor):
        return operand
    array = operand.const
    if array is None:
        raise NeedsStatic(what, (operand.value, "value"))
    if operand.kind is PYTHON:
        return array.item()
    return array[()] if operand.kind is SCALAR else array


def expect_size(x: Tensor, axis: int, size: int, what: str) -> None:
    """Declare that the operation about to be emitted fails unless the axis has this size.

    A mismatch is reported, and an input's axis is pinned if every run gets here. Nothing is
    checked at run time: that is left to the operation.
    """
    dim = x.dims[axis]
    if isinstance(dim, int) and dim != size:
        raise ShapeMismatch(f"{what} needs {size} on axis {axis}, but got {x.value.type}")
    if (place := _input_axis(dim)) and (example := current().pinnable[place]) != size:
        raise ShapeMismatch(f"{what} needs {size} on axis {axis}, but the example has {example}")
    pin_if_forced(dim, size)


def pin_if_forced(dim: Dim, size: Dim) -> None:
    """Pin `dim` if it is an input's axis that every run needs to be `size`, as in the example."""
    if (axis := _input_axis(dim)) and current().pinnable[axis] == size:
        raise NeedsStatic("this size", axis)


def example_size(dim: Dim) -> int | None:
    """A size in the example call, if it follows from the inputs' sizes and numbers alone."""

    def example_of(symbol: Symbol) -> int | None:
        number = current().pinnable.get(
            (symbol.source, "value" if symbol.axis is None else symbol.axis)
        )
        return None if number is None else int(number)

    return evaluate(dim, example_of)


def _input_axis(dim: Dim) -> tuple[Value, int] | None:
    """The input's axis that a size is, if that could be pinned and every run gets here."""
    builder = current()
    symbol = dim.atom if isinstance(dim, Size) else None
    if len(builder.scopes) > 1 or not isinstance(symbol, Symbol) or symbol.axis is None:
        return None
    return place if (place := (symbol.source, symbol.axis)) in builder.pinnable else None
