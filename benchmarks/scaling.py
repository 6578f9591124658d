"""How run time grows with a loop's trips, and compile time with a model's layers, as JSON."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from timing import least_seconds

TRIPS, LAYERS, ROUNDS = 1000, 100, 13


def append(xs):
    h, ys = np.zeros(xs.shape[1], np.float32), []
    for x in xs:
        h = np.tanh(h + x)
        ys.append(h)
    return np.stack(ys)


def conditional_append(xs):
    ys = []
    for x in xs:
        if x[0] > 0:
            ys.append(x * 2)
    return np.stack(ys)


def element_write(xs):
    ys = np.zeros_like(xs)
    for t in range(1, len(xs)):
        ys[t] = 0.9 * ys[t - 1] + xs[t]
    return ys


def running(function: Callable, trips: int) -> Callable:
    xs = np.random.default_rng(0).standard_normal((trips, 32), np.float32)
    compiled = ch2o_runtime.load(ch2o.compile_model(function, [xs]), threads=1)
    np.testing.assert_allclose(compiled(xs), function(xs), atol=1e-4)
    return functools.partial(compiled, xs)


def compiling(layers: int) -> Callable:
    model = chainer.Sequential(L.Linear(16, 16), F.relu).repeat(layers)
    return lambda: ch2o.compile_model(model, [np.zeros((1, 16), np.float32)])


def at_two_sizes(prepare: Callable[[int], Callable], size: int) -> dict[str, float]:
    small, large = prepare(size), prepare(10 * size)
    # Samples of equal length: the least of shorter ones would dodge more of the machine's noise.
    calls = {"small": lambda: [small() for _ in range(10)], "large": large}
    seconds = least_seconds(calls, ROUNDS)
    return {"small": seconds["small"] / 10, "large": seconds["large"], "size": size}


def main() -> None:
    loops = {
        "Run a loop that appends": append,
        "Run a loop that appends under an `if`": conditional_append,
        "Run a loop that writes `y[t]` from `y[t - 1]`": element_write,
    }
    rows = {name: at_two_sizes(functools.partial(running, f), TRIPS) for name, f in loops.items()}
    print(json.dumps(rows | {"Compile a stack of layers": at_two_sizes(compiling, LAYERS)}))


if __name__ == "__main__":
    main()
