"""Operations that combine the elements of an axis."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor.aliases import Axes, Axis, Flag
from ch2o.tensor.core import Int, Tensor, node, nodes
from ch2o.tensor.ops.elementwise import cast, promote
from ch2o.tensor.ops.movement import slice_axis
from ch2o.tensor.ops.shapes import dim_of, int_vector, normalize_axes, normalize_axis


def _reduced(x: Tensor, axes: list[int], keepdims: bool) -> tuple[Dim, ...]:
    return tuple(
        1 if i in axes else dim for i, dim in enumerate(x.dims) if keepdims or i not in axes
    )


def reduce(op: str, x: Tensor, axis: Axes = None, keepdims: Flag = False) -> Tensor:
    """Sum, Mean, Prod, Max, Min or LogSumExp over one axis, several or all, in the dtype of `x`."""
    axes = sorted(normalize_axes(axis, x.ndim))
    if not axes:
        return x
    result = Type(x.dtype, _reduced(x, axes, bool(keepdims)))
    return node(f"Reduce{op}", [x, int_vector(axes)], result, keepdims=int(keepdims))


def arg_extreme(op: str, x: Tensor, axis: Axis, keepdims: bool = False) -> Tensor:
    """The first place of the Max or Min, as int64."""
    axis = normalize_axis(axis, x.ndim)
    result = Type(INT64, _reduced(x, [axis], keepdims))
    return node(f"Arg{op}", [x], result, axis=axis, keepdims=int(keepdims))


def cumsum(x: Tensor, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    operands: list[Int] = [x, normalize_axis(axis, x.ndim)]
    return node("CumSum", operands, x.value.type, exclusive=int(exclusive), reverse=int(reverse))


def top_k(x: Tensor, k: Int, axis: Axis, largest: bool, in_order: bool = True) -> list[Tensor]:
    """The values and their int64 indices. If they are `in_order`, ties keep theirs."""
    axis = normalize_axis(axis, x.ndim)
    dims = (*x.dims[:axis], dim_of(k), *x.dims[axis + 1 :])
    if dims[axis] == 0:  # ONNX's checker rejects a constant K of 0
        nothing = slice_axis(x, axis, 0, 0)
        return [nothing, cast(nothing, INT64)]
    results = [Type(x.dtype, dims), Type(INT64, dims)]
    options = {"axis": axis, "largest": int(largest)} | ({} if in_order else {"sorted": 0})
    return nodes("TopK", [x, int_vector([k])], results, **options)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """NumPy's matmul."""
    from ch2o.tensor.static import expect_size

    a, b = promote(x, y)
    if not a.ndim or not b.ndim:
        raise ShapeMismatch("matmul does not take scalars")
    inner = -2 if b.ndim > 1 else -1
    if isinstance(size := b.dims[inner], int):
        expect_size(a, -1, size, f"a product with {b.value.type}")
    elif isinstance(size := a.dims[-1], int):
        expect_size(b, inner, size, f"a product with {a.value.type}")
    batch = sizes.broadcast(a.dims[:-2], b.dims[:-2])
    dims = batch + a.dims[-2:-1] + (b.dims[-1:] if b.ndim > 1 else ())
    return node("MatMul", [a, b], Type(a.dtype, dims))
