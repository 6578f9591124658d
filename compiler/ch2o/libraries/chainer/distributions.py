"""The one part of `chainer.distributions` that its source cannot give: it traps NumPy's errors."""

from __future__ import annotations

import math

from ch2o.libraries.chainer.arguments import like
from ch2o.libraries.chainer.loss_labels import count
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import Tensor, ops
from ch2o.tensor.derivatives import with_slope
from ch2o.tensor.elementary import exp, log

from chainer.distributions.bernoulli import _bernoulli_log_prob


@rule(_bernoulli_log_prob)
def bernoulli_log_prob(logit: Tensor, x: Tensor, binary_check: bool = False) -> Tensor:
    outcome = like(logit, ops.stop_gradient(x))
    error = FloatingPointError("a Bernoulli outcome must lie between 0 and 1")
    outcome = ops.checked(outcome, count((outcome < 0) | (outcome > 1)) == 0, error)
    y = logit * (outcome - 1) - log(exp(-logit) + 1)
    y = ops.where(abs(logit) == math.inf, log(ops.where(logit > 0, outcome, 1 - outcome)), y)
    if binary_check:
        y = ops.where((outcome == 0) | (outcome == 1), y, -math.inf)
    return with_slope(logit, y, lambda: outcome - ops.unary("Sigmoid", logit))
