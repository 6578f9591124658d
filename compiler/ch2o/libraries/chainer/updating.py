"""Compiles `optimizer.update` from its source, with the backward pass already made.

What a step changes is first put where Chainer keeps it: the weights in each parameter, the moments
in its rule's `state`, and the count and the rates in the optimizer. Chainer's own code then runs,
with any subclass and hook, and the same places hold the step's results:

    param.data -= self.hyperparam.lr * grad         W.next = Sub(W, Mul(lr, W.grad))

A few of Chainer's functions are overridden for that time. The chief one is `GradientMethod.update`,
which hands out the gradients instead of calling the model.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn

from ch2o.errors import Unsupported
from ch2o.framework import StepValues, Trainee
from ch2o.graph.builder import current
from ch2o.interpreter.registry import Function, intrinsic
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS, Key
from ch2o.interpreter.state.values import (
    Array,
    Entries,
    Marker,
    Poison,
    identical,
    narrow,
    type_of,
)
from ch2o.interpreter.syntax.try_with import NativeContext
from ch2o.libraries.chainer.gradient_arrays import GRADIENT, has_gradient, set_gradient
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor
from ch2o.tensor.core import as_tensor

import chainer
import numpy as np
from chainer import GradientMethod, Parameter, UpdateRule, Variable
from chainer.optimizer import Hyperparameter
from chainer.optimizers import adam

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_STEP = Key("step")  # of the optimizer
_HAS_STATE = Key("has state")  # of a rule: False until its first update, or None if not trained
_WAY_OUT = "Pass the function and its arguments on to `super().update`, once."
_ARGUMENT = Poison("the optimizer cannot read the model's arguments", _WAY_OUT)
_LAST_GRADIENT = Poison("the gradient of the last step is not kept", "Read it in a hook.")
_OVERRIDES: dict[PyValue, PyValue] = {}


class Step:
    """One evaluation of the update. `states` has the `state` of each trained parameter's rule."""

    def __init__(
        self,
        vm: Interpreter,
        optimizer: chainer.Optimizer,
        values: StepValues,
        states: Mapping[int, dict[str, PyValue]],
    ) -> None:
        self.vm, self.optimizer, self.values, self.states = vm, optimizer, values, states
        self.arrays: dict[Trainee, Array] = {t: vm.heap.wrap(t.parameter) for t in values.trainees}
        self.gradients: dict[Trainee, Array] = {}
        self.counts: dict[UpdateRule, tuple[Tensor, int]] = {}  # its `t`, and its updates a step
        self._moments: dict[Trainee, Entries] = {}
        self._places = [(optimizer, "t", values.steps.of_kind(PYTHON))]
        self._places += [
            (optimizer.hyperparam, name, rate.of_kind(PYTHON))
            for name, rate in values.rates.items()
        ]

    def derive_counts(self) -> None:
        """Compute each rule's `t` from the optimizer's, so that it needs no state of its own."""
        rules = [p.update_rule for p in self.optimizer.target.params() if id(p) in self.states]
        for rule, uses in collections.Counter(rules).items():
            count = (self.values.steps - self.optimizer.t) * uses + rule.t
            self.counts[rule] = count.of_kind(PYTHON), uses
            self.vm.heap.write(rule, "t", self.counts[rule][0])

    def kept_count(self) -> bool:
        """Whether the optimizer and the rules have counted as `derive_counts` assumes."""
        counts = {self.optimizer: (self._places[0][2], 1), **self.counts} if self.counts else {}
        for owner, (count, uses) in counts.items():
            for _ in range(uses):
                count = self.vm.binary("add", count, 1)
            if not identical(self.vm.heap.peek((id(owner), "t")), count):
                return False
        return True

    def run(self) -> None:
        vm, heap = self.vm, self.vm.heap
        vm.overrides = {**_OVERRIDES, **vm.overrides}
        heap.write(self.optimizer, _STEP, self)
        for owner, name, value in self._places:
            heap.write(owner, name, value)
        for trainee, array in self.arrays.items():
            heap.put((id(array), CONTENTS), trainee.weights.of_kind(array.tensor.kind))
            heap.put((id(array), GRADIENT), _LAST_GRADIENT)
            heap.put((id(array), "_loss_scale"), None)
            if (state := self.states.get(id(trainee.parameter))) is not None:
                self._give_state(trainee, state)
        keywords = dict.fromkeys(self.values.keywords, _ARGUMENT)
        args = [_loss, *[_ARGUMENT] * self.values.arguments]
        vm.call(vm.get_attribute(self.optimizer, "update"), args, keywords)

    def _give_state(self, trainee: Trainee, state: dict[str, PyValue]) -> None:
        heap, rule = self.vm.heap, trainee.parameter.update_rule
        entries = self._moments[trainee] = Entries()
        for name, moment in trainee.moments.items():
            if isinstance(held := heap.wrap(state[name]), Array):
                heap.put((id(held), CONTENTS), moment.of_kind(np.ndarray))
            else:
                held = moment.of_kind(SCALAR if isinstance(held, np.generic) else PYTHON)
            entries[name] = held
        heap.write(state, CONTENTS, entries)
        heap.write(rule, "_state", state)
        heap.write(rule, _HAS_STATE, rule.t > 0 and rule.state is not None)

    def give_gradients(self) -> None:
        """This is where Chainer calls the model, which must find what the step started with."""
        vm, heap = self.vm, self.vm.heap
        if self.gradients or len(current().scopes) > 1 or vm.contexts:
            raise Unsupported("a step calls its model once, under no condition or mode", _WAY_OUT)
        read = [place for place in self._places if place[2].value in self.values.read_by_model]
        if not all(
            identical(heap.peek((id(owner), name)), was) for owner, name, was in read
        ) or any(
            vm.contents(array).value is not trainee.weights.value
            for trainee, array in self.arrays.items()
        ):
            raise Unsupported(
                "the optimizer changes what the model reads, before it calls the model",
                "Change it after `super().update`.",
            )
        for trainee, array in self.arrays.items():
            given = trainee.gradient.of_kind(np.ndarray)
            self.gradients[trainee] = heap.born(Array(given, dense=given.ndim < 2))
            heap.write(array, GRADIENT, self.gradients[trainee])

    def finish(self) -> None:
        """Put the results in `values`."""
        vm, heap, values = self.vm, self.vm.heap, self.values
        if self.arrays and not self.gradients:
            raise Unsupported("the optimizer does not reach `GradientMethod.update`", _WAY_OUT)
        values.steps = self._number(operator.index, self.optimizer, "t")
        values.rates = {n: self._number(float, self.optimizer.hyperparam, n) for n in values.rates}
        # `zerograds` reuses the gradients' arrays, so they outlast the step too.
        values.moves_arrays = not getattr(self.optimizer, "_use_cleargrads", True)
        kept = [heap.peek((id(array), GRADIENT)) for array in self.arrays.values()]
        kept = [vm.decide(each) for each in kept if values.moves_arrays]
        for trainee, array in self.arrays.items():
            last = heap.peek((id(self.gradients[trainee]), CONTENTS))
            trainee.changes_gradient = not identical(last, self.gradients[trainee].tensor)
            kept.append(views.storage(heap, array))
            values.moves_arrays |= kept[-1] is not array
            trainee.weights = _like(vm.contents(array), trainee.weights, trainee)
            heap.put((id(array), views.REBOUND), None)
            if trainee in self._moments:
                kept += self._take_state(trainee)
        memories = [
            identity
            for array in kept
            if isinstance(array, Array)
            for identity, alias in heap.aliases(array.root).items()
            if not isinstance(alias, Marker)
        ]
        if len(set(memories)) < len(memories):
            raise Unsupported("the optimizer keeps one array in two places", "Keep a copy.")
        for array in [
            *self.arrays.values(),
            *(a for e in self._moments.values() for a in e.values()),
        ]:
            if isinstance(array, Array):  # so that it is not examined again as the model's state
                heap.arrays.pop(id(array.origin), None)

    def _number(self, convert: Callable[..., object], owner: object, name: str) -> Tensor:
        return as_tensor(self.vm.decide(self.vm.call(convert, [self.vm.heap.read(owner, name)])))

    def _take_state(self, trainee: Trainee) -> Iterator[PyValue]:
        vm, first, rule = self.vm, self._moments[trainee], trainee.parameter.update_rule
        state = self.states[id(trainee.parameter)]
        last = vm.heap.peek((id(state), CONTENTS))
        if not (
            vm.heap.peek((id(rule), "_state")) is state
            and type(last) is Entries
            and last.keys() == first.keys()
            and all(type_of(narrow(last[name])) is type_of(first[name]) for name in first)
        ):
            raise Unsupported(
                f"{type(rule).__name__} changes the keys of its `state`, or their types",
                "Make every entry in `init_state`, with the type that it will keep.",
            )
        for name, held in last.items():
            held = narrow(held)
            self.values.moves_arrays |= isinstance(held, Array) and held is not first[name]
            end = vm.contents(held) if isinstance(held, Array) else as_tensor(held)
            trainee.moments[name] = _like(end, trainee.moments[name], trainee)
            yield held


def _like(end: Tensor, start: Tensor, trainee: Trainee) -> Tensor:
    if end.value.type != start.value.type:
        raise Unsupported(
            f"the update of {trainee.parameter.name} turns {start.value.type} "
            f"into {end.value.type}",
            "Keep the dtype and shape of the weights and of each entry of `state`.",
        )
    return end


def _override(*targets: PyValue) -> Callable[[Function], Function]:
    """Like `intrinsic`, but only during an update. The function may call the original."""

    def define(function: Function) -> Function:
        _OVERRIDES.update(dict.fromkeys(targets, function))
        return intrinsic(function)(function)

    return define


def _members(name: str) -> list[PyValue]:
    return [inspect.getattr_static(owner, name) for owner in (Variable, Parameter)]


@_override()
def _loss(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> NoReturn:
    raise Unsupported("the optimizer calls the model itself", _WAY_OUT)


@_override(GradientMethod.update)
def _update(
    vm: Interpreter, self: PyValue, lossfun: PyValue = None, *args: PyValue, **keywords: PyValue
) -> None:
    step = vm.heap.read(vm.decide(self), _STEP)
    if (
        step is None
        or lossfun is not _loss
        or (len(args), set(keywords)) != (step.values.arguments, set(step.values.keywords))
        or any(each is not _ARGUMENT for each in (*args, *keywords.values()))
    ):
        raise Unsupported("this update is not that of the step's own loss", _WAY_OUT)
    step.give_gradients()
    vm.call(GradientMethod.update, [self])


@_override(GradientMethod.reallocate_cleared_grads)
def _reallocate(vm: Interpreter, self: PyValue) -> None:
    for array in vm.heap.read(vm.decide(self), _STEP).arrays.values():
        if not isinstance(vm.heap.read(array, GRADIENT), Array):
            vm.call(_zeros_for_none, [array])


def _zeros_for_none(parameter: Parameter) -> None:
    if parameter.grad is None:
        parameter.grad = np.zeros_like(parameter.array)


def _real(vm: Interpreter, variable: PyValue) -> PyValue:
    """The Parameter that a value stands for."""
    variable = vm.decide(variable)
    if isinstance(variable, Array) and not has_gradient(vm, variable):
        raise Unsupported("this Variable is not one of the optimizer's parameters")
    return variable.origin if isinstance(variable, Array) else variable


@_override(*_members("grad"), Variable.grad.fget)  # the latter serves a lazy parameter
def _grad(vm: Interpreter, self: PyValue) -> PyValue:
    if _real(vm, self).array is None:
        return None
    return vm.present(vm.heap.read(vm.decide(self), GRADIENT), AttributeError)


@_override(*_members("cleargrad"))
def _cleargrad(vm: Interpreter, self: PyValue) -> None:
    if _real(vm, self).array is not None:
        set_gradient(vm, vm.decide(self), None)


@_override(*_members("zerograd"))
def _zerograd(vm: Interpreter, self: PyValue) -> None:
    if _real(vm, self).array is not None:
        vm.call(_zeros_for_none, [self])
        vm.call_method(_grad(vm, self), "fill", 0)


_override(*_members("name"))(lambda vm, self: _real(vm, self).name)
_override(*_members("requires_grad"))(lambda vm, self: _real(vm, self).requires_grad)
# It sets a flag of the thread, which would look like state.
_override(chainer.variable._AllowArrayAccessWithNonstandardLayout)(
    lambda vm: NativeContext(contextlib.nullcontext)
)


@_override(Parameter.update)
def _update_parameter(vm: Interpreter, self: PyValue) -> None:
    if _real(vm, self).array is not None:
        if (rule := vm.decide(vm.get_attribute(self, "update_rule"))) is not None:
            vm.call_method(rule, "update", self)


@_override(UpdateRule._init_states)
def _init_states(vm: Interpreter, self: PyValue, param: PyValue) -> None:
    """The updater has called `init_state` already."""
    if vm.heap.read(rule := vm.decide(self), _HAS_STATE) is None:
        raise Unsupported("this update rule was not in use when the step began")
    vm.heap.write(rule, _HAS_STATE, True)


@_override(UpdateRule.state.fget)
def _state(vm: Interpreter, self: PyValue) -> PyValue:
    has_state = narrow(vm.heap.read(vm.decide(self), _HAS_STATE))
    if has_state is not None and has_state is not True:
        raise Unsupported(
            "`state` is read before the rule's update, so it is None on the first step only",
            "Add the hook to the update rule, or with timing='post'.",
        )
    return vm.get_attribute(self, "_state")


@_override(Hyperparameter.__getattr__)
def _inherited(vm: Interpreter, self: PyValue, name: str) -> PyValue:
    """The same as its source, but quicker: Adam reads some twenty for each parameter."""
    return vm.get_attribute(vm.get_attribute(self, "_parent"), name)


@_override(adam._inplace_axpby)
def _axpby(vm: Interpreter, x: PyValue, a: PyValue, b: PyValue, y: PyValue) -> None:
    """Adam's shortcut for `a == 1` would cost an `If` for each parameter."""
    vm.call(_scale_and_add if isinstance(a, Tensor) else adam._inplace_axpby, [x, a, b, y])


def _scale_and_add(x: np.ndarray, a: float, b: float, y: np.ndarray) -> None:
    x[...] = a * x + b * y
