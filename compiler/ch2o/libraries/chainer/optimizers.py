"""Chainer's optimisers and their hooks, as nodes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from ch2o.errors import CompileError
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.tensor import Operand, Tensor, ops
from ch2o.tensor.core import as_tensor

import chainer
import numpy as np
from chainer import optimizer_hooks as hooks
from chainer.optimizers.adam import AdamRule
from chainer.optimizers.momentum_sgd import MomentumSGDRule
from chainer.optimizers.sgd import SGDRule


@dataclasses.dataclass(eq=False)
class Slot:
    """A parameter while a step updates it. `moments` is what its update rule remembers."""

    parameter: chainer.Parameter
    weights: Tensor
    gradient: Tensor
    moments: dict[str, Tensor]
    updates: Tensor  # how many it has had


def is_trained(parameter: chainer.Parameter) -> bool:
    return parameter.update_rule is not None and parameter.update_rule.enabled


def rates_of(optimizer: Any) -> dict[str, float]:
    """The hyperparameters that may change between steps."""
    settings = optimizer.hyperparam.get_dict()
    return {name: settings[name] for name in ("lr", "alpha", "eta") if name in settings}


def initial_moments(parameter: chainer.Parameter) -> dict[str, np.ndarray]:
    rule = parameter.update_rule
    names = {SGDRule: [], MomentumSGDRule: ["v"], AdamRule: ["m", "v"]}[type(rule)]
    if type(rule) is AdamRule and rule.hyperparam.amsgrad:
        names = [*names, "vhat"]
    return {name: (rule.state or {}).get(name, np.zeros_like(parameter.array)) for name in names}


def clips_by_norm(optimizer: Any) -> bool:
    """Then the gradients of frozen parameters count too."""
    return any(_is(hook, hooks.GradientClipping) for hook in _hooks(optimizer))


def check(optimizer: Any) -> None:
    """Refuse what `update` would not do as Chainer does."""
    name = type(optimizer).__name__
    if not isinstance(optimizer, chainer.Optimizer):
        raise TypeError(f"optimizer must be a chainer.Optimizer, not {name}")
    if optimizer.target is None:
        raise CompileError(f"the optimizer {name} has no target\n  Call its setup(model) first.")
    if type(optimizer).update is not chainer.GradientMethod.update:
        _refuse(f"the optimizer {name}", "Use SGD, MomentumSGD or Adam.")
    if optimizer._loss_scale is not None:
        _refuse("loss scaling", "Train without it.")
    _check_hooks(optimizer, hooks.GradientClipping)
    usual = type(optimizer.create_update_rule())
    for path, parameter in optimizer.target.namedparams():
        if is_trained(parameter):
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


def _hooks(owner: Any) -> Iterator[Any]:
    return iter(owner._hookable._pre_update_hooks.values())


def _is(hook: Any, *classes: type) -> bool:
    return any(type(hook).__call__ is each.__call__ for each in classes)


def _check_hooks(owner: Any, *more: type) -> None:
    for name in owner._hookable._post_update_hooks:
        _refuse(f"the hook {name}, which runs after the update,", "Add it with timing='pre'.")
    for name, hook in owner._hookable._pre_update_hooks.items():
        if not _is(hook, hooks.WeightDecay, hooks.GradientHardClipping, *more):
            _refuse(
                f"the hook {name}", "Use WeightDecay, GradientClipping or GradientHardClipping."
            )


def update(optimizer: Any, slots: list[Slot], rates: Mapping[str, Tensor]) -> None:
    """Make one step. A tied parameter is listed, and so updated, once for each of its names."""
    for hook in _hooks(optimizer):
        if _is(hook, hooks.GradientClipping):
            _clip_norm(slots, hook.threshold)
        else:
            for slot in slots:
                _apply_hook(hook, slot)
    for slot in slots:
        if is_trained(slot.parameter):
            rule = slot.parameter.update_rule
            slot.updates += 1
            for hook in _hooks(rule):
                _apply_hook(hook, slot)
            _RULES[type(rule)](slot, _Settings(rule.hyperparam, optimizer.hyperparam, rates))


def _apply_hook(hook: Any, slot: Slot) -> None:
    if _is(hook, hooks.WeightDecay):
        slot.gradient += slot.weights * float(hook.rate)
    else:
        slot.gradient = ops.clip(slot.gradient, float(hook.lower_bound), float(hook.upper_bound))


def _clip_norm(slots: list[Slot], threshold: float) -> None:
    flat = [ops.reshape(slot.gradient, [-1]) for slot in slots]
    squares = sum((ops.cast(g @ g, FLOAT64) for g in flat), as_tensor(0.0))
    factor = ops.minimum(float(threshold) / ops.unary("Sqrt", squares), 1)
    for slot in slots:
        slot.gradient *= ops.cast(factor, slot.gradient.dtype)


@dataclasses.dataclass(frozen=True)
class _Settings:
    """A rule's hyperparameters. Rates that it takes from the optimiser are run-time values."""

    own: Any
    shared: Any
    rates: Mapping[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        holder = self.own
        while name not in vars(holder):
            holder = holder.parent
        if holder is self.shared and name in self.rates:
            return self.rates[name]
        return as_tensor(float(getattr(holder, name)))


def _scaled(x: Tensor, factor: Operand) -> Tensor:
    return x * as_tensor(factor, x.dtype)


def _sgd(slot: Slot, settings: _Settings) -> None:
    slot.weights -= _scaled(slot.gradient, settings["lr"])


def _momentum_sgd(slot: Slot, settings: _Settings) -> None:
    velocity = _scaled(slot.moments["v"], settings["momentum"])
    slot.moments["v"] = velocity - _scaled(slot.gradient, settings["lr"])
    slot.weights += slot.moments["v"]


def _adam(slot: Slot, settings: _Settings) -> None:
    dtype, moments = slot.weights.dtype, slot.moments
    g = ops.cast(slot.gradient, np.promote_types(dtype, FLOAT32))
    for name, sample, decay in [("m", g, "beta1"), ("v", g * g, "beta2")]:
        change = _scaled(sample - moments[name], 1 - settings[decay])
        moments[name] = ops.cast(moments[name] + change, dtype)
    if "vhat" in moments:
        moments["vhat"] = ops.maximum(moments["vhat"], moments["v"])

    t = ops.cast(slot.updates, FLOAT64)
    correction = ops.unary("Sqrt", 1 - settings["beta2"] ** t) / (1 - settings["beta1"] ** t)
    rate, eta = settings["alpha"] * correction, settings["eta"]
    mean, square = (ops.cast(x, g.dtype) for x in (moments["m"], moments.get("vhat", moments["v"])))
    spread = ops.unary("Sqrt", square) + as_tensor(settings["eps"], g.dtype)
    if settings.own.adabound:
        final = settings["final_lr"] * settings["alpha"] / slot.parameter.update_rule.initial_alpha
        progress = settings["gamma"] * t
        rate, low, high = (
            ops.cast(each, g.dtype)
            for each in (rate, final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress))
        )
        step = _scaled(ops.clip(rate / spread, low, high) * mean, eta)
    else:
        step = _scaled(mean / spread, rate * eta)
    if settings.own.weight_decay_rate:
        slot.weights = _scaled(slot.weights, 1 - eta * settings["weight_decay_rate"])
    slot.weights = ops.cast(slot.weights - step, dtype)


_RULES: dict[type, Callable[[Slot, _Settings], None]] = {
    SGDRule: _sgd,
    MomentumSGDRule: _momentum_sgd,
    AdamRule: _adam,
}
