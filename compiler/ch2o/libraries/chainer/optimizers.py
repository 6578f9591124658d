"""Chainer's optimizers and their hooks, as nodes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

from ch2o.errors import CompileError
from ch2o.framework import Trainee
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.pyvalue import PyValue
from ch2o.tensor import Operand, Tensor, ops
from ch2o.tensor.core import as_tensor

import chainer
import numpy as np
from chainer import optimizer_hooks as hooks
from chainer.optimizers.adam import AdamRule
from chainer.optimizers.momentum_sgd import MomentumSGDRule
from chainer.optimizers.sgd import SGDRule


class ChainerUpdater:
    def __init__(self, optimizer: chainer.Optimizer) -> None:
        _check(optimizer)
        self._optimizer = optimizer
        self.steps: int = optimizer.t
        settings = optimizer.hyperparam.get_dict()
        self.rates = {name: settings[name] for name in ("lr", "alpha", "eta") if name in settings}
        # The gradients of frozen parameters count towards the norm.
        clips = any(_is(hook, hooks.GradientClipping) for hook in _hooks(optimizer))
        named = optimizer.target.namedparams(include_uninit=False)
        self.parameters = [(path, each) for path, each in named if clips or _is_trained(each)]

    def moments(self, parameter: PyValue) -> dict[str, np.ndarray] | None:
        if not _is_trained(parameter):
            return None
        rule = parameter.update_rule
        names = {SGDRule: [], MomentumSGDRule: ["v"], AdamRule: ["m", "v"]}[type(rule)]
        if type(rule) is AdamRule and rule.hyperparam.amsgrad:
            names = [*names, "vhat"]
        held = rule.state or {}
        return {name: held.get(name, np.zeros_like(parameter.array)) for name in names}

    def update(
        self, trainees: Sequence[Trainee], steps: Tensor, rates: Mapping[str, Tensor]
    ) -> None:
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
    if type(optimizer).update is not chainer.GradientMethod.update:
        _refuse(f"the optimizer {name}", "Use SGD, MomentumSGD or Adam.")
    if optimizer._loss_scale is not None:
        _refuse("loss scaling", "Train without it.")
    _check_hooks(optimizer, hooks.GradientClipping)
    usual = type(optimizer.create_update_rule())
    for path, parameter in optimizer.target.namedparams():
        if _is_trained(parameter):
            rule = parameter.update_rule
            if type(rule) not in _RULES:
                what = f"the update rule {type(rule).__name__} of {path}"
                what = f"the optimizer {name}" if type(rule) is usual else what
                _refuse(what, "Use SGD, MomentumSGD or Adam.")
            if rule._use_fp32_update and parameter.dtype == np.float16:
                _refuse("use_fp32_update", "Keep the parameters in float32.")
            _check_hooks(rule)


def _refuse(what: str, way_out: str) -> NoReturn:
    raise CompileError(f"{what} cannot be compiled into a training step\n  {way_out}")


def _hooks(owner: PyValue) -> Iterator[PyValue]:
    return iter(owner._hookable._pre_update_hooks.values())


def _is(hook: PyValue, *classes: type) -> bool:
    return any(type(hook).__call__ is each.__call__ for each in classes)


def _check_hooks(owner: PyValue, *more: type) -> None:
    for name in owner._hookable._post_update_hooks:
        _refuse(f"the hook {name}, which runs after the update,", "Add it with timing='pre'.")
    for name, hook in owner._hookable._pre_update_hooks.items():
        if not _is(hook, hooks.WeightDecay, hooks.GradientHardClipping, *more):
            _refuse(
                f"the hook {name}", "Use WeightDecay, GradientClipping or GradientHardClipping."
            )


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

    own: chainer.optimizer.Hyperparameter
    shared: chainer.optimizer.Hyperparameter
    rates: Mapping[str, Tensor]
    updates: Tensor  # how many the parameter has had, with this one

    def __getitem__(self, name: str) -> Tensor:
        holder = self.own
        while name not in vars(holder):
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
