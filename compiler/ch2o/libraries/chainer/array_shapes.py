"""Functions that give an array another shape, order or dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Type
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Function, Memory, attribute, member, replacement
from ch2o.libraries.chainer.arguments import Sizes, expect_arrays, expect_rank, float_rule
from ch2o.libraries.chainer.history import may_be_equal, nothing
from ch2o.libraries.chainer.rules import as_variable, is_variable, rule
from ch2o.libraries.chainer.variable import expect_cpu
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    PYTHON,
    ArrayLike,
    Axes,
    DType,
    Flag,
    Int,
    Tensor,
    TensorList,
    arrangement,
    ops,
    padding,
)
from ch2o.tensor.assembly import broadcast_exactly, reshape_exactly
from ch2o.tensor.core import as_tensor, node
from ch2o.tensor.derivatives import with_differential

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

VIEW, MAYBE_SHARED = Memory.VIEW, Memory.MAYBE_SHARED


def unless_it_has_that_shape(
    target: Callable[..., object], memory: Memory
) -> Callable[[Function], Function]:
    """A `rule(x, shape)` for a function that gives `x` itself if it has that shape already."""

    def define(function: Function) -> Function:
        @replacement(target)
        def choose(x: PyValue, shape: PyValue) -> PyValue:
            return chainer.as_variable(x) if _has_shape(x, shape) else function(x, shape)

        return rule(function, memory=memory)(function)

    return define


def _has_shape(x: Tensor, shape: Sizes) -> Flag:
    """Where only the run can tell, it is false unless a gradient depends on it."""
    is_tuple = isinstance(shape, tuple) or getattr(shape, "container", None) is tuple
    if not is_tuple or not isinstance(x, Tensor) or len(shape) != x.ndim:
        return False
    wanted = tuple(map(ops.dim_of, shape))
    if wanted == x.dims:
        return True
    if chainer.config.enable_backprop or not current().differentiable or -1 in wanted:
        return False
    same = as_tensor(may_be_equal(wanted, x.dims))
    for own, size in zip(x.shape, shape):
        same &= as_tensor(own) == as_tensor(size, INT64)
    return same.of_kind(PYTHON)


registry.rule(_has_shape, ignores_kinds=True)(_has_shape)


@unless_it_has_that_shape(F.reshape, VIEW)
def reshape(x: Tensor, shape: Sizes) -> Tensor:
    return reshape_exactly(x, list(shape))


@replacement(member(Variable, "reshape"))
def reshape_method(self: PyValue, *shape: PyValue) -> PyValue:
    whole = len(shape) == 1 and isinstance(shape[0], (tuple, list))
    return F.reshape(self, shape[0] if whole else shape)


@rule(F.flatten, memory=VIEW)
def flatten(x: Tensor) -> Tensor:
    return arrangement.flatten(x)


@rule(F.expand_dims, memory=VIEW)
def expand_dims(x: Tensor, axis: Int) -> Tensor:
    return ops.unsqueeze(x, int(axis))


@rule(F.squeeze, memory=VIEW)
def squeeze(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    return arrangement.squeeze_ones(x) if axis is None else ops.squeeze(x, axis)


@rule(F.transpose, attribute(Variable, "T"), memory=VIEW)
def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return ops.transpose(x, None if axes is None else list(axes))


@replacement(member(Variable, "transpose"))
def transpose_method(self: PyValue, *axes: PyValue) -> PyValue:
    whole = len(axes) == 1 and (axes[0] is None or isinstance(axes[0], (tuple, list)))
    return F.transpose(self, axes[0] if whole else axes if len(axes) else None)


@rule(F.swapaxes, memory=VIEW)
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    return arrangement.swap_axes(x, axis1, axis2)


@float_rule(F.moveaxis, memory=VIEW)
def moveaxis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    return arrangement.move_axis(x, source, destination)


@rule(F.rollaxis, memory=VIEW)
def rollaxis(x: Tensor, axis: int, start: int = 0) -> Tensor:
    return arrangement.roll_axis(x, axis, start)


@rule(F.flip, memory=VIEW)
def flip(x: Tensor, axis: int) -> Tensor:
    return arrangement.flip(x, ops.normalize_axis(axis, x.ndim))


@float_rule(F.fliplr, memory=VIEW)
def fliplr(a: Tensor) -> Tensor:
    return flip(a, 1)


@float_rule(F.flipud, memory=VIEW)
def flipud(a: Tensor) -> Tensor:
    return flip(a, 0)


@rule(F.diagonal, memory=MAYBE_SHARED)
def diagonal(x: Tensor, offset: Int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return arrangement.diagonal(x, offset, axis1, axis2)


@unless_it_has_that_shape(F.broadcast_to, MAYBE_SHARED)
def broadcast_to(x: Tensor, shape: Sizes) -> Tensor:
    return broadcast_exactly(x, list(shape))


@replacement(F.broadcast)
def broadcast_any(*args: PyValue) -> PyValue:
    return chainer.as_variable(args[0]) if len(args) == 1 else broadcast(*args)


def broadcast(*args: Tensor) -> tuple[Tensor, ...]:
    for x in args:
        expect_arrays(x)
    rank = max(x.ndim for x in args)
    shape: list[Int] = [1] * rank
    for x in args:
        for axis, size in enumerate(x.shape, rank - x.ndim):
            shape[axis] = _broadcast_size(shape[axis], size)
    return tuple(broadcast_exactly(x, shape) for x in args)


rule(broadcast, memory=MAYBE_SHARED, keeps=nothing)(broadcast)


def _broadcast_size(a: Int, b: Int) -> Int:
    if ops.dim_of(a) in (1, ops.dim_of(b)) or (isinstance(b, int) and b != 1):
        return b
    if isinstance(a, int) or isinstance(b, int):
        return a
    return ops.where(a == 1, b, a)


@rule(F.tile)
def tile(x: Tensor, reps: Int | tuple[Int, ...] | TensorList) -> Tensor:
    return arrangement.tile(x, list(reps) if isinstance(reps, tuple | TensorList) else [reps])


@rule(F.repeat)
def repeat(x: Tensor, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    return arrangement.repeat(x, repeats, axis)


@float_rule(F.pad)
def pad(x: Tensor, pad_width: ArrayLike, mode: str, **keywords: object) -> Tensor:
    # In every mode, Chainer drops the gradient of the border.
    y = padding.pad(x, pad_width, mode, **keywords)
    if mode == "constant":
        return y
    return with_differential(x, y, lambda dx: padding.pad(dx, pad_width))


@float_rule(F.depth2space, memory=MAYBE_SHARED)
def depth2space(X: Tensor, r: Int) -> Tensor:
    expect_rank(X, 4)
    if isinstance(r, Tensor):
        n, c, h, w = X.shape
        blocks = ops.transpose(ops.reshape(X, (n, r, r, c // (r * r), h, w)), (0, 3, 4, 1, 5, 2))
        return ops.reshape(blocks, (n, c // (r * r), h * r, w * r))
    batch, depth, height, width = X.dims
    _expect_multiple(X, r * r, 1)
    result = Type(X.dtype, (batch, depth // (r * r), height * r, width * r))
    return node("DepthToSpace", [X], result, blocksize=int(r))


@float_rule(F.space2depth, memory=MAYBE_SHARED)
def space2depth(X: Tensor, r: Int) -> Tensor:
    expect_rank(X, 4)
    if isinstance(r, Tensor):
        n, c, h, w = X.shape
        blocks = ops.transpose(ops.reshape(X, (n, c, h // r, r, w // r, r)), (0, 3, 5, 1, 2, 4))
        return ops.reshape(blocks, (n, c * r * r, h // r, w // r))
    batch, depth, height, width = X.dims
    _expect_multiple(X, r, 2, 3)
    result = Type(X.dtype, (batch, depth * r * r, height // r, width // r))
    return node("SpaceToDepth", [X], result, blocksize=int(r))


def _expect_multiple(x: Tensor, factor: int, *axes: int) -> None:
    for axis in axes:
        if isinstance(dim := x.dims[axis], int) and dim % factor:
            raise ShapeMismatch(f"axis {axis} of {x.value.type} must be a multiple of {factor}")


def _cast_memory(x: Tensor, typ: DType) -> Memory:
    return VIEW if x.dtype == typ else Memory.FRESH


@rule(F.cast, memory=_cast_memory, sets_kinds=True)
def cast(x: Tensor, typ: DType) -> Tensor:
    if is_variable(x) and x.dtype == typ and not chainer.config.enable_backprop:
        return x
    return as_variable(as_tensor(x, np.dtype(typ)))


@rule(F.copy, memory=VIEW)
def copy(x: Tensor, dst: object) -> Tensor:
    expect_cpu(dst)
    return x


@rule(F.identity, memory=MAYBE_SHARED)
def identity(*inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
    return inputs[0] if len(inputs) == 1 else inputs
