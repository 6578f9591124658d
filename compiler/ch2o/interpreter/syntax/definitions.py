"""`def` and `class` inside the code under evaluation."""

from __future__ import annotations

import dataclasses
import enum
import types
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, native_calls
from ch2o.interpreter.state.frames import ANNOTATED, Frame
from ch2o.interpreter.state.values import ATOMS, UNSET, Attributes, Closure, Entries
from ch2o.interpreter.syntax.blocks import run_block
from ch2o.interpreter.syntax.nodes import evaluate, handles
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_CLASS_MEMBERS = (*ATOMS, Closure, property, staticmethod, classmethod, type, dataclasses.Field)


@handles(gast.Lambda)
def _closure(vm: Interpreter, frame: Frame, node: gast.AST) -> Closure:
    frame.capture()
    defaults = tuple(evaluate(vm, frame, default) for default in node.args.defaults)
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults)
    by_name = Entries((name.id, evaluate(vm, frame, d)) for name, d in pairs if d is not None)
    return Closure(node, frame, defaults, by_name, vm.heap.new(Attributes))


def _decorate(
    vm: Interpreter, frame: Frame, node: gast.AST, decorators: list[PyValue], value: PyValue
) -> None:
    for tree, decorator in zip(node.decorator_list[::-1], decorators[::-1]):
        vm.at(frame, tree)
        value = vm.call(decorator, [value])
    vm.heap.write(*frame.resolve(node.name), value)


@handles(gast.FunctionDef)
def _define_function(vm: Interpreter, frame: Frame, node: gast.FunctionDef) -> None:
    decorators = [evaluate(vm, frame, each) for each in node.decorator_list]
    _decorate(vm, frame, node, decorators, _closure(vm, frame, node))


@handles(gast.ClassDef)
def _define_class(vm: Interpreter, frame: Frame, node: gast.ClassDef) -> None:
    decorators = [evaluate(vm, frame, each) for each in node.decorator_list]
    bases = [evaluate(vm, frame, base) for base in node.bases]
    home = dataclasses.replace(frame.home, class_name=node.name)
    body = vm.heap.born(Frame(node, node.name, home, frame, frame.caller, frame.link))
    body.capture()
    run_block(vm, body, node.body)
    vm.at(frame, node)
    cls = vm.attempt(lambda: _make_class(vm, body, tuple(map(vm.decide, bases))))
    vm.heap.write(body, "__class__", cls)
    _decorate(vm, frame, node, decorators, cls)


def _make_class(vm: Interpreter, body: Frame, bases: tuple[PyValue, ...]) -> type:
    node = body.node
    hooked = any(
        "__init_subclass__" in vars(c) for b in bases for c in getattr(b, "__mro__", ())[:-1]
    )
    if node.keywords or hooked:
        raise Unsupported("this class runs code when it is made", "Define it outside the function.")
    names = {body.mangle(name) for name in body.names.own}
    held = {
        name: vm.heap.read(body, name) for name in vm.heap.attribute_names(body) if name in names
    }
    real: dict[str, PyValue] = {
        name: value for name, value in held.items() if isinstance(value, _CLASS_MEMBERS)
    }
    real["__annotations__"] = dict(vm.heap.read(body, ANNOTATED))
    real["__module__"] = body.home.globals.get("__name__")
    cls: type = vm.heap.born(
        native_calls.run(types.new_class, node.name, bases, None, lambda ns: ns.update(real))
    )
    for name, value in held.items():
        if name not in real and value is not UNSET:
            if issubclass(cls, enum.Enum):
                raise Unsupported(f"the member `{name}` must be a constant here")
            if name in real["__annotations__"]:
                raise Unsupported(f"the default of `{name}` must be a constant here")
            vm.heap.write(cls, name, value)
            if attributes.class_member(vm, vm.decide(value), "__set_name__") is not UNSET:
                vm.special("__set_name__", value, cls, name)
    return cls
