"""Views: operators that give a tensor another shape, or a part of it, without copying."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Memory, attribute
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import retuple
from ch2o.libraries.torch.binding import number
from ch2o.libraries.torch.rules import Function, Itself, operator, rule
from ch2o.libraries.torch.values import Dims, axes_of, axis_of, expect
from ch2o.tensor import Int, Tensor, TensorList, arrangement, ops, static
from ch2o.tensor.arrangement import MOST_STATIC_PARTS, Parts
from ch2o.tensor.assembly import broadcast_exactly, reshape_exactly
from ch2o.tensor.core import as_tensor
from ch2o.tensor.minimums import require_at_least
from ch2o.tensor.static import example_size
from ch2o.tensor.windows import simplest

import torch


def view(*names: str, memory: Memory = Memory.SURE_VIEW) -> functools.partial[Function]:
    """Define views, and their twins such as `permute_copy`."""

    def define(function: Function) -> Function:
        operator(*(f"{name}_copy" for name in names), memory=Memory.FRESH_CONTIGUOUS)(function)
        return operator(*names, memory=memory)(function)

    return functools.partial(define)


@operator("reshape", memory=Memory.VIEW)
def reshape(x: Tensor, shape: Sequence[Int]) -> Tensor:
    for size in shape:
        if not ops.is_size(ops.dim_of(size)):
            expect(size >= -1, "invalid shape dimension")
    return reshape_exactly(x, shape)


view("view")(lambda x, size: reshape(x, size))
operator("view_as", memory=Memory.SURE_VIEW)(lambda x, other: ops.reshape(x, other.shape))
operator("reshape_as", memory=Memory.VIEW)(lambda x, other: ops.reshape(x, other.shape))
operator("ravel", memory=Memory.VIEW_IF_CONTIGUOUS)(lambda x: ops.reshape(x, [x.size]))


@operator("flatten", memory=Memory.VIEW)
def flatten(x: Tensor, start_dim: int, end_dim: int) -> Tensor | Itself:
    first, last, shape = axis_of(x, start_dim), axis_of(x, end_dim), x.shape
    expect(first <= last, "flatten() has invalid args: start_dim cannot come after end_dim")
    if x.ndim and first == last:
        return Itself(x)
    return ops.reshape(x, [*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]])


@view("unflatten")
def unflatten(x: Tensor, dim: int, sizes: list[Int]) -> Tensor:
    axis = ops.normalize_axis(dim, x.ndim)
    whole, known = ops.length(x, axis), math.prod(n for n in sizes if ops.dim_of(n) != -1)
    parts = [whole // known if ops.dim_of(n) == -1 else n for n in sizes]
    expect(math.prod(parts) == whole, "the sizes don't multiply up to the size of the dimension")
    return ops.reshape(x, [*x.shape[:axis], *parts, *x.shape[axis + 1 :]])


@view("squeeze")
def squeeze(x: Tensor, dim: Dims = None) -> Tensor:
    """An axis is dropped only if its size is 1, so the rank may depend on the run."""
    dropped = []
    for axis in [] if dim == [] else axes_of(x, dim):
        is_one = as_tensor(ops.length(x, axis)) == 1
        if example_size(x.dims[axis]) == 1:
            drops = holds(
                is_one, RuntimeError("`squeeze` keeps an axis that it drops in the example")
            )
        else:
            drops = not holds(
                ~is_one, RuntimeError("`squeeze` drops an axis that it usually keeps")
            )
        dropped += [axis] * drops
    return ops.squeeze(x, dropped)


view("unsqueeze")(lambda x, dim: ops.unsqueeze(x, dim))


@view("permute")
def permute(x: Tensor, dims: list[int]) -> Tensor:
    return ops.transpose(x, dims)


@view("transpose", "swapdims")
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = axis_of(x, dim0), axis_of(x, dim1)
    return x if first == second else arrangement.swap_axes(x, first, second)


view("swapaxes")(lambda x, axis0, axis1: transpose(x, axis0, axis1))


@rule(attribute(torch.Tensor, "H"), memory=Memory.SURE_VIEW)
@view("t")
def matrix_transpose(x: Tensor) -> Tensor:
    expect(x.ndim <= 2, "expected a tensor with at most 2 dimensions")
    return ops.transpose(x)


rule(attribute(torch.Tensor, "T"), memory=Memory.SURE_VIEW)(lambda x: ops.transpose(x))


@rule(attribute(torch.Tensor, "mT"), attribute(torch.Tensor, "mH"), memory=Memory.SURE_VIEW)
@view("adjoint")
def adjoint(x: Tensor) -> Tensor:
    expect(x.ndim != 1, "expected a matrix or a batch of matrices")
    return transpose(x, -1, -2) if x.ndim else x


@view("movedim", "moveaxis")
def movedim(x: Tensor, source: Dims, destination: Dims) -> Tensor:
    return arrangement.move_axis(x, source, destination) if x.ndim else x


@view("expand", "broadcast_to", memory=Memory.REPEATING_VIEW)
def expand(x: Tensor, size: Sequence[Int]) -> Tensor:
    added = len(size) - x.ndim
    expect(added >= 0, "the number of sizes must be at least the number of dimensions")
    shape = []
    for axis, wanted in enumerate(size):
        if axis >= added and not ops.is_size(ops.dim_of(wanted)):
            wanted = simplest(ops.where(wanted == -1, ops.length(x, axis - added), wanted))
        require_at_least(wanted, 0, RuntimeError("the expanded size of a tensor is negative"))
        shape.append(wanted)
    return broadcast_exactly(x, shape)


operator("expand_as", memory=Memory.REPEATING_VIEW)(lambda x, other: expand(x, other.shape))


def broadcast_together(tensors: Sequence[Tensor]) -> list[Tensor]:
    whole = tensors[0]
    for each in tensors[1:]:
        whole = ops.broadcast_to(whole, each.shape)
    return [ops.broadcast_to(each, whole.shape) for each in tensors]


@registry.replacement(torch.broadcast_tensors)
def broadcast_tensors(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    shape = torch.broadcast_shapes(*[each.shape for each in tensors])
    return tuple([each.expand(shape) for each in tensors])


@registry.rule(torch.broadcast_shapes)
def broadcast_shapes(*shapes: Sequence[Int] | Int) -> tuple[Int, ...]:
    rows = [
        list(each) if isinstance(each, tuple | list | TensorList) else [each] for each in shapes
    ]
    result: list[Int] = [1] * max(map(len, rows), default=0)
    for row in rows:
        for axis, size in enumerate(row, len(result) - len(row)):
            a, b = result[axis], number(size)
            if ops.dim_of(a) == 1 or ops.dim_of(b) == 1 or ops.dim_of(a) == ops.dim_of(b):
                result[axis] = b if ops.dim_of(a) == 1 else a
                continue
            expect((as_tensor(a) == b) | (a == 1) | (b == 1), "the shapes cannot be broadcast")
            result[axis] = simplest(ops.where(a == 1, b, a))
    return retuple(torch.Size, result)


@view("select")
def select(x: Tensor, dim: int, index: Int) -> Tensor:
    return ops.take(x, index, dim)


@view("narrow")
def narrow(x: Tensor, dim: int, start: Int, length: Int) -> Tensor:
    size, first = ops.length(x, dim), number(start)
    if not ops.is_size(ops.dim_of(first)):
        first = simplest(ops.where(first < 0, first + size, first))
    fits = (as_tensor(first) >= 0) & (length >= 0) & (first + length <= size)
    expect(fits, "start + length exceeds the size of the dimension")
    return ops.slice_axis(x, dim, first, first + length)


@view("slice")
def slice_(x: Tensor, dim: int, start: Int | None, end: Int | None, step: Int) -> Tensor:
    expect(step > 0, "slice step must be positive")
    return ops.slice_axis(x, dim, start, end, step)


@view("diagonal", "linalg_diagonal")
def diagonal(x: Tensor, offset: Int, dim1: int, dim2: int) -> Tensor:
    return arrangement.diagonal(x, offset, dim1, dim2)


@view("unfold", memory=Memory.REPEATING_VIEW)
def unfold(x: Tensor, dimension: int, size: Int, step: Int) -> Tensor:
    axis, rows = axis_of(x, dimension), arrangement.at_least(x, 1)
    room = ops.length(rows, axis) - size
    expect((as_tensor(room) >= 0) & (step > 0) & (size >= 0), "the window does not fit the tensor")
    places = ops.unsqueeze(ops.arange(0, room // step + 1) * step, 1) + ops.arange(0, size)
    windows = arrangement.move_axis(ops.take(rows, places, axis), axis + 1, -1)
    return windows if x.ndim else ops.take(windows, 0, 0)


def _atleast(rank: int, x: Tensor) -> Tensor | Itself:
    return Itself(x) if x.ndim >= rank else arrangement.at_least(x, rank)


def _define_atleast(rank: int) -> None:
    single = functools.partial(_atleast, rank)
    rule(single, memory=Memory.SURE_VIEW)(single)

    @registry.replacement(getattr(torch, f"atleast_{rank}d"))
    def several(*tensors: torch.Tensor) -> object:
        if len(tensors) == 1 and isinstance(tensors[0], torch.Tensor):
            return single(tensors[0])
        return tuple([single(each) for each in (tensors[0] if len(tensors) == 1 else tensors)])


for _rank in 1, 2, 3:
    _define_atleast(_rank)


# Splitting


@view("unbind")
def unbind(x: Tensor, dim: int) -> Parts:
    return arrangement.unstack(x, dim)


@view("split_with_sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, split_sizes: list[Int] | TensorList, dim: int) -> Parts:
    """The operators fail unless the sizes add up."""
    if isinstance(split_sizes, TensorList):
        return TensorList.split(x, split_sizes.as_vector(), ops.normalize_axis(dim, x.ndim))
    for size in split_sizes:
        expect(size >= 0, "split_sizes must have only non-negative entries")
    if len(split_sizes) < 2 or all(isinstance(each, int) for each in split_sizes):
        expect(sum(split_sizes) == ops.length(x, dim), "split_sizes must sum to the dimension")
    return ops.split(x, split_sizes, dim) if split_sizes else []


def _parts_of(x: Tensor, axis: int, size: Int, count: int) -> Parts:
    """All but the last part have this size."""
    return ops.split(x, [*[size] * (count - 1), ops.length(x, axis) - size * (count - 1)], axis)


@view("split", "unsafe_split")
def split(x: Tensor, split_size: Int | list[Int], dim: int) -> Parts:
    if isinstance(split_size, list | TensorList):
        return split_with_sizes(x, split_size, dim)
    axis, whole = ops.normalize_axis(dim, x.ndim), ops.length(x, dim)
    expect((as_tensor(split_size) > 0) | ((whole == 0) & (split_size == 0)), "invalid split size")
    count = simplest(ops.maximum((whole + split_size - 1) // ops.maximum(split_size, 1), 1))
    if isinstance(count, int) and count <= MOST_STATIC_PARTS:
        return _parts_of(x, axis, split_size, count)
    lengths = ops.minimum(whole - ops.arange(0, count) * split_size, split_size)
    return TensorList.split(x, lengths, axis)


@view("chunk", "unsafe_chunk")
def chunk(x: Tensor, chunks: Int, dim: int) -> Parts:
    """A short axis gives fewer chunks. A run must give as many as the example."""
    wanted, whole = static(chunks, "the number of chunks"), ops.length(x, dim)
    expect(wanted > 0, "chunk expects `chunks` to be greater than 0")
    size = simplest((whole + wanted - 1) // wanted)
    example = example_size(ops.dim_of(whole))
    count = math.ceil(example / math.ceil(example / wanted)) if example else wanted
    if not sizes.at_most(ops.dim_of(size) * wanted, ops.dim_of(whole)):
        fits = (as_tensor(size * (count - 1)) < whole) & (size * count >= whole)
        error = ShapeMismatch(f"`chunk` gives other than the {count} chunks of the example")
        size = ops.checked_size(size, fits | ((whole == 0) & (count == wanted)), error)
    return _parts_of(x, ops.normalize_axis(dim, x.ndim), size, count)


@view("tensor_split")
def tensor_split(
    x: Tensor,
    sections: Int | None = None,
    indices: list[Int] | None = None,
    tensor_indices_or_sections: Tensor | None = None,
    dim: int = 0,
) -> Parts:
    if (given := tensor_indices_or_sections) is not None:
        sections, indices = (
            (None, list(map(number, given))) if given.ndim else (number(given), None)
        )
    if indices is not None:
        return arrangement.split(x, list(indices), dim)
    count, whole = static(sections, "the number of sections"), ops.length(x, dim)
    expect(count > 0, "number of sections must be larger than 0")
    return ops.split(x, [(whole + count - 1 - i) // count for i in range(count)], dim)


def _split_along(
    dim: int, least: int, x: Tensor, sections: Int | None = None, indices: list[Int] | None = None
) -> Parts:
    expect(x.ndim >= least, f"expected a tensor with at least {least} dimensions")
    axis = min(dim, x.ndim - 1)
    if sections is not None:
        expect(static(sections) != 0 and ops.length(x, axis) % sections == 0, "unequal sections")
    return tensor_split(x, sections, indices, dim=axis)


for _name, _dim, _least in ("hsplit", 1, 1), ("vsplit", 0, 2), ("dsplit", 2, 3):
    view(_name)(functools.partial(_split_along, _dim, _least))
