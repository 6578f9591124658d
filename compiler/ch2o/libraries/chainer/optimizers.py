"""Chainer's optimizers and their hooks, as nodes."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

from ch2o.errors import CompileError, Unsupported
from ch2o.framework import Trainee
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT32, FLOAT64, Value
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Operand, Tensor, ops
from ch2o.tensor.core import as_tensor

import chainer
import numpy as np
from chainer import optimizer_hooks as hooks
from chainer.optimizer import Hyperparameter
from chainer.optimizers.adam import AdamRule
from chainer.optimizers.momentum_sgd import MomentumSGDRule
from chainer.optimizers.sgd import SGDRule

_USUAL = "Use SGD, MomentumSGD or Adam."
_STEP_METHODS = (
    "update reallocate_cleared_grads check_nan_in_grads call_hooks call_hook is_safe_to_update "
    "update_loss_scale __getattribute__ __setattr__"
).split()
_HOOK_SETTINGS = {
    hooks.WeightDecay: ["rate"],
    hooks.GradientClipping: ["threshold"],
    hooks.GradientHardClipping: ["lower_bound", "upper_bound"],
}
_VIEWS = frozenset({"Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})


class ChainerUpdater:
    def __init__(self, optimizer: chainer.Optimizer) -> None:
        _check(optimizer)
        self._optimizer = optimizer
        self.steps: int = optimizer.t
        settings = optimizer.hyperparam.get_dict()
        self.rates = {name: settings[name] for name in ("lr", "alpha", "eta") if name in settings}
        # The gradients of frozen parameters count towards the norm.
        clips = any(_is(hook, hooks.GradientClipping) for hook in _hooks(optimizer))
        paths = {id(each): path for path, each in optimizer.target.namedparams()}
        self.parameters = [
            (paths.get(id(each), str(each.name)), each)
            for each in optimizer.target.params()
            if each.array is not None and (clips or _is_trained(each))
        ]

    def moments(self, parameter: PyValue) -> dict[str, np.ndarray] | None:
        if not _is_trained(parameter):
            return None
        rule = parameter.update_rule
        names = {SGDRule: [], MomentumSGDRule: ["v"], AdamRule: ["m", "v"]}[type(rule)]
        if type(rule) is AdamRule and rule.hyperparam.amsgrad:
            names = [*names, "vhat"]
        held = rule.state or {}
        return {name: held.get(name, np.zeros_like(parameter.array)) for name in names}

    def _rules(self) -> list[chainer.UpdateRule]:
        return [each.update_rule for each in self._optimizer.target.params() if each.update_rule]

    def parts(self) -> Iterator[PyValue]:
        for owner in (self._optimizer, *self._rules()):
            hookable = owner._hookable
            yield from (owner, hookable, hookable._pre_update_hooks, hookable._post_update_hooks)
            yield from (*_hooks(owner), *_hyperparameters(owner))

    def changing(
        self, steps: Tensor, rates: Mapping[str, Tensor]
    ) -> Iterator[tuple[PyValue, str, Tensor | None]]:
        yield self._optimizer, "t", steps.of_kind(PYTHON)
        for name, rate in rates.items():
            yield self._optimizer.hyperparam, name, rate.of_kind(PYTHON)
        for rule in filter(lambda each: each.enabled, self._rules()):
            yield from ((rule, "t", None), (rule, "_state", None))

    def update(
        self, trainees: Sequence[Trainee], steps: Tensor, rates: Mapping[str, Tensor]
    ) -> None:
        _expect_own_gradients(self._optimizer, trainees)
        counts = {
            each: (steps - self.steps) * trainees.count(each) + each.parameter.update_rule.t
            for each in trainees
            if _is_trained(each.parameter)
        }
        for hook in _hooks(self._optimizer):
            if _is(hook, hooks.GradientClipping):
                _clip_norm(trainees, hook.threshold)
            else:
                for trainee in trainees:
                    _apply_hook(hook, trainee)
        for trainee in filter(counts.__contains__, trainees):
            rule = trainee.parameter.update_rule
            counts[trainee] += 1
            for hook in _hooks(rule):
                _apply_hook(hook, trainee)
            shared = self._optimizer.hyperparam
            _RULES[type(rule)](trainee, _Settings(rule.hyperparam, shared, rates, counts[trainee]))

    def restore(
        self,
        steps: int,
        rates: Mapping[str, float],
        moments: Iterable[tuple[PyValue, dict[str, np.ndarray]]],
    ) -> None:
        vars(self._optimizer.hyperparam).update(rates)
        for parameter in filter(_is_trained, self._optimizer.target.params()):
            parameter.update_rule.t += steps - self.steps
        self._optimizer.t = self.steps = steps
        for parameter, held in moments:
            parameter.update_rule._state = held


def _is_trained(parameter: chainer.Parameter) -> bool:
    return parameter.update_rule is not None and parameter.update_rule.enabled


def _check(optimizer: chainer.Optimizer) -> None:
    """Refuse what `update` would not do as Chainer does."""
    name = type(optimizer).__name__
    if optimizer.target is None:
        raise CompileError(f"the optimizer {name} has no target\n  Call its setup(model) first.")
    if not isinstance(optimizer, chainer.GradientMethod):
        _refuse(f"the optimizer {name}", _USUAL)
    _expect_inherited(optimizer, chainer.GradientMethod, _STEP_METHODS)
    _expect_inherited(optimizer.target, chainer.Link, ["cleargrads", "zerograds"])
    if optimizer._loss_scale is not None:
        _refuse("loss scaling", "Train without it.")
    _check_hooks(optimizer, hooks.GradientClipping)
    users: dict[int, chainer.Parameter] = {}
    for parameter in optimizer.target.params():
        _expect_inherited(parameter, chainer.Parameter, ["update", "cleargrad"])
        if not _is_trained(parameter):
            continue
        rule, path = parameter.update_rule, parameter.name
        if type(rule) not in _RULES:
            usual = type(rule) is type(optimizer.create_update_rule())
            what = f"the update rule {type(rule).__name__} of {path}"
            _refuse(f"the optimizer {name}" if usual else what, _USUAL)
        methods = inspect.getmembers_static(type(rule), lambda each: hasattr(each, "__get__"))
        _expect_inherited(rule, type(rule), [method for method, _ in methods])
        if users.setdefault(id(rule), parameter) is not parameter and type(rule) is not SGDRule:
            _refuse("an update rule that two parameters share", "Give each its own.")
        for settings in _hyperparameters(rule):
            values = [value for key, value in vars(settings).items() if key != "_parent"]
            if type(settings) is not Hyperparameter or any(map(np.ndim, values)):
                _refuse(f"a computed or per-element hyperparameter of {path}", "Set a number.")
        if rule._use_fp32_update and parameter.dtype == np.float16:
            _refuse("use_fp32_update", "Keep the parameters in float32.")
        _check_hooks(rule)


def _expect_inherited(owner: object, base: type, names: Iterable[str]) -> None:
    """Refuse a subclass or an instance that replaces any of these members of `base`."""
    for name in names:
        if inspect.getattr_static(owner, name, None) is not inspect.getattr_static(
            base, name, None
        ):
            _refuse(f"the `{name}` of {type(owner).__name__}", f"Use that of {base.__name__}.")


def _hyperparameters(owner: chainer.Optimizer | chainer.UpdateRule) -> Iterator[Hyperparameter]:
    """Its own, and those that they fall back on."""
    settings = owner.hyperparam
    while settings is not None:
        yield settings
        settings = settings.parent


def _expect_own_gradients(optimizer: chainer.Optimizer, trainees: Sequence[Trainee]) -> None:
    """Chainer gives both terms of `a + b` one gradient array, which hooks then change twice."""
    groups: dict[Value, set[Trainee]] = {}
    for trainee in trainees:
        groups.setdefault(_unviewed(trainee.gradient.value), set()).add(trainee)
    for group in (group for group in groups.values() if len(group) > 1):
        owners = [optimizer, *filter(None, (each.parameter.update_rule for each in group))]
        if not any(map(_hooks, owners)):
            continue
        terms = {each.weights.value for each in group}
        for node in current().graph.nodes:
            if node.op == "Add" and (found := terms & set(map(_unviewed, node.inputs))):
                if len(found) > 1:
                    raise Unsupported(
                        "Chainer gives the parameters in this sum one gradient array, "
                        "so the optimizer's hooks would change it once for each",
                        "Multiply one of them by 1.0 before the sum, or remove the hooks.",
                        node.location,
                    )
                terms.update(node.outputs)


def _unviewed(value: Value) -> Value:
    while value.node is not None and value.node.op in _VIEWS:
        value = value.node.inputs[0]
    return value


def _refuse(what: str, way_out: str) -> NoReturn:
    raise CompileError(f"{what} cannot be compiled into a training step\n  {way_out}")


def _hooks(owner: PyValue) -> list[PyValue]:
    return list(owner._hookable._pre_update_hooks.values())


def _is(hook: PyValue, *classes: type) -> bool:
    return any(type(hook).__call__ is each.__call__ for each in classes)


def _check_hooks(owner: PyValue, *more: type) -> None:
    for name in owner._hookable._post_update_hooks:
        _refuse(f"the hook {name}, which runs after the update,", "Add it with timing='pre'.")
    classes = hooks.WeightDecay, hooks.GradientHardClipping, *more
    for name, hook in owner._hookable._pre_update_hooks.items():
        if not _is(hook, *classes):
            _refuse(
                f"the hook {name}", "Use WeightDecay, GradientClipping or GradientHardClipping."
            )
        (base,) = (each for each in classes if _is(hook, each))
        _expect_inherited(hook, base, ["call_for_each_param", "__getattribute__", "__getattr__"])
        for setting in _HOOK_SETTINGS[base]:
            if not isinstance(inspect.getattr_static(hook, setting), numbers.Real):
                _refuse(f"a computed `{setting}` of the hook {name}", "Set a number.")


def _apply_hook(hook: PyValue, trainee: Trainee) -> None:
    if _is(hook, hooks.WeightDecay):
        trainee.gradient += trainee.weights * float(hook.rate)
    else:
        trainee.gradient = ops.clip(
            trainee.gradient, float(hook.lower_bound), float(hook.upper_bound)
        )


def _clip_norm(trainees: Sequence[Trainee], threshold: float) -> None:
    flat = [ops.reshape(trainee.gradient, [-1]) for trainee in trainees]
    squares = sum((ops.cast(g @ g, FLOAT64) for g in flat), as_tensor(0.0))
    factor = ops.minimum(float(threshold) / ops.unary("Sqrt", squares), 1)
    for trainee in trainees:
        trainee.gradient *= ops.cast(factor, trainee.gradient.dtype)


@dataclasses.dataclass(frozen=True)
class _Settings:
    """A rule's hyperparameters. Rates that it takes from the optimizer are run-time values."""

    own: Hyperparameter
    shared: Hyperparameter
    rates: Mapping[str, Tensor]
    updates: Tensor  # how many the parameter has had, with this one

    def __getitem__(self, name: str) -> Tensor:
        holder = self.own
        while holder is not self.shared and name not in vars(holder):
            holder = holder.parent
        if holder is self.shared and name in self.rates:
            return self.rates[name]
        return as_tensor(float(getattr(holder, name)))


def _scaled(x: Tensor, factor: Operand) -> Tensor:
    return x * as_tensor(factor, x.dtype)


def _sgd(trainee: Trainee, settings: _Settings) -> None:
    trainee.weights -= _scaled(trainee.gradient, settings["lr"])


def _momentum_sgd(trainee: Trainee, settings: _Settings) -> None:
    velocity = _scaled(trainee.moments["v"], settings["momentum"])
    trainee.moments["v"] = velocity - _scaled(trainee.gradient, settings["lr"])
    trainee.weights += trainee.moments["v"]


def _adam(trainee: Trainee, settings: _Settings) -> None:
    dtype, moments = trainee.weights.dtype, trainee.moments
    g = ops.cast(trainee.gradient, np.promote_types(dtype, FLOAT32))
    for name, sample, decay in [("m", g, "beta1"), ("v", g * g, "beta2")]:
        change = _scaled(sample - moments[name], 1 - settings[decay])
        moments[name] = ops.cast(moments[name] + change, dtype)
    if "vhat" in moments:
        moments["vhat"] = ops.maximum(moments["vhat"], moments["v"])

    t = ops.cast(settings.updates, FLOAT64)
    correction = ops.unary("Sqrt", 1 - settings["beta2"] ** t) / (1 - settings["beta1"] ** t)
    rate, eta = settings["alpha"] * correction, settings["eta"]
    mean, square = (ops.cast(x, g.dtype) for x in (moments["m"], moments.get("vhat", moments["v"])))
    spread = ops.unary("Sqrt", square) + as_tensor(settings["eps"], g.dtype)
    if settings.own.adabound:
        final = (
            settings["final_lr"] * settings["alpha"] / trainee.parameter.update_rule.initial_alpha
        )
        progress = settings["gamma"] * t
        rate, low, high = (
            ops.cast(each, g.dtype)
            for each in (rate, final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress))
        )
        step = _scaled(ops.clip(rate / spread, low, high) * mean, eta)
    else:
        step = _scaled(mean / spread, rate * eta)
    if settings.own.weight_decay_rate:
        trainee.weights = _scaled(trainee.weights, 1 - eta * settings["weight_decay_rate"])
    trainee.weights = ops.cast(trainee.weights - step, dtype)


_RULES: dict[type, Callable[[Trainee, _Settings], None]] = {
    SGDRule: _sgd,
    MomentumSGDRule: _momentum_sgd,
    AdamRule: _adam,
}
