"""Compiles the forward pass, the backward pass and the update into one graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import Options, unique
from ch2o.compile.pipeline import build
from ch2o.compile.state import State
from ch2o.errors import CompileError, Unsupported
from ch2o.graph.ir import Type, Value
from ch2o.tensor import Tensor, ops
from ch2o.training.backward import backward, named_parameters, value_of
from ch2o.training.weights import STEP_COUNT, moment_name
from ch2o_runtime.signature import Spec, describe

import numpy as np
import onnx


def compile_training_step(
    model: Callable[..., Any],
    optimizer: Any,
    inputs: Sequence[Any] | Mapping[str, Any],
    *,
    train: bool = True,
    **options: Any,
) -> onnx.ModelProto:
    """Compile `optimizer.update(model, *inputs)` to a graph that gives the loss.

    The parameters and what the optimiser remembers are the runtime's state, and so is the learning
    rate. `copy_weights` brings them back to Chainer.

    Args:
        model: A link, method or function that gives the loss.
        optimizer: SGD, MomentumSGD or Adam, set up on the model or on one of its links.
        train: Whether to compile in training mode.
        options: Those of `compile_model`.

    Raises:
        CompileError: The graph could not be made to do what Chainer does.
    """
    from ch2o.training import optimizers  # it needs Chainer, which gradients do not

    checked = Options(train=train, **options)
    optimizers.check(optimizer)

    def add_update(evaluation: Evaluation) -> None:
        loss, flag = _loss(evaluation)
        paths = _paths(model, optimizer)
        listed = list(optimizer.target.params(include_uninit=False))
        if not optimizers.clips_by_norm(optimizer):
            listed = list(filter(optimizers.is_trained, listed))
        parameters = {paths[id(each)]: each for each in listed}
        values = {path: value_of(evaluation, path, each) for path, each in parameters.items()}
        variables = [values[path] for path, each in parameters.items() if each.requires_grad]
        gradients = dict(zip(variables, backward(evaluation, checked, variables), strict=True))
        if flag is not None:
            ops.require(Tensor(evaluation.outputs[flag]), TypeError("the loss is not a Variable"))
        evaluation.result = loss
        evaluation.outputs = {loss["name"]: evaluation.outputs[loss["name"]]}

        states = _States(evaluation)
        count = states.add(STEP_COUNT, np.array(optimizer.t, np.int64))
        rates = {
            name: states.add(f"optimizer.{name}", np.array(rate, np.float64))
            for name, rate in optimizer.hyperparam.get_dict().items()
            if name in optimizers.RATES
        }
        slots = {}
        for path, parameter in parameters.items():
            weights = Tensor(values[path])
            gradient = Tensor(gradients.get(weights.value) or ops.full_like(weights, 0).value)
            slot = slots[path] = optimizers.Slot(parameter, weights, gradient, {}, count)
            if optimizers.is_trained(parameter):
                states.adopt(path, weights.value)
                for name, initial in optimizers.initial_moments(parameter).items():
                    slot.moments[name] = states.add(moment_name(path, name), initial)
                visits = sum(each is parameter for each in listed)
                slot.updates = (count - optimizer.t) * visits + parameter.update_rule.t

        optimizers.update(optimizer, [slots[paths[id(each)]] for each in listed], rates)
        states.set(STEP_COUNT, count + 1)
        for path, slot in slots.items():
            if optimizers.is_trained(slot.parameter):
                states.set(path, slot.weights)
                for name, moment in slot.moments.items():
                    states.set(moment_name(path, name), moment)

    return build(model, inputs, checked, add_update)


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


def _paths(model: Any, optimizer: Any) -> dict[int, str]:
    """The first name of each parameter, by its id."""
    paths = {id(parameter): path for path, parameter in reversed(named_parameters(model))}
    for path, parameter in optimizer.target.namedparams(include_uninit=False):
        if id(parameter) not in paths:
            raise CompileError(
                f"the optimizer's parameter {path} is not one of the model's\n"
                "  Set the optimizer up on the model, or on one of its links."
            )
    return paths


def _loss(evaluation: Evaluation) -> tuple[Spec, str | None]:
    """The loss, and the flag that it is there if, as a sum of no terms, it may be a plain number."""
    result, flag = evaluation.result, None
    if result["kind"] == "one_of":
        result, flag = result["options"][0]["spec"], result["options"][0]["when"]
    given = describe(evaluation.result)
    if result["kind"] == "tensor" and result["dtype"].startswith("float"):
        if evaluation.kinds[result["name"]] in (np.generic, np.ndarray):
            given = "an array, which has no gradient"
        elif all(size == 1 for size in result["shape"]):
            return result, flag
    raise Unsupported(
        f"a training step needs a loss, but the model returns {given}",
        "Return a Variable of one float, as L.Classifier does.",
        evaluation.location,
    )
