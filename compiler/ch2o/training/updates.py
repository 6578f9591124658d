"""Makes the parameters and the optimizer's memory the graph's state, and updates them.

The update is evaluated after the model, with a heap and a graph of its own, in which the weights
and the gradients are inputs. That shows which gradients it needs, and finds any other state that it
has, such as a hook's counter. Then the backward pass and the update are appended to the model:

    model:  loss = f(W, x)       backward:  W.grad = ...       update:  W.next = W - lr * W.grad

The two heaps do not see each other, so neither part may change what the other uses.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping

from ch2o import libraries
from ch2o.compile.binding import Examples
from ch2o.compile.evaluation import Evaluation, evaluate
from ch2o.compile.options import Options, unique
from ch2o.compile.pipeline import apply_passes
from ch2o.compile.state import State
from ch2o.errors import CompileError, Unsupported
from ch2o.framework import FRAMEWORKS, StepValues, Trainee, Updater, named_parameters
from ch2o.graph.builder import current
from ch2o.graph.ir import Node, Type, Value
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.heap import CONTENTS, Heap
from ch2o.interpreter.state.plan import Plan
from ch2o.interpreter.state.values import UNSET, Array, Poison, identical, real_of
from ch2o.optimize import PRUNE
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


def found_name(name: str) -> str:
    """That of any other state of the optimizer."""
    return name if name.startswith("optimizer") else f"optimizer/{name.lstrip('/')}"


def updater_of(optimizer: PyValue) -> Updater:
    libraries.load()
    for framework in FRAMEWORKS:
        if updater := framework.updater(optimizer):
            return updater
    raise TypeError(f"optimizer must be a chainer.Optimizer, not {type(optimizer).__name__}")


@dataclasses.dataclass(eq=False)
class _Holder:
    """Stands in for the model while an update is evaluated, so that state is named from it."""

    optimizer: PyValue

    def __call__(self) -> None:
        pass


class Update:
    """The optimizer's part of a step. Make it before the model is called, which may read it."""

    def __init__(self, heap: Heap, model: PyValue, updater: Updater) -> None:
        self.heap, self._updater = heap, updater
        self._paths = {id(each): path for path, each in reversed(named_parameters(model))}
        self._trained: dict[str, PyValue] = {}
        self._moments: dict[str, dict[str, np.ndarray]] = {}
        for own_path, parameter in updater.parameters:
            if (moments := updater.moments(parameter)) is None:
                continue
            if (path := self._paths.get(id(parameter))) is None:
                raise Unsupported(
                    f"the optimizer's parameter {own_path} is not one of the model's",
                    "Set the optimizer up on the model, or on one of its links.",
                )
            self._trained[path], self._moments[path] = parameter, moments
        self._states: dict[str, State] = {}
        self._steps = self._add(STEP_COUNT, np.array(updater.steps, np.int64))
        self._rates = {
            name: self._add(rate_name(name), np.array(rate, np.float64))
            for name, rate in updater.rates.items()
        }
        current().graph.inputs += [state.input for state in self._states.values()]

        trained = set(map(id, self._trained.values()))
        expect_no_state_in(heap, model, lambda parameter, _: id(parameter) in trained)
        self._given: set[tuple[int, Hashable]] = set()
        for owner, name, value in updater.changing(self._steps, self._rates):
            self._given.add((id(owner), name))
            heap.write(owner, name, _UNREADABLE if value is None else value)
        for part in updater.parts():
            _forbid_changes(heap, part)

    def emit(
        self,
        evaluation: Evaluation,
        inputs: Examples,
        options: Options,
        backward: Callable[[list[Value]], dict[Value, Value]],
    ) -> None:
        """Append the backward pass and the update, and add the states."""
        weights = [value_of(self.heap, parameter) for _, parameter in self._updater.parameters]
        self._expect_own_memory(evaluation)
        starts = [self._trainee(parameter) for _, parameter in self._updater.parameters]
        update, ends = self._evaluate(starts, inputs, options)

        nodes = update.builder.graph.nodes
        used = {*update.builder.graph.outputs, *(x for node in nodes for x in node.reads())}
        needed = {x for x, start in zip(weights, starts) if start.gradient.value in used}
        changed = {x: end.changes_gradient for x, end in zip(weights, ends)}
        gradients = self._updater.gradients(needed, changed, backward)
        for x, start in zip(weights, starts):
            _define(start.weights.value, x)
            if x in needed:
                _define(start.gradient.value, gradients[x])
            if (path := self._paths.get(id(start.parameter), "")) in self._trained:
                self._states[path].input, x.weights = x, None  # it is an input from now on
        current().graph.nodes += nodes
        current().warnings |= update.builder.warnings

        for name, value in update.outputs.items():
            self._states[name].output = value
        found = {found_name(str(state.input.name)): state for state in update.states}
        for name, state in [*found.items(), *self._states.items()]:
            state.input.name = unique(name, evaluation.inputs.taken)
            if state.input.name != name:
                raise CompileError(f"the name {name!r} is needed for the training step's state")
            evaluation.states.append(state)

    def _trainee(self, parameter: PyValue) -> Trainee:
        array, path = array_of(parameter), self._paths.get(id(parameter), "")
        weights, gradient = (Tensor(Value(Type(array.dtype, array.shape))) for _ in range(2))
        trainee = Trainee(parameter, weights, gradient, {})
        if path in self._trained:
            self._states[path] = State(weights.value, weights.value, array)
            for name, initial in self._moments[path].items():
                trainee.moments[name] = self._add(moment_name(path, name), initial)
        return trainee

    def _evaluate(
        self, starts: list[Trainee], inputs: Examples, options: Options
    ) -> tuple[Evaluation, list[Trainee]]:
        """The update's own graph, whose outputs are named as their states are."""
        graph, location, updater = current().graph, current().location, self._updater
        read = {*graph.outputs, *(x for node in graph.nodes for x in node.reads())}
        call = (0, list(inputs)) if isinstance(inputs, Mapping) else (len(inputs), [])
        names = {id(part): name for name, part in reversed(updater.holders(self._paths).items())}
        operands = [self._steps, *self._rates.values()]
        operands += [x for t in starts for x in (t.weights, t.gradient, *t.moments.values())]
        runs: list[tuple[Heap, StepValues]] = []

        def run(vm: Interpreter) -> None:
            vm.heap.names |= self.heap.names | names
            current().graph.inputs += [x.value for x in operands]
            current().location = location
            trainees = [dataclasses.replace(each, moments=dict(each.moments)) for each in starts]
            runs[:] = [(vm.heap, StepValues(trainees, self._steps, self._rates, *call, read))]
            vm.attempt(lambda: updater.update(vm, runs[0][1]))

        own = Options(train=options.train, overrides=options.overrides)
        update = evaluate(
            _Holder(updater.optimizer), [], own, Plan(takes_gradients=None), False, run
        )
        heap, values = runs[0]
        with update.builder.activate():
            self._expect_apart(heap)
            if values.moves_arrays and any(
                x.input.shape or x.input.sequence for x in update.states
            ):
                raise Unsupported(
                    "the optimizer keeps arrays outside `state`, and replaces or reuses others",
                    "Write into the weights and the entries of `state`, as in `array[...] = new`.",
                )
            update.outputs = {name: x.value for name, x in self._results(starts, values)}
            apply_passes(update, PRUNE)
        return update, values.trainees

    def _results(self, starts: list[Trainee], values: StepValues) -> Iterator[tuple[str, Tensor]]:
        yield STEP_COUNT, values.steps
        yield from ((rate_name(name), rate) for name, rate in values.rates.items())
        for (own_path, _), start, end in zip(self._updater.parameters, starts, values.trainees):
            if (path := self._paths.get(id(end.parameter), own_path)) in self._trained:
                yield path, end.weights
                yield from ((moment_name(path, name), x) for name, x in end.moments.items())
            elif end.weights.value is not start.weights.value:
                raise Unsupported(
                    f"the optimizer changes {path}, whose update is disabled",
                    "Pass over parameters whose `update_rule.enabled` is false.",
                )

    def _expect_apart(self, update: Heap) -> None:
        """Refuse what either the model or the update changes, if the other uses it."""
        changes = {heap: dict(_changes(heap)) for heap in (self.heap, update)}
        for writer, user in [(self.heap, update), (update, self.heap)]:
            used = {(id(real_of(user.owners[i])), key) for i, key in user.inherited_reads}
            used = (used | changes[user].keys()) - self._given
            arrays = [array_of(each.origin) for each in user.arrays.values()]
            for (identity, key), owner in changes[writer].items():
                # The update's own arrays have left its heap's list, and are checked elsewhere.
                is_array = identity in writer.arrays and not isinstance(key, str)
                if (identity, key) in used and not (isinstance(owner, Array) and key is CONTENTS):
                    what = f"`{key}`" if isinstance(key, str) else f"a {type(owner).__name__}"
                elif is_array and any(np.shares_memory(array_of(owner.origin), x) for x in arrays):
                    what = writer.names.get(identity, "an array")
                else:
                    continue
                raise Unsupported(
                    f"the model and its optimizer both use {what}, and one of them changes it",
                    "Keep it in one of them. The model may read the optimizer's `t` and rates.",
                )

    def _expect_own_memory(self, evaluation: Evaluation) -> None:
        others = [(each.origin, array_of(each.origin)) for each in self.heap.arrays.values()]
        for path, parameter in self._trained.items():
            if any(id(moment) in self.heap.arrays for moment in self._moments[path].values()):
                raise Unsupported(f"the model reads what the optimizer remembers of {path}")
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

    def _add(self, name: str, initial: np.ndarray) -> Tensor:
        value = Value(Type(initial.dtype, initial.shape), name=name)
        self._states[name] = State(value, value, initial)
        return Tensor(value)


def _define(stand_in: Value, value: Value) -> None:
    stand_in.node = Node("Identity", [value], {}, None, [stand_in])
    current().graph.nodes.append(stand_in.node)


def _changes(heap: Heap) -> Iterator[tuple[tuple[int, Hashable], PyValue]]:
    """The changed places of real objects, by the real object's id, each with its owner."""
    for identity, key in list(heap.entries):
        if heap.age_of(identity) < 0 and (isinstance(key, str) or key is CONTENTS):
            if not identical(heap.peek((identity, key)), heap.original((identity, key))):
                yield (id(real_of(heap.owners[identity])), key), heap.owners[identity]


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
