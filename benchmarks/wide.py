"""Wide Chainer models on short requests: natively, compiled, and compiled in int8."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterator

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems

import chainer
import numpy as np
from report import Report, Target, chosen, milliseconds, table
from timing import least_seconds
from wide_workloads import EOS, WORDS, WORKLOADS

SENTENCES = 1, 2, 4, 8  # in a request
LENGTHS = 8, 24  # the fewest and the most words of a sentence
COMPILED = {"float": None, "int8": "int8"}


def request(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    lengths = rng.integers(*LENGTHS, count, endpoint=True)
    return [rng.integers(EOS + 1, WORDS, length, np.int32) for length in lengths]


def measure(name: str, rounds: int) -> Iterator[dict[str, float]]:
    """For each count of sentences, the seconds of each way, and the error of int8's scores."""
    np.random.seed(0)
    make, argument = WORKLOADS[name]
    model, rng = make(), np.random.default_rng(0)
    example, ways = [argument(request(3, rng))], {"Chainer": model}
    for way, quantize in COMPILED.items():
        graph = ch2o.compile_model(model, example, quantize=quantize)
        ways[way] = ch2o_runtime.load(graph, threads=1)
    for count in SENTENCES:
        words = argument(request(count, rng))
        calls = {way: functools.partial(function, words) for way, function in ways.items()}
        wanted = plain(calls["Chainer"]())
        if found := problems(wanted, calls["float"]()):
            raise SystemExit(f"{name} does not match Chainer: {found[0]}")
        # Random weights make close choices, so of words only the number has to be the same.
        got = calls["int8"]()
        if wanted.shape != got.shape:
            raise SystemExit(f"{name} in int8 gives the shape {got.shape}, not {wanted.shape}")
        error = float(abs(got - wanted).max() / abs(wanted).max())
        yield least_seconds(calls, rounds) | ({"error": error} if got.dtype.kind == "f" else {})


def report(word: str, rounds: int = 3) -> Report:
    with (
        chainer.using_config("train", False),
        chainer.using_config("type_check", False),
        chainer.no_backprop_mode(),
    ):
        times = {name: list(measure(name, rounds)) for name in chosen(WORKLOADS, word)}
    errors = {
        name: float(np.max([x["error"] for x in own]))  # unlike `max`, it keeps NaN
        for name, own in times.items()
        if "error" in own[0]
    }
    rows = [
        [name, " to ".join(milliseconds(own[i]["Chainer"]) for i in (0, -1))]
        + [", ".join(f"{x['Chainer'] / x[way]:.1f}" for x in own) for way in COMPILED]
        + [errors.get(name, "")]
        for name, own in times.items()
    ]
    every = [x for own in times.values() for x in own]
    means = [statistics.geometric_mean(x["Chainer"] / x[way] for x in every) for way in COMPILED]
    counts = ", ".join(map(str, SENTENCES))
    header = [f"For {counts} sentences", "Chainer, ms", "Speed-up", "In int8", "Its error"]
    targets = [Target(f"speed-up in {way}", *pair) for way, *pair in zip(COMPILED, means, (2, 4))]
    targets += [Target(f"error of {name} in int8", x, most=0.15) for name, x in errors.items()]
    return Report({"wide": table(header, [*rows, ["Geometric mean", "", *means, ""]])}, targets)
