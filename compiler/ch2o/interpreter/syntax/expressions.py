"""Expressions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import iteration, lists, native_calls, operators, prelude, tail_calls
from ch2o.interpreter.objects.keywords import gather
from ch2o.interpreter.state.frames import RESULT, Frame, parameters
from ch2o.interpreter.state.values import (
    UNSET,
    Choice,
    Entries,
    Poison,
    Series,
    Super,
    Text,
    type_of,
)
from ch2o.interpreter.syntax import assignment
from ch2o.interpreter.syntax.nodes import OPERATORS, condition, evaluate, handles
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_UNARY = {gast.UAdd: "__pos__", gast.USub: "__neg__", gast.Invert: "__invert__"}
_CONVERSIONS: dict[int, Callable[[PyValue], PyValue]] = {
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


@handles(gast.Constant)
def _constant(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    return node.value


@handles(gast.Name)
def _name(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    owner, key = frame.resolve(node.id)
    value = vm.heap.read(owner, key)
    if value is UNSET and owner is frame and isinstance(frame.node, gast.ClassDef):
        value = vm.heap.read(owner := frame.home.globals, key)  # past any enclosing function
    if value is UNSET and owner is frame.home.globals:
        value = frame.builtin(node.id, UNSET)
    if not (value is UNSET or isinstance(value, Choice | Poison)):
        return value
    vm.at(frame, node)
    error = NameError if owner is frame.home.globals else UnboundLocalError
    return vm.present(value, lambda: error(f"name {node.id!r} is not defined"))


@handles(gast.NamedExpr)
def _named(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    value = evaluate(vm, frame, node.value)
    assignment.assign(vm, frame, node.target, value)
    return value


@handles(gast.Attribute)
def _attribute(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    instance = evaluate(vm, frame, node.value)
    vm.at(frame, node)
    return vm.get_attribute(instance, frame.mangle(node.attr))


@handles(gast.Subscript)
def _subscript(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    container, index = evaluate(vm, frame, node.value), evaluate(vm, frame, node.slice)
    vm.at(frame, node)
    return vm.special("__getitem__", container, index)


@handles(gast.Slice)
def _slice(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    return slice(
        *(part and evaluate(vm, frame, part) for part in (node.lower, node.upper, node.step))
    )


@handles(gast.BinOp)
def _binary(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    left, right = evaluate(vm, frame, node.left), evaluate(vm, frame, node.right)
    vm.at(frame, node)
    return vm.binary(OPERATORS[type(node.op)], left, right)


@handles(gast.UnaryOp)
def _unary(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    if isinstance(node.op, gast.Not):
        return condition(vm, frame, node)
    operand, name = evaluate(vm, frame, node.operand), _UNARY[type(node.op)]
    if type(operand) is int:
        return getattr(operand, name)()
    vm.at(frame, node)
    return vm.special(name, operand)


def _short_circuit(
    vm: Interpreter, value: PyValue, stops: bool, rest: Callable[[], PyValue]
) -> PyValue:
    """`value` if its truth is `stops`, and otherwise `rest()`."""
    flag = vm.truth(value)
    kept = stops if isinstance(value, Tensor) and value.kind is PYTHON and flag is value else value
    return vm.branch(flag, *((lambda: kept, rest) if stops else (rest, lambda: kept)))


@handles(gast.BoolOp)
def _boolean(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    value = evaluate(vm, frame, node.values[0])
    for operand in node.values[1:]:
        vm.at(frame, node)
        stops = isinstance(node.op, gast.Or)
        value = _short_circuit(vm, value, stops, functools.partial(evaluate, vm, frame, operand))
    return value


@handles(gast.Compare)
def _compare(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    def compare_from(position: int, left: PyValue) -> PyValue:
        op, right = node.ops[position], evaluate(vm, frame, node.comparators[position])
        vm.at(frame, node)
        if isinstance(op, gast.Is | gast.IsNot):
            for one, other in ((left, right), (right, left)):
                if type_of(other) in (list, tuple):  # as in `tuple(one) is one`
                    vm.containers.note(one)
            result = operators.is_same(vm, left, right)
        elif isinstance(op, gast.In | gast.NotIn):
            result = operators.contains(vm, right, left)
        else:
            result = vm.binary(OPERATORS[type(op)], left, right)
        if isinstance(op, gast.IsNot | gast.NotIn):
            result = operators.negation(vm, result)
        if position + 1 == len(node.ops):
            return result
        return _short_circuit(vm, result, False, lambda: compare_from(position + 1, right))

    return compare_from(0, evaluate(vm, frame, node.left))


@handles(gast.IfExp)
def _conditional(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    test = condition(vm, frame, node.test)
    vm.at(frame, node)
    return vm.branch(
        test, lambda: evaluate(vm, frame, node.body), lambda: evaluate(vm, frame, node.orelse)
    )


@handles(gast.List, gast.Tuple, gast.Set)
def _display(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    if any(isinstance(element, gast.Starred) for element in node.elts):
        vm.at(frame, node)
        items: PyValue = vm.heap.new_list()
        for element in node.elts:
            starred = isinstance(element, gast.Starred)
            value = evaluate(vm, frame, element.value if starred else element)
            vm.at(frame, element)
            vm.call_method(items, "extend" if starred else "append", value)
        if isinstance(node, gast.List):
            return items
    else:
        items = tuple([evaluate(vm, frame, element) for element in node.elts])
        if isinstance(node, gast.Tuple):
            return items
    vm.at(frame, node)
    if isinstance(node, gast.List):
        return vm.heap.new_list(items)
    return vm.call(set if isinstance(node, gast.Set) else tuple, [items])


@handles(gast.Dict)
def _dict(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    vm.at(frame, node)
    result = vm.heap.new_dict()
    for key, value in zip(node.keys, node.values):
        operands = [evaluate(vm, frame, part) for part in (key, value) if part is not None]
        vm.at(frame, key or value)
        vm.call_method(result, "update" if key is None else "__setitem__", *operands)
    return result


@handles(gast.Call)
def _call(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    function = evaluate(vm, frame, node.func)
    if function is super and not node.args:
        return _super(vm, frame, node)
    groups: list[PyValue] = []
    lone = len(node.args) == 1 and isinstance(node.args[0], gast.Starred)
    for arg in node.args:
        starred = isinstance(arg, gast.Starred)
        value = evaluate(vm, frame, arg.value if starred else arg)
        if starred:
            vm.at(frame, arg)
        # Python unpacks a lone `*args` only after it has evaluated the keywords.
        groups.append((value,) if not starred else value if lone else _spread(vm, value))
    named: list[PyValue] = []
    for keyword in node.keywords:
        value = evaluate(vm, frame, keyword.value)
        named.append(
            vm.call(dict, [value]) if keyword.arg is None else Entries({keyword.arg: value})
        )
    if lone:
        vm.at(frame, node.args[0])
        groups = [_spread(vm, groups[0])]
    vm.at(frame, node)

    def call() -> PyValue:
        runs = [vm.decide(group) for group in groups]
        if function is eval and len(runs) == 1 and not named:
            return _eval(vm, frame, node, *runs[0])
        if function is zip and len(runs) == 1 and isinstance(runs[0], Series) and not named:
            return vm.call(prelude.unzip, [vm.heap.new(list, runs[0])])
        keywords = gather(vm, named)
        args = [arg for run in runs for arg in lists.static_items(vm, run)]
        if (is_returned := tail_calls.deferrable(vm, frame, node)) is None:
            return vm.call(function, args, keywords)
        result = vm.call(tail_calls.defer, [is_returned, vm.decide(function), *args], keywords)
        if isinstance(result, tail_calls.Pending) and not is_returned:  # no `return` hands it on
            vm.heap.write(frame, RESULT, result)
            for place in frame.exit_flags():
                vm.heap.write(*place, True)
        return result

    return vm.attempt(call)


def _spread(vm: Interpreter, iterable: PyValue) -> PyValue:
    """The items after a `*`. Tuples of several lengths stay a choice, which lists would not."""
    are_tuples = isinstance(iterable, Choice) and {type(o) for _, o in iterable.options} == {tuple}
    return iterable if are_tuples else iteration.collect(vm, iterable)


def _eval(vm: Interpreter, frame: Frame, call: gast.AST, text: PyValue) -> PyValue:
    """`eval` of a static string, in the scope of the call."""
    source = native_calls.static_value(vm, text, "the text to evaluate")
    tree = native_calls.run(gast.parse, source.lstrip(" \t"), mode="eval").body
    for node in gast.walk(tree):
        gast.copy_location(node, call)
        if isinstance(node, gast.NamedExpr):
            raise Unsupported("`eval` cannot assign", "Write the assignment as code.")
        if isinstance(node, gast.Name) and not _is_visible_to_eval(frame, node.id):
            raise Unsupported(f"`eval` may not see `{node.id}`", "Write the expression as code.")
    return evaluate(vm, frame, tree)


def _is_visible_to_eval(frame: Frame, name: str) -> bool:
    """An outer function's variable is visible only if the inner one uses it elsewhere too."""
    owner, _ = frame.resolve(name)
    if owner is frame or not isinstance(owner, Frame):
        return True
    return any(isinstance(node, gast.Name) and node.id == name for node in gast.walk(frame.node))


def _super(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    vm.at(frame, node)
    while not hasattr(frame.node, "args") and frame.parent is not None:
        frame = frame.parent
    cls = vm.heap.read(*frame.resolve("__class__"))
    cls = vm.present(cls, lambda: RuntimeError("super(): no class"))
    instance = vm.heap.read(*frame.resolve(parameters(frame.node)[0].id))
    return vm.attempt(lambda: Super(cls, vm.decide(instance)))


@handles(gast.JoinedStr)
def _joined(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    parts = [evaluate(vm, frame, part) for part in node.values]
    return vm.attempt(lambda: native_calls.joined(vm, "", tuple(parts)))


@handles(gast.FormattedValue)
def _formatted(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    value = evaluate(vm, frame, node.value)
    spec = evaluate(vm, frame, node.format_spec) if node.format_spec else ""
    if node.conversion not in _CONVERSIONS and not node.format_spec and type(value) is Text:
        return value
    convert = _CONVERSIONS.get(node.conversion, lambda real: real)
    return vm.attempt(
        lambda: native_calls.text(vm, lambda x, how: format(convert(x), how), value, spec)
    )
