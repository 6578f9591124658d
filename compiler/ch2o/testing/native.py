"""Runs a model as Python runs it, for the answers that its graph must give."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ch2o.testing.comparison import flatten, is_array, plain
from ch2o.testing.snapshot import Snapshot

import numpy as np

Inputs = Sequence[Any] | Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Raised:
    """The outcome of a call that raised."""

    error: Exception

    def __str__(self) -> str:
        lines = [line for line in str(self.error).splitlines() if line.strip()]
        return f"{type(self.error).__name__}: {' '.join(lines)}".removesuffix(": ")


def call(function: Any, inputs: Inputs) -> Any:
    """Call with a list by position, or a dict by name."""
    return function(**inputs) if isinstance(inputs, Mapping) else function(*inputs)


def is_link(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("chainer"), "Link", ()))


def link_of(model: Any) -> Any:
    """The link that `model` is, or is a method of; None for anything else."""
    owner = getattr(model, "__self__", model)
    return owner if is_link(owner) else None


def instantiate(model: Any, inputs: Inputs) -> Any:
    """The model itself, or what it makes if it is a class or a factory."""
    if isinstance(model, type):
        return model()
    if is_link(model) or not inputs:
        return model
    try:
        parameters = inspect.signature(model)
        parameters.bind()
    except (TypeError, ValueError):
        return model
    return model if _is_meant_for(parameters, inputs) else model()


def _is_meant_for(signature: inspect.Signature, inputs: Inputs) -> bool:
    """Whether a function that needs no arguments takes these, or only a factory's settings."""
    try:
        bound = call(signature.bind, inputs).arguments
    except TypeError:
        return False
    parameters = signature.parameters
    if any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        return True
    return not any(
        parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        or (is_array(value) and isinstance(parameters[name].default, int | str))
        for name, value in bound.items()
    )


class Native:
    """Runs calls on the model itself, and then undoes whatever they changed."""

    def __init__(self, model: Any, *, train: bool = False, backprop: bool = False) -> None:
        self.model, self.train, self.backprop = model, train, backprop
        self._snapshot = Snapshot(model)

    def run(self, calls: Iterable[Inputs]) -> list[Any]:
        """The `plain` result, or `Raised`, of each of some calls that follow one another."""
        try:
            return [self._outcome(copy.deepcopy(inputs)) for inputs in calls]
        finally:
            self._snapshot.restore()

    def _outcome(self, inputs: Inputs) -> Any:
        with contextlib.ExitStack() as scope:
            scope.enter_context(warnings.catch_warnings(action="ignore"))
            if chainer := sys.modules.get("chainer"):
                scope.enter_context(chainer.using_config("train", self.train))
                scope.enter_context(chainer.using_config("enable_backprop", self.backprop))
            try:
                result = call(self.model, inputs)
                return (plain(result), self._gradients(result)) if self.backprop else plain(result)
            except Exception as error:
                return Raised(error)

    def _gradients(self, result: Any) -> dict[str, np.ndarray]:
        """Of the sum of all the float Variables in `result`."""
        import chainer

        link = link_of(self.model)
        params = {} if link is None else dict(link.namedparams(include_uninit=False))
        outputs = [
            chainer.functions.cast(chainer.functions.sum(leaf), np.float64)
            for _, leaf in flatten(result)
            if is_array(leaf) and getattr(leaf, "requires_grad", False) and leaf.dtype.kind == "f"
        ]
        for param in params.values():
            param.cleargrad()
        if outputs:
            sum(outputs[1:], outputs[0]).backward()
        # A graph's gradients do not reach through its state into earlier calls.
        for _, held in flatten([] if link is None else list(map(vars, link.links()))):
            if isinstance(held, chainer.Variable):
                held.unchain()
        return {
            name: np.zeros_like(param.array) if param.grad is None else param.grad.copy()
            for name, param in params.items()
        }
