"""How run time grows with a loop's trips, and compile time with a model's layers."""

from __future__ import annotations

import functools
from collections.abc import Callable

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from report import Report, Target, chosen, milliseconds, table
from timing import least_seconds

TRIPS, LAYERS = 1000, 100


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


def at_two_sizes(prepare: Callable[[int], Callable], size: int, rounds: int) -> tuple[float, float]:
    small, large = prepare(size), prepare(10 * size)
    # Samples of equal length: the least of shorter ones would dodge more of the machine's noise.
    calls = {"small": lambda: [small() for _ in range(10)], "large": large}
    seconds = least_seconds(calls, rounds)
    return seconds["small"] / 10, seconds["large"]


def report(word: str, rounds: int = 13) -> Report:
    loops = {
        "Run a loop that appends": append,
        "Run a loop that appends under an `if`": conditional_append,
        "Run a loop that writes `y[t]` from `y[t - 1]`": element_write,
    }
    jobs = {name: (functools.partial(running, loop), TRIPS) for name, loop in loops.items()}
    jobs["Compile a stack of layers"] = compiling, LAYERS
    times = {name: at_two_sizes(*jobs[name], rounds) for name in chosen(jobs, word)}
    rows = [[name, f"{jobs[name][1]:,}", *map(milliseconds, pair)] for name, pair in times.items()]
    return Report(
        {"scaling": table(["", "Trips or layers", "Milliseconds", "At 10 times"], rows)},
        [
            Target(f"{name}, growth", large / small, most=12)
            for name, (small, large) in times.items()
        ],
    )
