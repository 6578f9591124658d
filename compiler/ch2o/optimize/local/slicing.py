"""Slices the indices of a gather instead of its result, so that what is dropped is never copied.

    places = starts[:, None] + offsets       becomes       places = starts[::160, None] + offsets
    frames = Gather(x, places)[::160]                      frames = Gather(x, places)

That is how NumPy code spells overlapping frames, for which its views cost nothing. An index that is
dropped must be proven to be in range, since it can no longer fail.
"""

from __future__ import annotations

from typing import NamedTuple

from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Node, Type, Value
from ch2o.graph.operators import failures
from ch2o.graph.sizes import Dim
from ch2o.optimize.rules import Readers, shared_type
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit

LAST = 2**63 - 1  # the stop of a slice that runs to the end
_MOST_STEPS = 8  # of the arithmetic that makes an index


class Cut(NamedTuple):
    """What a `Slice` does to one axis."""

    vectors: list[Value]  # of the starts, the stops and the steps
    position: int  # in those
    size: Dim | None  # of what is left

    @property
    def known(self) -> list[int | None]:
        return [None if x.const is None else int(x.const[self.position]) for x in self.vectors]

    def bounds(self) -> list[Tensor]:
        """As vectors of one. This emits nodes."""
        return [Tensor(x)[self.position : self.position + 1] for x in self.vectors]


def cuts_of(node: Node) -> dict[int, Cut]:
    """By axis. Empty if it is no `Slice`, or if its axes are not known."""
    if node.op != "Slice":
        return {}
    (starts, stops), (axes, steps) = node.inputs[1:3], [*node.inputs[3:], None, None][:2]
    if axes is None or axes.const is None or starts.dtype != INT64:
        return {}
    shape = shared_type(node.outputs[0]).shape
    vectors = [starts, stops, steps or ops.int_vector([1] * len(axes.const)).value]
    return {int(a) % len(shape): Cut(vectors, i, shape[a]) for i, a in enumerate(axes.const)}


def slice_indices(node: Node, readers: Readers) -> Tensor | None:
    if node.op != "Slice" or not readers.private(node.inputs[0], "Gather", "Transpose"):
        return None
    return _gathered(node.inputs[0], cuts_of(node), readers)


def _gathered(value: Value, cuts: dict[int, Cut], readers: Readers) -> Tensor | None:
    """The slice of a gather, perhaps transposed. None if no index can be dropped."""
    if (node := readers.private(value, "Gather", "Transpose")) is None:
        return None
    if node.op == "Transpose":
        order = node.attributes["perm"]
        part = _gathered(node.inputs[0], {order[axis]: cut for axis, cut in cuts.items()}, readers)
        return None if part is None else ops.transpose(part, order)

    x, places = node.inputs
    axis, rank = node.attributes.get("axis", 0) % len(x.shape), len(places.shape)
    own = {i - axis: cut for i, cut in cuts.items() if axis <= i < axis + rank}
    others = {i: cut for i, cut in cuts.items() if i - axis not in own}
    bound = _bound(places, _MOST_STEPS) if rank else None
    if bound is None or not sizes.at_most(bound + 1, x.shape[axis]):
        return None
    of_x = {i if i < axis else i - rank + 1: cut for i, cut in others.items()}
    if (source := _gathered(x, of_x, readers) if others else None) is not None:
        return ops.take(source, _indices(places, own), axis)
    return _sliced(ops.take(Tensor(x), _indices(places, own), axis), others) if own else None


def _bound(places: Value, steps: int) -> Dim | None:
    """What no element exceeds, if that is known and none is negative."""
    if places.const is not None:
        return int(places.const.max(initial=0)) if (places.const >= 0).all() else None
    if (node := places.node) is None or not steps or places.dtype != INT64:
        return None
    if node.op == "Range":
        start, stop, step = node.inputs
        return stop.as_size() - 1 if start.const == 0 and step.const == 1 else None
    if node.op == "TopK" and places is node.outputs[1]:
        size: Dim = node.inputs[0].shape[node.attributes.get("axis", -1)]
        return size - 1
    if node.op in ("Slice", "Unsqueeze"):
        return _bound(node.inputs[0], steps - 1)
    if node.op == "Add":
        a, b = (_bound(each, steps - 1) for each in node.inputs)
        return None if a is None or b is None else a + b
    return None


def _indices(places: Value, cuts: dict[int, Cut]) -> Tensor:
    """Their slice. Of a table of sums, only the sums that are left are computed."""
    node = places.made_by("Add")
    if node is None or not cuts or failures(node):
        return _sliced(Tensor(places), cuts)
    terms = [ops.unsqueeze(Tensor(x), range(len(places.shape) - len(x.shape))) for x in node.inputs]
    a, b = (
        _sliced(x, {i: cut for i, cut in cuts.items() if x.dims[i] == places.shape[i]})
        for x in terms
    )
    return a + b


def _sliced(x: Tensor, cuts: dict[int, Cut]) -> Tensor:
    for axis, cut in cuts.items():
        start, stop, step = cut.bounds()
        result = Type(x.dtype, (*x.dims[:axis], cut.size, *x.dims[axis + 1 :]))
        x = emit("Slice", [x, start, stop, ops.int_vector([axis]), step], result)
    return x
