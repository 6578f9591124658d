"""Gradients that a model takes itself, with `chainer.grad` or `backward`.

The first such call restarts evaluation with gradient stops recorded. The backward pass is then
emitted where its result is asked for, and is ordinary nodes from there on.

Chainer differentiates with respect to an object, and a graph shares equal values. So each Variable
that could have a gradient gets a node of its own, a *mark*, with a note of the marks it came from:

    x = Variable(a)         x = Identity(StopGradient(a))
    y = x * a               y = Identity(Mul(x, a))         from [x]; its gradient is `a`, not 2a

A gradient is given only if these notes lead from the result back to the Variable. They do not
cross a branch or a loop, where Chainer might give None on some runs.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ch2o.autodiff import active_values
from ch2o.autodiff.sweep import Sweep
from ch2o.errors import Unsupported
from ch2o.graph.builder import Builder, Scope, Table, current
from ch2o.graph.ir import Node, Value
from ch2o.interpreter.objects import lists, native_calls
from ch2o.interpreter.registry import attribute, intrinsic, member
from ch2o.interpreter.state.signals import Restart
from ch2o.interpreter.state.values import Array
from ch2o.libraries.chainer.history import may_be_equal
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, ops

import chainer
import numpy as np
from chainer import Parameter, Variable

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

TRAIN_INSTEAD = "Use ch2o.compile_gradients or ch2o.compile_training_step."
_USE_GRAD = "Use `chainer.grad`."


@dataclasses.dataclass(frozen=True)
class _Mark:
    sources: list[Value]
    is_leaf: bool = False
    may_be_its_operand: bool = False  # as the result of `F.reshape` to the same shape is


_MARKS = Table[Value, _Mark]()
# A call may set one `grad` and make one `backward`, so the keys are only these words.
_SEED = Table[str, tuple[Value, Array]]()
_BACKWARD = Table[str, tuple[Tensor, Tensor, bool]]()  # the result, its gradient, `retain_grad`
_WITH_HISTORY: weakref.WeakSet[Builder] = weakref.WeakSet()  # `enable_double_backprop` was used


def _marked(y: Tensor, mark: _Mark) -> Tensor:
    builder = current()
    node = Node("Identity", [y.value], {}, builder.location)  # `emit` would fold or share it
    node.outputs = [Value(y.value.type, node)]
    builder.scope.graph.nodes.append(node)
    _MARKS[node.outputs[0]] = mark
    return Tensor(node.outputs[0], y.kind)


def new_leaf(x: Tensor) -> Tensor:
    return _marked(ops.stop_gradient(x), _Mark([], is_leaf=True)) if x.dtype.kind == "f" else x


def new_result(y: Tensor, operands: Sequence[object]) -> Tensor:
    """The result of a function, marked if it requires a gradient."""
    given = list(_variables(operands))
    sources = [x.value for x in given if _MARKS.get(x.value) or issubclass(x.kind, Parameter)]
    if not (sources and chainer.config.enable_backprop and y.dtype.kind == "f"):
        return y
    reshaped = y.value.made_by("Reshape") or y.value.made_by("Expand")
    is_same = any(
        x.value is y.value
        or (reshaped and len(given) == 1 and may_be_equal(x.value.shape, y.value.shape))
        for x in given
    )
    return _marked(y, _Mark(sources, may_be_its_operand=is_same))


def _variables(operands: Sequence[object]) -> Iterator[Tensor]:
    for each in operands:
        if isinstance(each, Tensor) and issubclass(each.kind, Variable):
            yield each
        elif isinstance(each, tuple | list):
            yield from _variables(each)


def _begin(vm: Interpreter, what: str) -> None:
    if current().takes_gradients:
        return
    if current().differentiable:
        raise Unsupported(f"`{what}` in a model whose own gradients are compiled")
    if vm.plan.takes_gradients is None:
        raise Unsupported(f"`{what}` in an optimizer's update")
    vm.plan.takes_gradients = True
    raise Restart("the model takes gradients")


def _tensor(vm: Interpreter, variable: PyValue) -> Tensor:
    variable = vm.decide(variable)
    if not isinstance(variable, Array) or not _MARKS.get(vm.contents(variable).value):
        raise Unsupported(
            "this gradient is of, or with respect to, something with no known history in the call",
            "Start from `chainer.Variable(array)`, and cross no run-time branch or loop. "
            f"For those of parameters: {TRAIN_INSTEAD}",
        )
    return vm.contents(variable)


def _seed(vm: Interpreter, y: Tensor, given: PyValue) -> Tensor:
    if (given := vm.decide(given)) is None:
        return ops.full_like(y, 1)
    seed = vm.contents(given) if isinstance(given, Array) else None
    if seed is None or (seed.dtype, seed.ndim) != (y.dtype, y.ndim):
        raise Unsupported("a gradient must be an array of its Variable's dtype and shape")
    for size, wanted in zip(seed.shape, y.shape):
        ops.require(size == wanted, ValueError("a gradient's shape is not that of its Variable"))
    return ops.reshape(ops.stop_gradient(seed), y.shape)


def _gradients(seeds: Sequence[tuple[Tensor, Tensor]], xs: Sequence[Tensor]) -> list[Tensor]:
    builder, ys = current(), [y.value for y, _ in seeds]
    graph, location = builder.scope.graph, builder.location
    if builder in _WITH_HISTORY:
        raise Unsupported("no gradient can follow one with `enable_double_backprop`")
    ancestors, pending = set(ys), list(ys)
    while pending:
        new = set(mark.sources if (mark := _MARKS.get(pending.pop())) else ()) - ancestors
        ancestors |= new
        pending += new
    active = active_values(graph, ys, [x.value for x in xs])
    for x in (each.value for each in xs):
        if x not in ancestors & active or not (x.node and builder.scope.holds(x.node)):
            raise Unsupported(
                "this gradient may be None, or comes through a run-time branch or loop",
                "Make the Variable, compute the result and take the gradient in one block.",
            )
        if (mark := _MARKS.get(x)) and mark.may_be_its_operand:
            raise Unsupported(
                "this Variable may be the very one that its function was given",
                "Take the gradient with respect to that one.",
            )
    for node in graph.nodes:
        # The derivative of either changes the node, and this evaluation may yet be undone.
        is_spent = node.op == "WithBackward" and not node.attributes["backward"].inputs
        if (is_spent or node.op in ("If", "Loop")) and not active.isdisjoint(node.outputs):
            raise Unsupported(
                "a gradient inside the model cannot pass through this",
                "Take it once, for all Variables, and cross no run-time branch or loop.",
                node.location,
            )
    sweep, forward = Sweep(graph, active), list(graph.nodes)
    with builder.inside(Scope(graph)):  # only the outermost scope pins inputs
        for y, seed in seeds:
            sweep.add(y.value, seed)
        sweep.run(forward)
        builder.location = location
        return [ops.stop_gradient(Tensor(sweep.gradient(x.value))) for x in xs]


@intrinsic(chainer.grad)
def grad(
    vm: Interpreter,
    outputs: PyValue,
    inputs: PyValue,
    grad_outputs: PyValue = None,
    grad_inputs: PyValue = None,
    set_grad: PyValue = False,
    retain_grad: PyValue = False,
    enable_double_backprop: PyValue = False,
    loss_scale: PyValue = None,
) -> list[PyValue]:
    _begin(vm, "chainer.grad")
    if any(each is not None for each in (grad_inputs, loss_scale)) or any(
        each is not False for each in (set_grad, retain_grad)
    ):
        raise Unsupported("`chainer.grad` with grad_inputs, set_grad, retain_grad or loss_scale")
    ys, xs = ([_tensor(vm, each) for each in _items(vm, part)] for part in (outputs, inputs))
    given = [None] * len(ys) if grad_outputs is None else _items(vm, grad_outputs)
    if len(given) != len(ys) or len({y.value for y in ys}) < len(ys):
        raise Unsupported("`chainer.grad` needs distinct outputs, and as many grad_outputs")
    found = _gradients([(y, _seed(vm, y, g)) for y, g in zip(ys, given)], xs)
    if enable_double_backprop is not False:
        _WITH_HISTORY.add(current())
    return vm.heap.new_list(_array(vm, g.of_kind(Variable)) for g in found)


def _items(vm: Interpreter, given: PyValue) -> Sequence[PyValue]:
    given = vm.decide(given)
    items = lists.run_of(vm, given) if isinstance(given, tuple | list) else None
    if not isinstance(items, tuple):
        raise Unsupported("`chainer.grad` takes lists or tuples whose length is known")
    return items


def _array(vm: Interpreter, gradient: Tensor) -> Array:
    """Chainer's may be a view of another gradient, so it is not to be written."""
    return vm.heap.born(Array(gradient, dense=False, writeable=None))


def _expect_first(is_repeated: object, what: str) -> None:
    if is_repeated or len(current().scopes) > 1:
        raise Unsupported(f"{what} more than once, or in a run-time branch or loop", _USE_GRAD)


def set_seed(vm: Interpreter, variable: PyValue, gradient: PyValue) -> None:
    """`variable.grad = gradient`. The array may be filled in afterwards."""
    _begin(vm, "Variable.grad")
    y, gradient = _tensor(vm, variable), vm.decide(gradient)
    if not isinstance(gradient, Array) or gradient.tensor.kind is not np.ndarray:
        raise Unsupported("`grad` can only be set to an ndarray")
    _expect_first(_SEED.get("seed") or _BACKWARD.get("backward"), "setting a `grad`")
    _SEED["seed"] = y.value, gradient


def clear_gradient(variable: Tensor) -> None:
    """It does nothing to a Variable that has no gradient yet."""
    if (_SEED.get("seed") or _BACKWARD.get("backward")) and not issubclass(
        variable.kind, Parameter
    ):
        raise Unsupported("clearing a gradient once one has been set or computed", _USE_GRAD)


@intrinsic(member(Variable, "backward"))
def backward(
    vm: Interpreter,
    self: PyValue,
    retain_grad: PyValue = False,
    enable_double_backprop: PyValue = False,
    loss_scale: PyValue = None,
) -> None:
    _begin(vm, "Variable.backward")
    y = _tensor(vm, self)
    retains = bool(native_calls.static_value(vm, retain_grad, "retain_grad"))
    owner, given = _SEED.get("seed") or (y.value, None)
    if owner is not y.value or loss_scale is not None:
        raise Unsupported(
            "`backward` with a loss scale, or another Variable's `grad` set", _USE_GRAD
        )
    if given is None:
        ops.require(y.size == 1, RuntimeError("`backward` needs a `grad`, or a single number"))
    seed = _seed(vm, y, given)
    _expect_first(_BACKWARD.get("backward"), "`backward`")
    _BACKWARD["backward"] = y, seed, retains


@intrinsic(attribute(Variable, "grad"))
def read_gradient(vm: Interpreter, self: PyValue) -> PyValue:
    if not isinstance(self := vm.decide(self), Array):  # a lazy parameter
        return vm.call(Variable.grad.fget, [self])
    seed, made = _SEED.get("seed"), _BACKWARD.get("backward")
    if made is None:
        if seed is not None and seed[0] is vm.contents(self).value:
            return seed[1]
        raise Unsupported("`Variable.grad` is read before any `backward`", TRAIN_INSTEAD)
    x, (y, given, retains) = _tensor(vm, self), made
    if not (retains or ((mark := _MARKS.get(x.value)) and mark.is_leaf)):
        raise Unsupported("this `grad` is None", "Call `backward(retain_grad=True)`.")
    return _array(vm, _gradients([(y, given)], [x])[0].of_kind(np.ndarray))
