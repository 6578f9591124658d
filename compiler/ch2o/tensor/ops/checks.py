"""Failures at run time, and where gradients stop."""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.sizes import Size
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor, nodes, symbolic


def require(condition: Operand, error: BaseException, message: str | None = None) -> None:
    """Fail the run unless a bool scalar is true. This gives the graph a guard output."""
    from ch2o.tensor.static import pin_if_forced

    builder, holds = current(), as_tensor(condition)
    truth = builder.truth(holds.value)
    if truth is False:
        raise error
    if truth:
        return
    if equal := holds.value.made_by("Equal"):
        for size, wanted in (equal.inputs, equal.inputs[::-1]):
            if isinstance(size.symbolic, Size) and wanted.const is not None:
                pin_if_forced(size.symbolic, wanted.as_size())
    message = str(error) if message is None else message
    nodes("Check", [~holds], [], error=type(error), message=message)
    builder.assume(holds.value, True)


def checked(operand: Operand, condition: Operand, error: Exception) -> Tensor:
    """`operand`, whose every use fails unless a bool scalar is true.

    It needs no guard output and orders the check before the uses, but it copies the operand: give
    it an index, a size or a divisor rather than a large tensor.
    """
    x, holds = as_tensor(operand), as_tensor(condition)
    if holds.const is not None:
        if not holds.const:
            raise error
        return x
    attributes = {"error": type(error), "message": str(error)}
    return nodes("Checked", [x, ~holds], [x.value.type], **attributes)[0].of_kind(x.kind)


def checked_size(size: Int, condition: Operand, error: Exception) -> Int:
    """As `checked`, for an integer of which all that is proven stays so."""
    result = checked(size, condition, error)
    if result.const is not None:
        return int(result.const)
    if isinstance(proven := symbolic(size), Size):
        result.value.symbolic = proven
    return result


def stop_gradient(x: Tensor) -> Tensor:
    if not current().differentiable or x.dtype.kind not in "fc":
        return x
    return nodes("StopGradient", [x], [x.value.type])[0].of_kind(x.kind)
