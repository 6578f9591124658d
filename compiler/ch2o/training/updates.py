"""Makes the parameters and the optimiser's memory the graph's state, and updates them."""

from __future__ import annotations

from typing import Any

from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import unique
from ch2o.compile.state import State
from ch2o.errors import CompileError
from ch2o.graph.ir import Type, Value
from ch2o.tensor import Tensor
from ch2o.libraries.chainer import optimizers
from ch2o.training.backward import named_parameters
from ch2o.training.weights import STEP_COUNT, moment_name, rate_name

import chainer
import numpy as np

Listed = list[tuple[str, chainer.Parameter]]


def listed_parameters(model: Any, optimizer: Any) -> Listed:
    """Those whose gradients a step needs, in the optimiser's order, each by its first name."""
    named = named_parameters(model)
    paths = {id(parameter): path for path, parameter in reversed(named)}
    listed = []
    for path, parameter in optimizer.target.namedparams(include_uninit=False):
        if id(parameter) not in paths:
            raise CompileError(
                f"the optimizer's parameter {path} is not one of the model's\n"
                "  Set the optimizer up on the model, or on one of its links."
            )
        listed.append((paths[id(parameter)], parameter))

    trained = {id(each.array): (path, each) for path, each in listed if optimizers.is_trained(each)}
    for path, parameter in named:
        other_path, other = trained.get(id(parameter.array), (path, parameter))
        if other is not parameter:
            raise CompileError(
                f"the parameters {path} and {other_path} share one array\n"
                "  To tie weights, give both links the same Parameter."
            )
    if optimizers.clips_by_norm(optimizer):
        return listed
    return [(path, parameter) for path, parameter in listed if optimizers.is_trained(parameter)]


def add_update(
    evaluation: Evaluation, optimizer: Any, listed: Listed, pairs: dict[str, tuple[Tensor, Tensor]]
) -> None:
    """`pairs` holds each parameter's value and gradient."""
    states = _States(evaluation)
    count = states.add(STEP_COUNT, np.array(optimizer.t, np.int64))
    rates = {
        name: states.add(rate_name(name), np.array(rate, np.float64))
        for name, rate in optimizers.rates_of(optimizer).items()
    }
    slots = {path: optimizers.Slot(each, *pairs[path], {}, count) for path, each in listed}
    trained = {path: slot for path, slot in slots.items() if optimizers.is_trained(slot.parameter)}
    paths = [path for path, _ in listed]
    for path, slot in trained.items():
        states.adopt(path, slot.weights.value)
        for name, initial in optimizers.initial_moments(slot.parameter).items():
            slot.moments[name] = states.add(moment_name(path, name), initial)
        slot.updates = (count - optimizer.t) * paths.count(path) + slot.parameter.update_rule.t

    optimizers.update(optimizer, [slots[path] for path in paths], rates)
    states.set(STEP_COUNT, count + 1)
    for path, slot in trained.items():
        states.set(path, slot.weights)
        for name, moment in slot.moments.items():
            states.set(moment_name(path, name), moment)


class _States:
    """The state that a step has beyond the model's own."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._by_name: dict[str, State] = {}

    def add(self, name: str, initial: np.ndarray) -> Tensor:
        return self._register(name, Value(Type(initial.dtype, initial.shape)), initial)

    def adopt(self, name: str, parameter: Value) -> None:
        """Turn a stored parameter into an input."""
        initial, parameter.weights = parameter.weights, None
        assert initial is not None
        self._register(name, parameter, initial)

    def _register(self, name: str, value: Value, initial: np.ndarray) -> Tensor:
        value.name = unique(name, self._evaluation.inputs.taken)
        if value.name != name:
            raise CompileError(f"the name {name!r} is needed for the training step's state")
        self._by_name[name] = State(value, value, initial)
        self._evaluation.states.append(self._by_name[name])
        return Tensor(value)

    def set(self, name: str, updated: Tensor) -> None:
        self._by_name[name].output = updated.value
