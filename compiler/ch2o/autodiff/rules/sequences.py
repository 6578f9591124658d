"""Derivatives of the operators on sequences. terms.py says what a sequence's gradient is."""

from __future__ import annotations

from ch2o.autodiff.sweep import Sweep, appending_to, node_derivative
from ch2o.autodiff.terms import Element, natural_index, zero_element
from ch2o.graph.ir import Node, Value
from ch2o.tensor import Int, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor, node


def _gradients(sweep: Sweep, made: Node) -> TensorList:
    return TensorList.of_value(sweep.gradient(made.outputs[0]))


def _at_full_size(gradients: TensorList, index: Int, item: Value) -> Tensor:
    return node("Expand", [gradients.at(index), ops.int_vector(Tensor(item).shape)], item.type)


@node_derivative("SequenceAt")
def at(sweep: Sweep, made: Node) -> None:
    items, index = made.inputs
    sweep.add(items, Element(Tensor(index), Tensor(sweep.gradient(made.outputs[0]))))


@node_derivative("SequenceConstruct")
def construct(sweep: Sweep, made: Node) -> None:
    gradients = _gradients(sweep, made)
    for index, item in enumerate(made.inputs):
        sweep.add(item, _at_full_size(gradients, index, item))


@node_derivative("SequenceInsert")
def insert(sweep: Sweep, made: Node) -> None:
    items, item, *index = made.inputs
    gradients = _gradients(sweep, made)
    place = natural_index(Tensor(index[0]), gradients.length - 1) if index else as_tensor(-1)
    sweep.add(item, _at_full_size(gradients, place, item))
    sweep.add(items, gradients.erase(place).value)


@node_derivative("SequenceErase")
def erase(sweep: Sweep, made: Node) -> None:
    items, *index = made.inputs
    gradients = _gradients(sweep, made)
    place = natural_index(Tensor(index[0]), gradients.length + 1) if index else None
    sweep.add(items, gradients.insert(zero_element(items), place).value)


@node_derivative("ConcatFromSequence")
def concat(sweep: Sweep, made: Node) -> None:
    (items,), g = made.inputs, Tensor(sweep.gradient(made.outputs[0]))
    axis = ops.normalize_axis(made.attributes["axis"], g.ndim)
    if made.attributes.get("new_axis"):
        return sweep.add(items, TensorList.unstack(g, axis).value)
    with appending_to(sweep.forward):
        lengths = TensorList.of_value(items).sizes(axis)
    sweep.add(items, TensorList.split(g, lengths, axis).value)


@node_derivative("SplitToSequence")
def split(sweep: Sweep, made: Node) -> None:
    x, gradients = Tensor(made.inputs[0]), _gradients(sweep, made)
    axis = ops.normalize_axis(made.attributes.get("axis", 0), x.ndim)
    keeps_axis = len(made.outputs[0].shape) == x.ndim
    shape = x.shape

    def of_length(part: Tensor, length: Int) -> Tensor:
        return ops.broadcast_to(part, [*shape[:axis], length, *shape[axis + 1 :]])

    def part(i: Tensor) -> Tensor:
        if not keeps_axis:
            return of_length(ops.unsqueeze(gradients.at(i), axis), 1)
        return of_length(gradients.at(i), ops.take(lengths, i, 0))

    if keeps_axis:
        with appending_to(sweep.forward):
            lengths = TensorList.of_value(made.outputs[0]).sizes(axis)
    parts = TensorList.generate(gradients.length, part)
    empty = of_length(zero_element(x.value), 0)  # the list may have no element to join
    sweep.add(
        x.value, node("ConcatFromSequence", [parts.insert(empty).value], x.value.type, axis=axis)
    )
