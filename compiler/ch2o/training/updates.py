"""Makes the parameters and the optimizer's memory the graph's state, and updates them."""

from __future__ import annotations

from collections.abc import Mapping

from ch2o import libraries
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import unique
from ch2o.compile.state import State
from ch2o.errors import CompileError, Unsupported
from ch2o.framework import FRAMEWORKS, Trainee, Updater, named_parameters
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.state.heap import CONTENTS, Heap
from ch2o.interpreter.state.values import UNSET, Poison, identical
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor
from ch2o.training.backward import array_of, expect_no_state_in, value_of

import numpy as np

STEP_COUNT = "optimizer.t"
_UNREADABLE = Poison(
    "this part of the optimizer changes on each step, and the model cannot read it",
    "Read the optimizer's own `t`, or pass the value as an argument.",
)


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


class Update:
    """The optimizer's part of a step. Make it before the model is called, which may read it."""

    def __init__(self, heap: Heap, model: PyValue, updater: Updater) -> None:
        self.heap, self._updater = heap, updater
        self._listed = _listed_parameters(model, updater)
        self._moments = {
            path: moments
            for path, parameter in self._listed
            if (moments := updater.moments(parameter)) is not None
        }
        self._trained = {path: each for path, each in self._listed if path in self._moments}
        self._states: dict[str, State] = {}
        self._steps = self._add(STEP_COUNT, np.array(updater.steps, np.int64))
        self._rates = {
            name: self._add(rate_name(name), np.array(rate, np.float64))
            for name, rate in updater.rates.items()
        }
        current().graph.inputs += [state.input for state in self._states.values()]

        trained = set(map(id, self._trained.values()))
        expect_no_state_in(heap, model, lambda parameter, _: id(parameter) in trained)
        for owner, name, value in updater.changing(self._steps, self._rates):
            heap.write(owner, name, _UNREADABLE if value is None else value)
        for part in updater.parts():
            _forbid_changes(heap, part)

    def variables(self, evaluation: Evaluation) -> list[Value]:
        """The values whose gradients `emit` needs."""
        values = [value_of(self.heap, parameter) for _, parameter in self._listed]
        others = [(each.origin, array_of(each.origin)) for each in self.heap.arrays.values()]
        for path, parameter in self._trained.items():
            own = array_of(parameter)
            for other, array in others:
                if other is not parameter and np.shares_memory(own, array):
                    name = self.heap.names.get(id(other), "an array that the model reads")
                    raise Unsupported(
                        f"{path} and {name} share one array, which a step cannot update for both",
                        "To tie weights, give both links the same Parameter, and take any view of "
                        "it in the call.",
                        evaluation.location,
                    )
        return list(dict.fromkeys(values))

    def emit(self, evaluation: Evaluation, gradients: Mapping[Value, Value]) -> None:
        trainees = {}
        for path, parameter in dict(self._listed).items():
            value = value_of(self.heap, parameter)
            trainee = trainees[path] = Trainee(
                parameter, Tensor(value), Tensor(gradients[value]), {}
            )
            if path in self._trained:  # it is an input from now on
                assert value.weights is not None
                self._states[path], value.weights = State(value, value, value.weights), None
                for name, initial in self._moments[path].items():
                    trainee.moments[name] = self._add(moment_name(path, name), initial)
        for name, state in self._states.items():
            state.input.name = unique(name, evaluation.inputs.taken)
            if state.input.name != name:
                raise CompileError(f"the name {name!r} is needed for the training step's state")
        evaluation.states += self._states.values()

        self._updater.update([trainees[path] for path, _ in self._listed], self._steps, self._rates)
        self._states[STEP_COUNT].output = (self._steps + 1).value
        for path in self._trained:
            self._states[path].output = trainees[path].weights.value
            for name, moment in trainees[path].moments.items():
                self._states[moment_name(path, name)].output = moment.value

    def _add(self, name: str, initial: np.ndarray) -> Tensor:
        value = Value(Type(initial.dtype, initial.shape), name=name)
        self._states[name] = State(value, value, initial)
        return Tensor(value)


def _listed_parameters(model: PyValue, updater: Updater) -> list[tuple[str, PyValue]]:
    """The updater's parameters, each by its first name in the model."""
    paths = {id(parameter): path for path, parameter in reversed(named_parameters(model))}
    for path, parameter in updater.parameters:
        if id(parameter) not in paths:
            raise Unsupported(
                f"the optimizer's parameter {path} is not one of the model's",
                "Set the optimizer up on the model, or on one of its links.",
            )
    return [(paths[id(parameter)], parameter) for _, parameter in updater.parameters]


def _forbid_changes(heap: Heap, part: PyValue) -> None:
    """A write is harmless only if it leaves the attribute as it was."""
    before: dict[object, PyValue] = {
        name: heap.entries.get((id(part), name), UNSET) for name in heap.attribute_names(part)
    }

    def check() -> None:
        for key in [CONTENTS] if isinstance(part, dict) else heap.attribute_names(part):
            place = id(part), key
            was = before.get(key, UNSET)
            if not identical(heap.peek(place), heap.original(place) if was is UNSET else was):
                raise Unsupported(
                    "the model changes its optimizer, which a training step cannot follow",
                    "Do that before compiling, or set a rate between steps with `set_states`.",
                )

    heap.write_backs[id(part)] = check
