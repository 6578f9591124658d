"""Makes the parameters and the optimizer's memory the graph's state, and updates them."""

from __future__ import annotations

from ch2o import libraries
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import unique
from ch2o.compile.state import State
from ch2o.errors import CompileError
from ch2o.framework import FRAMEWORKS, Trainee, Updater, named_parameters
from ch2o.graph.ir import Type, Value
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor
from ch2o.training.backward import array_of

import numpy as np

STEP_COUNT = "optimizer.t"
Listed = list[tuple[str, PyValue]]


def rate_name(hyperparameter: str) -> str:
    return f"optimizer.{hyperparameter}"


def moment_name(path: str, moment: str) -> str:
    return f"optimizer{path}/{moment}"


def updater_of(optimizer: PyValue) -> Updater:
    libraries.load()
    for framework in FRAMEWORKS:
        if updater := framework.updater(optimizer):
            return updater
    raise TypeError(f"optimizer must be a chainer.Optimizer, not {type(optimizer).__name__}")


def listed_parameters(model: PyValue, updater: Updater) -> Listed:
    """The updater's parameters, each by its first name in the model."""
    named = named_parameters(model)
    paths = {id(parameter): path for path, parameter in reversed(named)}
    listed = []
    for path, parameter in updater.parameters:
        if id(parameter) not in paths:
            raise CompileError(
                f"the optimizer's parameter {path} is not one of the model's\n"
                "  Set the optimizer up on the model, or on one of its links."
            )
        listed.append((paths[id(parameter)], parameter))

    trained = {id(array_of(p)): (path, p) for path, p in listed if updater.moments(p) is not None}
    for path, parameter in named:
        other_path, other = trained.get(id(array_of(parameter)), (path, parameter))
        if other is not parameter:
            raise CompileError(
                f"the parameters {path} and {other_path} share one array\n"
                "  To tie weights, give both links the same Parameter."
            )
    return listed


def add_update(
    evaluation: Evaluation,
    updater: Updater,
    listed: Listed,
    pairs: dict[str, tuple[Tensor, Tensor]],
) -> None:
    """`pairs` holds each parameter's value and gradient."""
    states = _States(evaluation)
    count = states.add(STEP_COUNT, np.array(updater.steps, np.int64))
    rates = {
        name: states.add(rate_name(name), np.array(rate, np.float64))
        for name, rate in updater.rates.items()
    }
    trainees = {path: Trainee(each, *pairs[path], {}) for path, each in listed}
    trained = {}
    for path, trainee in trainees.items():
        if (moments := updater.moments(trainee.parameter)) is not None:
            trained[path] = trainee
            states.adopt(path, trainee.weights.value)
            for name, initial in moments.items():
                trainee.moments[name] = states.add(moment_name(path, name), initial)

    updater.update([trainees[path] for path, _ in listed], count, rates)
    states.set(STEP_COUNT, count + 1)
    for path, trainee in trained.items():
        states.set(path, trainee.weights)
        for name, moment in trainee.moments.items():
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
