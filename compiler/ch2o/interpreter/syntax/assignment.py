"""Assignment and deletion."""

from __future__ import annotations

import dataclasses
import itertools
import typing
from typing import TYPE_CHECKING

from ch2o.interpreter.objects import iteration, lists
from ch2o.interpreter.state.frames import ANNOTATED, Frame
from ch2o.interpreter.state.values import UNKNOWN, UNSET, Array, from_tensor, narrow
from ch2o.interpreter.syntax.nodes import OPERATORS, evaluate, handles
from ch2o.pyvalue import PyValue

import gast
import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


# The annotations that change what a dataclass does. No other is looked at.
_MARKERS = {
    "ClassVar": typing.ClassVar,
    "InitVar": dataclasses.InitVar,
    "KW_ONLY": dataclasses.KW_ONLY,
}


def assign(vm: Interpreter, frame: Frame, target: gast.AST, value: PyValue) -> None:
    """UNSET deletes."""
    if isinstance(target, gast.Name):
        if value is UNSET:
            evaluate(vm, frame, target)
        vm.heap.write(*frame.resolve(target.id), value)
    elif isinstance(target, gast.Attribute):
        instance = evaluate(vm, frame, target.value)
        vm.at(frame, target)
        vm.set_attribute(instance, frame.mangle(target.attr), value)
    elif isinstance(target, gast.Subscript):
        operands = [evaluate(vm, frame, part) for part in (target.value, target.slice)]
        vm.at(frame, target)
        if value is UNSET:
            vm.special("__delitem__", *operands)
        else:
            vm.special("__setitem__", *operands, value)
    else:
        vm.at(frame, target)
        items = [UNSET] * len(target.elts) if value is UNSET else _unpack(vm, target.elts, value)
        for element, item in zip(target.elts, items):
            assign(vm, frame, element.value if isinstance(element, gast.Starred) else element, item)


def _unpack(vm: Interpreter, elements: list[gast.AST], value: PyValue) -> PyValue:
    star = next((i for i, each in enumerate(elements) if isinstance(each, gast.Starred)), None)
    value, wanted = narrow(value), len(elements)
    if type(value) is tuple and star is None and len(value) == wanted:
        return value
    if star is None and isinstance(value, iteration.Cursor | iteration.Generator):
        value = vm.call(itertools.islice, [value, wanted + 1])  # Python takes no more
    indexable = isinstance(value, Array) and star is None
    whole = value if indexable else vm.call(list, [value])

    def split() -> tuple[PyValue, ...]:
        count = vm.decide(vm.call(len, [whole]))
        wrong = count != wanted if star is None else count < wanted - 1
        vm.fail_if(
            from_tensor(wrong), ValueError(f"wrong number of values to unpack into {wanted}")
        )
        indices: list[PyValue] = list(range(wanted))
        if star is not None:
            after = wanted - star - 1
            indices[star:] = [slice(star, -after or None), *range(-after, 0)]
        return tuple(vm.special("__getitem__", whole, index) for index in indices)

    def decided() -> tuple[PyValue, ...]:
        if not indexable:
            lists.run_of(vm, whole)
        return split()

    items = vm.attempt(decided)
    return items if isinstance(items, tuple) else [UNKNOWN] * wanted


@handles(gast.AugAssign)
def _update(vm: Interpreter, frame: Frame, node: gast.AugAssign) -> None:
    target, name = node.target, OPERATORS[type(node.op)]

    def combined(old: PyValue) -> PyValue:
        operand = evaluate(vm, frame, node.value)
        vm.at(frame, node)
        return vm.binary(name, old, operand, in_place=True)

    if isinstance(target, gast.Name):
        return assign(vm, frame, target, combined(evaluate(vm, frame, target)))
    owner = evaluate(vm, frame, target.value)
    if isinstance(target, gast.Attribute):
        vm.at(frame, target)
        attribute = frame.mangle(target.attr)
        return vm.set_attribute(owner, attribute, combined(vm.get_attribute(owner, attribute)))
    index = evaluate(vm, frame, target.slice)
    vm.at(frame, target)
    old = vm.special("__getitem__", owner, index)
    operand = evaluate(vm, frame, node.value)
    vm.at(frame, node)
    if isinstance(old, Array) and isinstance(owner, Array) and owner.tensor.kind is np.ndarray:
        # The assignment below writes the same elements, so the view need not.
        old = vm.attempt(lambda: vm.heap.born(Array(vm.contents(old), dense=False)))
    vm.special("__setitem__", owner, index, vm.binary(name, old, operand, in_place=True))


@handles(gast.Assign, gast.AnnAssign)
def _assign(vm: Interpreter, frame: Frame, node: gast.Assign | gast.AnnAssign) -> None:
    if isinstance(node, gast.AnnAssign) and isinstance(frame.node, gast.ClassDef):
        text = gast.unparse(node.annotation)
        marker = next((each for name, each in _MARKERS.items() if name in text), object)
        annotation = frame.mangle(node.target.id), marker
        vm.heap.write(frame, ANNOTATED, (*vm.heap.read(frame, ANNOTATED), annotation))
    if node.value is not None:
        value = evaluate(vm, frame, node.value)
        for target in [node.target] if isinstance(node, gast.AnnAssign) else node.targets:
            assign(vm, frame, target, value)


@handles(gast.Delete)
def _delete(vm: Interpreter, frame: Frame, node: gast.Delete) -> None:
    for target in node.targets:
        assign(vm, frame, target, UNSET)
