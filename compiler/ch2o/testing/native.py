"""Runs a model as Python runs it, for the answers that its graph must give."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ch2o import libraries
from ch2o.framework import FRAMEWORKS, Framework, framework_of, frameworks_of
from ch2o.process import quiet, within
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of, flatten, is_array, like, plain
from ch2o.testing.snapshot import Snapshot

import numpy as np

Arguments = Sequence[PyValue] | Mapping[str, PyValue]


@dataclasses.dataclass(frozen=True)
class Failed:
    """The outcome of a call that raised."""

    error: Exception

    def __repr__(self) -> str:
        return "a failure"

    def __str__(self) -> str:
        lines = [line for line in str(self.error).splitlines() if line.strip()]
        return f"{type(self.error).__name__}: {' '.join(lines)}".removesuffix(": ")


def call(function: PyValue, inputs: Arguments) -> PyValue:
    """Call with a list by position, or a dict by name."""
    return function(**inputs) if isinstance(inputs, Mapping) else function(*inputs)


def framework_of_layer(value: PyValue) -> Framework | None:
    """The framework of which `value` is a layer, such as a link or a module."""
    return next((each for each in FRAMEWORKS for _ in each.named_parts(value)), None)


def instantiate(model: PyValue, inputs: Arguments) -> PyValue:
    """The model itself, or what it makes if it is a class or a factory."""
    if isinstance(model, type):
        return model()
    libraries.load()
    if not inputs or framework_of_layer(getattr(model, "__self__", model)):
        return model
    try:
        parameters = inspect.signature(model)
        parameters.bind()
    except (TypeError, ValueError):
        return model
    return model if _is_meant_for(parameters, inputs) else model()


def _is_meant_for(signature: inspect.Signature, inputs: Arguments) -> bool:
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


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Start the global generators from a seed, and afterwards put them back."""
    with contextlib.ExitStack() as scope:
        scope.callback(np.random.set_state, np.random.get_state())
        scope.callback(random.setstate, random.getstate())
        np.random.seed(seed)
        random.seed(seed)
        for framework in FRAMEWORKS:
            scope.enter_context(framework.seeded(seed))
        yield


class Native:
    """Runs calls on the model itself, and then undoes whatever they changed."""

    def __init__(self, model: PyValue, *, train: bool = False, backprop: bool = False) -> None:
        libraries.load()
        self.model, self.train, self.backprop = model, train, backprop
        self.snapshot = Snapshot(model)
        self.changes_model = False  # whether any call so far has

    def run(
        self,
        calls: Iterable[Arguments],
        after_each: Callable[[], None] = lambda: None,
        seconds: float | None = None,
    ) -> list[PyValue]:
        """The `plain` result, or `Failed`, of each of some calls that follow one another.

        A call that takes longer than `seconds` fails.
        """
        outcomes = []
        try:
            for inputs in calls:
                outcomes.append(self._outcome(_copied(inputs), seconds))
                after_each()
        finally:
            self.changes_model |= self.snapshot.restore()
        return outcomes

    def _outcome(self, inputs: Arguments, seconds: float | None) -> PyValue:
        with contextlib.ExitStack() as scope:
            scope.enter_context(quiet())
            for framework in FRAMEWORKS:
                scope.enter_context(framework.mode(self.model, self.train, self.backprop))
            try:
                result = within(seconds, lambda: call(self.model, inputs))
                return (plain(result), self._gradients(result)) if self.backprop else plain(result)
            except Exception as error:
                return Failed(error)

    def _gradients(self, result: PyValue) -> dict[str, np.ndarray]:
        leaves = [leaf for _, leaf in flatten(result)]
        gradients: dict[str, np.ndarray] = {}
        for framework in frameworks_of(self.model):
            gradients |= framework.native_gradients(self.model, leaves)
        return gradients


def _copied(inputs: Arguments) -> Arguments:
    """A model may write into its arguments. A tensor is copied without its history."""
    tensors = {
        id(leaf): like(leaf, array.copy("K"))
        for _, leaf in flatten(dict(inputs) if isinstance(inputs, Mapping) else inputs)
        if (framework := framework_of(type(leaf))) and type(leaf) is framework.tensor_class
        if (array := array_of(leaf)) is not None
    }
    return copy.deepcopy(inputs, tensors)
