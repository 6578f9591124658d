"""Compares compiled gradients with Chainer's backward pass."""

import copy

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import compare, flatten, plain
from ch2o.testing.snapshot import Snapshot

import chainer
import numpy as np
import onnx


def weighted(result):
    """The float Variables in a result, with another factor for each element."""
    if isinstance(result, chainer.Variable) and result.dtype.kind == "f":
        factors = np.cos(np.arange(result.size) + 1.0).reshape(result.shape)
        return result * factors.astype(result.dtype)
    if isinstance(result, (list, tuple)):
        total = chainer.Variable(np.zeros((), np.float64))
        for item in result:
            part = weighted(item)
            if part is not None:
                total = total + chainer.functions.sum(chainer.functions.cast(part, np.float64))
        return total
    return None


class Weighted(chainer.Chain):
    def __init__(self, model):
        super().__init__()
        with self.init_scope():
            self.model = model

    def forward(self, arguments):
        return weighted([self.model(*arguments)])


def float_variables(value):
    return {
        where: leaf
        for where, leaf in flatten(value, "")
        if isinstance(leaf, chainer.Variable) and leaf.dtype.kind == "f"
    }


def native_gradients(loss, arguments, train, may_fail):
    snapshot, arguments = Snapshot(loss), copy.deepcopy(arguments)
    try:
        loss.cleargrads()
        with chainer.using_config("train", train), np.errstate(all="ignore"):
            value = loss(arguments)
            try:
                value.backward()
            except (ValueError, ZeroDivisionError):
                if not may_fail:
                    raise
                return plain(value), {}  # several backward functions fail on empty arrays
        variables = dict(loss.namedparams(include_uninit=False)) | float_variables(arguments)
        return plain(value), {
            name: np.zeros_like(x.array) if x.grad is None else np.array(x.grad, x.dtype)
            for name, x in variables.items()
        }
    finally:
        snapshot.restore()


def assert_gradients_match(model, *calls, train=False, tolerance=1e-3, random=False, **options):
    """Compile from the first call, and check every parameter and Variable argument on each call.

    With `random`, only their shapes and dtypes are compared.
    """
    __tracebackhide__ = True
    loss, calls = Weighted(model), [tuple(call) for call in calls]
    wrt = ["arguments"] if float_variables(calls[0]) else []
    proto = ch2o.compile_gradients(loss, [copy.deepcopy(calls[0])], train, wrt=wrt, **options)
    onnx.checker.check_model(proto, full_check=True)
    compiled = ch2o_runtime.load(proto, threads=1)
    for i, arguments in enumerate(calls):
        value, wanted = native_gradients(loss, arguments, train, may_fail=i > 0)
        compiled.reset_states()
        result, gradients = compiled(arguments)
        gradients |= dict(flatten(gradients.pop("arguments", ()), ""))
        # Where Chainer's own gradient is not a number, any will do.
        known = {name: np.isfinite(want) & (not random) for name, want in wanted.items()}
        largest = max((np.abs(wanted[n][known[n]]).max(initial=0) for n in wanted), default=0)
        for name, want in wanted.items():
            got = gradients[name]
            if got.shape == want.shape:
                got = np.where(known[name], got, want)
            floor = tolerance * 1e-2 * max(float(largest), 1e-1)
            for each in compare(want, got, tolerance, floor, name):
                assert not each.problem, f"call {i}, {name}: {each.problem}"
        if np.isfinite(value) and not random:
            np.testing.assert_allclose(result, value, rtol=tolerance * 10, atol=tolerance * 10)
    return proto
