"""A Chainer optimizer, as a training step sees it. `updating.py` compiles its update."""

from __future__ import annotations

import copy
import inspect
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn

from ch2o.errors import CompileError
from ch2o.framework import StepValues
from ch2o.interpreter.state.signals import Restart
from ch2o.libraries.chainer.gradient_arrays import separate_gradients
from ch2o.libraries.chainer.updating import Step
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor

import chainer
import numpy as np
from chainer.optimizer import Hyperparameter

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


class ChainerUpdater:
    gradients = staticmethod(separate_gradients)

    def __init__(self, optimizer: chainer.Optimizer) -> None:
        _check(optimizer)
        self.optimizer = optimizer
        self.steps: int = optimizer.t
        settings = optimizer.hyperparam.get_dict()
        self.rates = {
            name: settings[name]
            for name in ("lr", "alpha", "eta")
            if name in settings and np.ndim(settings[name]) == 0 and settings[name] is not None
        }
        paths = {id(each): path for path, each in optimizer.target.namedparams()}
        made = {id(each): each for each in optimizer.target.params() if each.array is not None}
        self.parameters = [(paths.get(key, str(each.name)), each) for key, each in made.items()]
        self._states: dict[int, dict[str, PyValue]] = {}
        self._derives_counts = True

    def moments(self, parameter: PyValue) -> dict[str, np.ndarray] | None:
        if not _is_trained(parameter):
            return None
        if id(parameter) not in self._states:
            self._states[id(parameter)] = _state_of(parameter)
        return {name: np.asarray(held) for name, held in self._states[id(parameter)].items()}

    def _rules(self) -> list[chainer.UpdateRule]:
        return [each.update_rule for each in self.optimizer.target.params() if each.update_rule]

    def parts(self) -> Iterator[PyValue]:
        for owner in (self.optimizer, *self._rules()):
            hookable = owner._hookable
            yield from (owner, hookable, hookable._pre_update_hooks, hookable._post_update_hooks)
            yield from (*_hooks(owner).values(), *_hyperparameters(owner))

    def holders(self, paths: Mapping[int, str]) -> dict[str, PyValue]:
        owners = {"optimizer": self.optimizer}
        for _, each in self.parameters:
            if each.update_rule and id(each) in paths:
                owners[f"optimizer{paths[id(each)]}"] = each.update_rule
        return owners | {
            f"{prefix}.{name}": part
            for prefix, owner in owners.items()
            for name, part in {**_hooks(owner), "hyperparam": owner.hyperparam}.items()
        }

    def changing(
        self, steps: Tensor, rates: Mapping[str, Tensor]
    ) -> Iterator[tuple[PyValue, str, Tensor | None]]:
        yield self.optimizer, "t", steps.of_kind(PYTHON)
        for name, rate in rates.items():
            yield self.optimizer.hyperparam, name, rate.of_kind(PYTHON)
        for rule in filter(lambda each: each.enabled, self._rules()):
            yield from ((rule, "t", None), (rule, "_state", None))

    def update(self, vm: Interpreter, values: StepValues) -> None:
        step = Step(vm, self.optimizer, values, self._states)
        if self._derives_counts:
            step.derive_counts()
        step.run()
        if vm.refusals:
            return
        if not step.kept_count():
            self._derives_counts = False
            raise Restart("the update rules count their steps apart from the optimizer")
        step.finish()

    def restore(
        self,
        steps: int,
        rates: Mapping[str, float],
        moments: Iterable[tuple[PyValue, dict[str, np.ndarray]]],
    ) -> None:
        vars(self.optimizer.hyperparam).update(rates)
        for parameter in filter(_is_trained, self.optimizer.target.params()):
            parameter.update_rule.t += steps - self.steps
        self.optimizer.t = self.steps = steps
        for parameter, held in moments:
            before = self._states[id(parameter)]
            parameter.update_rule._state = {
                name: array if isinstance(before[name], np.ndarray) else type(before[name])(array)
                for name, array in held.items()
            }


def _is_trained(parameter: chainer.Parameter) -> bool:
    return parameter.update_rule is not None and parameter.update_rule.enabled


def _state_of(parameter: chainer.Parameter) -> dict[str, PyValue]:
    """The `state` of its rule, which is made as the first update would make it."""
    rule = parameter.update_rule
    title = type(rule).__name__
    if rule.state is None:
        # Chainer's rules only fill in `state`. Others may do more, which must happen once and last.
        if getattr(rule.init_state, "__module__", "").startswith("chainer."):
            rule = copy.copy(rule)
        stand_in = copy.copy(parameter)
        stand_in._grad_valid = False  # reading it raises
        rule.t += 1
        try:
            rule._init_states(stand_in)
        except Exception as error:
            rule._state = None
            _refuse(f"the `init_state` of {title}", f"Before the first step, it raises {error!r}.")
        finally:
            rule.t -= 1
    state: dict[str, PyValue] = rule.state
    arrays = [parameter.array]
    for name, held in state.items():
        is_numeric = type(held) is np.ndarray or isinstance(held, numbers.Real)
        if not (isinstance(name, str) and is_numeric and np.asarray(held).dtype.kind in "biuf"):
            _refuse(f"`state[{name!r}]` of {title}", "Keep only arrays and numbers in `state`.")
        if any(np.shares_memory(held, other) for other in arrays):
            _refuse(f"`state[{name!r}]` of {title}, which shares its memory,", "Keep a copy.")
        arrays.append(held)
    return state


def _check(optimizer: chainer.Optimizer) -> None:
    """Refuse what would change the gradients before the update has them."""
    name = type(optimizer).__name__
    if optimizer.target is None:
        raise CompileError(f"the optimizer {name} has no target\n  Call its setup(model) first.")
    if not isinstance(optimizer, chainer.GradientMethod):
        _refuse(f"the optimizer {name}", "Derive it from chainer.GradientMethod.")
    _expect_inherited(optimizer, chainer.GradientMethod, ["reallocate_cleared_grads"])
    _expect_inherited(optimizer.target, chainer.Link, ["cleargrads", "zerograds"])
    if optimizer._loss_scale is not None:
        _refuse("loss scaling", "Train without it.")
    users: dict[int, chainer.Parameter] = {}
    for parameter in optimizer.target.params():
        _expect_inherited(parameter, chainer.Parameter, ["cleargrad"])
        if _is_trained(parameter) and parameter.array is not None:
            rule = parameter.update_rule
            if users.setdefault(id(rule), parameter) is not parameter and _state_of(parameter):
                _refuse("an update rule that two parameters share", "Give each its own.")
            if rule._use_fp32_update and parameter.dtype == np.float16:
                _refuse("use_fp32_update", "Keep the parameters in float32.")


def _expect_inherited(owner: object, base: type, names: Iterable[str]) -> None:
    """Refuse a subclass or an instance that replaces any of these members of `base`."""
    for name in names:
        if inspect.getattr_static(owner, name) is not inspect.getattr_static(base, name):
            _refuse(f"the `{name}` of {type(owner).__name__}", f"Use that of {base.__name__}.")


def _hyperparameters(owner: chainer.Optimizer | chainer.UpdateRule) -> Iterator[Hyperparameter]:
    """Its own, and those that they fall back on."""
    settings = owner.hyperparam
    while settings is not None:
        yield settings
        settings = settings.parent


def _refuse(what: str, way_out: str) -> NoReturn:
    raise CompileError(f"{what} cannot be compiled into a training step\n  {way_out}")


def _hooks(owner: PyValue) -> dict[str, PyValue]:
    return {**owner._hookable._pre_update_hooks, **owner._hookable._post_update_hooks}
