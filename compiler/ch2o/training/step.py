"""Compiles the forward pass, the backward pass and the update into one graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from ch2o.autodiff import UNMARK
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import Options
from ch2o.compile.pipeline import apply_passes, build
from ch2o.errors import Unsupported
from ch2o.graph.builder import Builder, current
from ch2o.interpreter.machine import Interpreter
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, ops
from ch2o.training.backward import backward
from ch2o.training.updates import Update, updater_of
from ch2o_runtime.signature import TensorSpec, describe

import numpy as np
import onnx


def compile_training_step(
    model: Callable[..., PyValue],
    optimizer: PyValue,
    inputs: Sequence[PyValue] | Mapping[str, PyValue],
    *,
    train: bool = True,
    **options: PyValue,
) -> onnx.ModelProto:
    """Compile `optimizer.update(model, *inputs)` to a graph that gives the loss.

    The parameters and what the optimiser remembers are the runtime's state, and so is the learning
    rate. `copy_weights` brings them back to Chainer.

    Args:
        model: A link, method or function that gives the loss.
        optimizer: A `chainer.GradientMethod`, set up on the model or on one of its links.
        train: Whether to compile in training mode.
        options: Those of `compile_model`.

    Raises:
        CompileError: The graph could not be made to do what Chainer does.
    """
    checked = Options(train=train, **options)
    updater_of(optimizer)  # refuses it before the model is evaluated
    updates: dict[Builder, Update] = {}  # the model may be evaluated several times

    def prepare(vm: Interpreter) -> None:
        updates[current()] = Update(vm.heap, model, updater_of(optimizer))

    def add_step(evaluation: Evaluation) -> None:
        update = updates[evaluation.builder]
        loss, flag = _loss(evaluation)
        differentiate = functools.partial(backward, evaluation, update.heap, checked)
        update.emit(evaluation, inputs, checked, differentiate)
        if flag is not None:
            ops.require(Tensor(evaluation.outputs[flag]), TypeError("the loss is not a Variable"))
        evaluation.result = loss
        evaluation.outputs = {loss["name"]: evaluation.outputs[loss["name"]]}
        apply_passes(evaluation, UNMARK)

    return build(model, inputs, checked, add_step, prepare)


def _loss(evaluation: Evaluation) -> tuple[TensorSpec, str | None]:
    """The loss, and the flag that it is a Variable: a sum of no terms is a plain number."""
    result, flag = evaluation.result, None
    if result["kind"] == "one_of":
        usual = result["options"][0]
        result, flag = usual["spec"], usual["when"]
    given = describe(evaluation.result)
    if result["kind"] == "tensor" and result["dtype"].startswith("float"):
        if evaluation.kinds[result["name"]] in (np.generic, np.ndarray):
            given = "an array, which has no gradient"
        elif all(size == 1 for size in result["shape"] or ()):
            return result, flag
    raise Unsupported(
        f"a training step needs a loss, but the model returns {given}",
        "Return a Variable of one float, as L.Classifier does.",
        evaluation.location,
    )
