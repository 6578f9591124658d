"""Derivatives of the operators that only move elements."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.autodiff.rules.broadcasting import summed_to
from ch2o.autodiff.sweep import Sweep, derivative, node_derivative
from ch2o.autodiff.terms import Placed
from ch2o.graph.ir import INT64, Node, Type
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import node

import numpy as np


def _known(vector: Tensor, what: str) -> list[int]:
    if vector.const is None:
        raise NotImplementedError(f"its {what} are known only at run time")
    return [int(item) for item in vector.const]


def _items(vector: Tensor) -> list[Int]:
    return list(vector) if vector.const is None else vector.const.tolist()


@derivative("Reshape", "Flatten")
def reshape(g: Tensor, y: Tensor, x: Tensor, shape: Tensor | None = None, **how: int) -> Tensor:
    return ops.reshape(g, x.shape)


@derivative("Squeeze")
def squeeze(g: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Tensor:
    return ops.unsqueeze(g, _known(axes, "axes"))


@derivative("Unsqueeze")
def unsqueeze(g: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Tensor:
    return ops.squeeze(g, _known(axes, "axes"))


@derivative("Transpose")
def transpose(g: Tensor, y: Tensor, x: Tensor, perm: list[int] | None = None) -> Tensor:
    return ops.transpose(g, None if perm is None else np.argsort(perm).tolist())


@derivative("Expand")
def expand(g: Tensor, y: Tensor, x: Tensor, shape: Tensor) -> Tensor:
    return summed_to(g, x, y.dims)


@derivative("Tile")
def tile(g: Tensor, y: Tensor, x: Tensor, repeats: Tensor) -> Tensor:
    shape = [size for pair in zip(_items(repeats), x.shape, strict=True) for size in pair]
    return ops.reduce("Sum", ops.reshape(g, shape), range(0, len(shape), 2))


@derivative("DepthToSpace")
def depth_to_space(g: Tensor, y: Tensor, x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode != "DCR":
        raise NotImplementedError(f"its mode is {mode}")
    return node("SpaceToDepth", [g], x.value.type, blocksize=blocksize)


@derivative("SpaceToDepth")
def space_to_depth(g: Tensor, y: Tensor, x: Tensor, blocksize: int) -> Tensor:
    return node("DepthToSpace", [g], x.value.type, blocksize=blocksize)


@derivative("Trilu")
def triangle(g: Tensor, y: Tensor, x: Tensor, k: Tensor | None = None, upper: int = 1) -> Tensor:
    return node("Trilu", [g, k], x.value.type, upper=upper)


@derivative("Concat")
def concat(g: Tensor, y: Tensor, *xs: Tensor, axis: int) -> tuple[Tensor, ...]:
    return tuple(ops.split(g, [ops.length(x, axis) for x in xs], axis))


@node_derivative("Split")
def split(sweep: Sweep, split: Node) -> None:
    x, parts = split.inputs[0], [sweep.gradient(part) for part in split.outputs]
    sweep.add(x, node("Concat", parts, x.type, axis=split.attributes.get("axis", 0)))


def _on_axis(x: Tensor, axis: int, widths: tuple[Int, Int]) -> list[tuple[Int, Int]]:
    return [widths if each == axis else (0, 0) for each in range(x.ndim)]


@derivative("Slice")
def cut(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    starts: Tensor,
    stops: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor | Placed:
    listed = ops.normalize_axes(
        range(len(starts)) if axes is None else _known(axes, "axes"), x.ndim
    )
    strides = [1] * len(listed) if steps is None else _items(steps)
    widths: list[tuple[Int, Int]] = [(0, 0)] * x.ndim
    for axis, start, stop, step in zip(listed, _items(starts), _items(stops), strides, strict=True):
        size = ops.length(x, axis)
        if isinstance(start, int) and ops.dim_of(step) == 1:
            room = size - ops.length(y, axis)
            before = ops.minimum(start, room) if start >= 0 else ops.maximum(size + start, 0)
            widths[axis] = before, room - before
            continue
        bounds = [ops.int_vector([each]) for each in (start, stop, 0, step)]
        places = node("Slice", [ops.arange(0, size), *bounds], Type(INT64, (y.dims[axis],)))
        term = Placed.of(g, places, axis)
        if len(listed) == 1:
            return term
        g = term.spread(size)
    return ops.pad(g, widths)


@derivative("Pad")
def pad(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    pads: Tensor,
    fill: Tensor | None = None,
    mode: str = "constant",
) -> tuple[Tensor | None, ...]:
    widths, gx = _items(pads), g
    for axis, (before, after) in enumerate(zip(widths, widths[x.ndim :], strict=False)):
        if ops.dim_of(before) == ops.dim_of(after) == 0:
            continue
        size = ops.length(x, axis)
        if mode == "constant":
            cropped = ops.maximum(-before, 0), ops.maximum(-after, 0)
            start = ops.maximum(before, 0)
            gx = ops.slice_axis(ops.pad(gx, _on_axis(x, axis, cropped)), axis, start, start + size)
        else:
            places = ops.pad(ops.arange(0, size), [(before, after)], mode=mode)
            gx = Placed.of(gx, places, axis).spread(size)
    return gx, None, None if fill is None else ops.reduce("Sum", g) - ops.reduce("Sum", gx)


@derivative("Gather")
def gather(g: Tensor, y: Tensor, x: Tensor, indices: Tensor, axis: int = 0) -> Placed:
    return Placed.of(g, indices, ops.normalize_axis(axis, x.ndim))


@derivative("Compress")
def compress(g: Tensor, y: Tensor, x: Tensor, mask: Tensor, axis: int) -> Placed:
    return gather(g, y, x, ops.squeeze(ops.nonzero(mask), 0), axis)


@derivative("GatherElements")
def gather_elements(g: Tensor, y: Tensor, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return ops.scatter_elements(ops.full_like(x, 0), indices, g, axis, "add")


@derivative("GatherND")
def gather_nd(g: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return ops.scatter_nd(ops.full_like(x, 0), indices, g, "add")


@node_derivative("TopK")
def top_k(sweep: Sweep, top: Node) -> None:
    x, (y, places) = Tensor(top.inputs[0]), map(Tensor, top.outputs)
    g = Tensor(sweep.gradient(y.value))
    sweep.add(x.value, gather_elements(g, y, x, places, top.attributes.get("axis", -1)))


def _scattered(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    updates: Tensor,
    reduction: str,
    pick: Callable[[Tensor], Tensor],
    put: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Tensor | None, ...]:
    """`pick(t)` reads the written places of `t`, and `put(t, values)` writes them."""
    if reduction == "add":
        return g, None, pick(g)
    if reduction in ("max", "min"):
        return ops.where(x == y, g, 0), None, ops.where(updates == pick(y), pick(g), 0)
    if reduction != "none":
        raise NotImplementedError(f"its reduction is {reduction}")
    # Of several writes to one place, which all have one value, only one counts.
    order = ops.reshape(ops.arange(0, updates.size), updates.shape)
    counted = pick(put(ops.full_like(x, 0, INT64), order)) == order
    return put(g, ops.full_like(updates, 0)), None, ops.where(counted, pick(g), 0)


@derivative("ScatterND")
def scatter_nd(
    g: Tensor, y: Tensor, x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none"
) -> tuple[Tensor | None, ...]:
    if reduction == "none" and indices.ndim == 1:
        rest = ops.scatter_nd(g, indices, ops.full_like(updates, 0))
        return rest, None, ops.gather_nd(g, indices)
    return _scattered(
        *(g, y, x, updates, reduction),
        pick=lambda t: ops.gather_nd(t, indices),
        put=lambda t, values: ops.scatter_nd(t, indices, values),
    )


@derivative("ScatterElements")
def scatter_elements(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int = 0,
    reduction: str = "none",
) -> tuple[Tensor | None, ...]:
    return _scattered(
        *(g, y, x, updates, reduction),
        pick=lambda t: ops.gather_elements(t, indices, axis),
        put=lambda t, values: ops.scatter_elements(t, indices, values, axis),
    )
