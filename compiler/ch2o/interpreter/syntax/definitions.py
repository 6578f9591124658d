"""`def` and `class` inside the code under evaluation."""

from __future__ import annotations

import dataclasses
import types
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import ATOMS, UNSET, Closure
from ch2o.interpreter.syntax import expressions, statements

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_ANNOTATED = Key("annotated", ())
_CLASS_MEMBERS = (*ATOMS, Closure, property, staticmethod, classmethod, type, dataclasses.Field)


def _decorate(vm: Interpreter, frame: Frame, node: Any, decorators: list[Any], value: Any) -> None:
    for tree, decorator in zip(node.decorator_list[::-1], decorators[::-1]):
        vm.at(frame, tree)
        value = vm.call(decorator, [value])
    vm.heap.write(*frame.resolve(node.name), value)


def define_function(vm: Interpreter, frame: Frame, node: Any) -> None:
    decorators = [expressions.evaluate(vm, frame, each) for each in node.decorator_list]
    _decorate(vm, frame, node, decorators, expressions.closure(vm, frame, node))


def annotate(vm: Interpreter, frame: Frame, node: Any) -> None:
    vm.heap.write(frame, _ANNOTATED, (*vm.heap.read(frame, _ANNOTATED), node.target.id))


def define_class(vm: Interpreter, frame: Frame, node: Any) -> None:
    decorators = [expressions.evaluate(vm, frame, each) for each in node.decorator_list]
    bases = [expressions.evaluate(vm, frame, base) for base in node.bases]
    home = dataclasses.replace(frame.home, class_name=node.name)
    body = vm.heap.born(Frame(node, node.name, home, frame, frame.caller, frame.link))
    expressions.capture(body)
    statements.run_block(vm, body, node.body)
    vm.at(frame, node)
    cls = vm.attempt(lambda: _make_class(vm, body, tuple(map(vm.decide, bases))))
    vm.heap.write(body, "__class__", cls)
    _decorate(vm, frame, node, decorators, cls)


def _make_class(vm: Interpreter, body: Frame, bases: tuple[Any, ...]) -> type:
    node = body.node
    hooked = any(
        "__init_subclass__" in vars(c) for b in bases for c in getattr(b, "__mro__", ())[:-1]
    )
    if node.keywords or hooked:
        raise Unsupported("this class runs code when it is made", "Define it outside the function.")
    names = {body.mangle(name) for name in body.names.own}
    held = {name: vm.heap.read(body, name) for name in sorted(names)}
    real: dict[str, Any] = {
        name: value for name, value in held.items() if isinstance(value, _CLASS_MEMBERS)
    }
    real["__annotations__"] = dict.fromkeys(vm.heap.read(body, _ANNOTATED), object)
    real["__module__"] = body.home.globals.get("__name__")
    cls = vm.heap.born(
        native_calls.run(types.new_class, node.name, bases, None, lambda ns: ns.update(real))
    )
    for name, value in held.items():
        if name not in real and value is not UNSET:
            if name in real["__annotations__"]:
                raise Unsupported(f"the default of `{name}` must be a constant here")
            vm.heap.write(cls, name, value)
    return cls
