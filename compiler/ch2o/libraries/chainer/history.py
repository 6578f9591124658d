"""What Chainer's record of the functions that it applied means for gradients.

A function keeps its operands by reference, and its backward pass reads them as they are by then:

    y = x * mask        a graph's gradient of `x` is this mask,
    mask[:] = 0         and Chainer's is zero, so the write is refused

So each array that a function keeps is marked, and the mark follows it through branches and loops.
If it keeps only a view, as in `rows[t + 1] = layer(rows[t]).array`, the graph notes which elements
those are, and the run fails if a write changes one.

`unchain` cuts a Variable from its creator, for the functions that have used it already too. A
graph can only stop the gradient from there on, so it is refused unless the Variable is unused.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Graph, Value
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS, Changes, Heap, Key
from ch2o.interpreter.state.signals import Restart
from ch2o.interpreter.state.values import Array, Marker, identical
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor

import chainer
import numpy as np
from chainer import Parameter, Variable

if TYPE_CHECKING:
    from ch2o.interpreter.calls.rule_calls import Call
    from ch2o.interpreter.machine import Interpreter

# Given a rule's arguments, those of them that the backward pass reads.
Kept = Callable[..., Iterable[object]]


def nothing(*args: object, **keywords: object) -> Iterable[object]:
    return ()


def keeping(kept: Kept | None, indexes: bool) -> Callable[[Call, list[PyValue], PyValue], None]:
    """An observer that marks what a function keeps: see `rules.rule`."""

    def observe(call: Call, given: list[PyValue], result: PyValue) -> None:
        heap = call.vm.heap
        roots = {key: views.storage(heap, array).root for key, array in call.arrays.items()}
        has_gradient = call.shared or any(map(_is_float_variable, roots.values()))
        if not (chainer.config.enable_backprop and has_gradient):
            return
        for key in list(roots) if kept is None else map(id, call.run(kept)):
            if key in roots:
                _retain_elements(call.vm, views.storage(heap, call.arrays[key]))
        if kept is None:
            _retain(heap, call.shared)
        if kept is None and isinstance(result, tuple):  # such as the mask that `F.dropout` returns
            _retain(heap, [part for part in result if isinstance(part, Array)])
        for place in [(id(each), CONTENTS) for each in _lists(given)] if indexes else ():
            keep_places(heap, {place: heap.peek(place)})

    return observe


def _lists(given: Sequence[PyValue]) -> Iterator[list[PyValue]]:
    for each in given:
        if isinstance(each, list):
            yield each
        elif isinstance(each, tuple):
            yield from _lists(each)


def exposing(call: Call, given: list[PyValue], result: PyValue) -> None:
    """An observer for `.array`: any function may have kept a Variable, or made it and kept that."""
    for array in call.arrays.values():
        if _is_float_variable(root := views.storage(call.vm.heap, array).root):
            call.vm.heap.link(root, [views.RETAINED])


def _is_float_variable(owner: object) -> bool:
    if not isinstance(owner, Array):
        return False
    return issubclass(owner.tensor.kind, Variable) and owner.tensor.dtype.kind == "f"


def _retain(heap: Heap, owners: Iterable[object]) -> None:
    """A Variable can be written only through `.array`, so it is marked there."""
    for owner in owners:
        for alias in heap.aliases(owner).values():
            if not isinstance(alias, Marker) and not _is_float_variable(alias):
                heap.link(alias, [views.RETAINED])


class _RetainedInPart(views.Retained):
    """Marks one root, which has a place in the heap for the flags of its kept elements."""

    def __init__(self, vm: Interpreter, root: Array) -> None:
        super().__init__("retained in part")
        self.vm, self.root = vm, root
        self.place = id(root), Key("kept", as_tensor(np.zeros(1, bool)))

    def add(self, view: Array) -> None:
        heap, size = self.vm.heap, self.vm.contents(self.root).size
        taken = ops.reshape(views.places(heap, view), [self.vm.contents(view).size])
        none, each = ops.full([size], False, bool), ops.full_like(taken, True, bool)
        heap.put(self.place, heap.peek(self.place) | ops.scatter_elements(none, taken, each, 0))

    def expect_unharmed(self, root: Array, new: Tensor) -> None:
        # An array that may be the root has the mark too, but not the flags.
        if root is not self.root or _is_all_new(new.value):
            super().expect_unharmed(root, new)
        if not self.vm.plan.tracks_kept_elements:
            self.vm.plan.tracks_kept_elements = True
            raise Restart("an array is written after the backward pass has kept a part of it")
        old = self.vm.contents(root)
        differs = (old != new) & ((old == old) | (new == new))  # NaN may stay NaN
        spoilt = ops.reshape(differs, [old.size]) & self.vm.heap.peek(self.place)
        is_safe = ops.reduce("Sum", ops.cast(spoilt, INT64)) == 0
        if current().truth(is_safe.value) is False:
            super().expect_unharmed(root, new)
        ops.require(is_safe, RuntimeError("this changes elements that the backward pass reads"))


def _is_all_new(contents: Value) -> bool:
    op = contents.node.op if contents.node else None
    return op in ("Add", "Div", "Expand", "Mul", "Sub")


def _retain_elements(vm: Interpreter, array: Array) -> None:
    heap, root = vm.heap, array.root
    if _is_float_variable(root) or not _is_surely_a_part(array):
        return _retain(heap, [root])
    aliases = heap.aliases(root).values()
    mark = next((m for m in aliases if isinstance(m, _RetainedInPart) and m.root is root), None)
    mark = mark or _RetainedInPart(vm, root)
    for alias in aliases:
        if not isinstance(alias, Marker):
            heap.link(alias, [mark])
    if vm.plan.tracks_kept_elements:
        mark.add(array)


def _is_surely_a_part(array: Array) -> bool:
    """Whether it is a view on every run, and may be smaller than its root."""
    size = sizes.product(array.tensor.dims)
    while array.parent is not None and array.is_view is None:
        array = array.parent
    return array.parent is None and size != sizes.product(array.tensor.dims)


def keep_places(heap: Heap, reads: Changes) -> None:
    """Refuse later changes to places that a `backward` reads: Chainer calls it at the end."""
    for place, value in reads.items():
        owner, key = heap.owners[place[0]], place[1]
        if isinstance(owner, Array) and key is CONTENTS:
            _retain(heap, [owner])
        elif isinstance(key, str) or key is CONTENTS:
            watch = heap.write_backs.get(id(owner))
            if not isinstance(watch, _Watch):
                watch = heap.write_backs[id(owner)] = _Watch(heap, watch)
            watch.reads[place] = value


@dataclasses.dataclass
class _Watch:
    heap: Heap
    then: Callable[[], object] | None
    reads: Changes = dataclasses.field(default_factory=dict)

    def __call__(self) -> None:
        if not all(identical(self.heap.peek(place), seen) for place, seen in self.reads.items()):
            raise Unsupported(
                "this changes what the `backward` of an earlier function will read",
                "Give each use its own function object, and its own copy of any list.",
            )
        if self.then is not None:
            self.then()


def _unchained(vm: Interpreter, variable: PyValue) -> Array | None:
    """The Variable, if it has a creator that a gradient could reach."""
    variable = vm.decide(variable)
    if current().differentiable and _is_float_variable(variable):
        return None if _is_leaf(vm.contents(variable).value) else variable
    return None


def _is_leaf(value: Value) -> bool:
    if item := value.made_by("SequenceAt"):
        return _is_leaf(item.inputs[0])
    stopped = value.made_by("StopGradient") is not None
    return stopped or value.stored is not None or value in current().graph.inputs


def _too_late(method: str) -> Unsupported:
    return Unsupported(
        f"`{method}` here would cut gradients of results that are already computed",
        "Go on with `chainer.Variable(x.array)`, which stops the gradient from there on.",
    )


@intrinsic(member(Variable, "unchain"), member(Parameter, "unchain"))
def unchain(vm: Interpreter, self: PyValue) -> None:
    if (variable := _unchained(vm, self)) is None:
        return
    contents = vm.contents(variable)
    value = contents.value
    if _is_used(value, current().scope.graph) or _may_have_another_name(vm.heap, variable, value):
        raise _too_late("unchain")

    def cut(whole: Tensor) -> Tensor:
        return ops.stop_gradient(whole).of_kind(np.ndarray)

    # Only this Variable is cut, not those that share its memory.
    vm.heap.put((id(variable), views.REBOUND), views.view(vm.heap, variable, cut(contents), cut))


@intrinsic(member(Variable, "unchain_backward"), member(Parameter, "unchain_backward"))
def unchain_backward(vm: Interpreter, self: PyValue) -> None:
    if _unchained(vm, self) is not None:
        raise _too_late("unchain_backward")


def _is_used(value: Value, graph: Graph) -> bool:
    """Whether a function may have taken it, here or in the branch or loop that it came from."""
    node = value.node
    if node is None or node not in graph.nodes or graph.outputs.count(value) > 1:
        return True
    readers = (each for each in graph.nodes if each.op not in ("Shape", "StopGradient"))
    if any(value in reader.reads() for reader in readers):
        return True
    if node.op not in ("If", "Loop"):
        return False
    position = node.outputs.index(value)
    inner = [
        (Loop(node).carried[position].end if node.op == "Loop" else part.outputs[position], part)
        for part in node.subgraphs
    ]
    return any(not _is_leaf(result) and _is_used(result, part) for result, part in inner)


def _may_have_another_name(heap: Heap, variable: Array, value: Value) -> bool:
    """Whether, at run time, it may be the very object that another Variable is."""
    node = value.node
    assert node is not None
    if node.op in ("Reshape", "Expand"):  # see `array_shapes.unless_it_has_that_shape`
        return may_be_equal(node.inputs[0].shape, value.shape)
    others = [each for each in heap.aliases(variable).values() if each is not variable]
    if not all(isinstance(each, Array | Marker) for each in others):  # it is in a run-time list
        return True
    return node.op in ("If", "Loop", "Where") and any(map(_is_float_variable, others))


def may_be_equal(shape: tuple[object, ...], other: tuple[object, ...]) -> bool:
    fixed = [(a, b) for a, b in zip(shape, other) if isinstance(a, int) and isinstance(b, int)]
    return len(shape) == len(other) and all(a == b for a, b in fixed)
