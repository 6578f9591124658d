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
    """The seconds of each way, for each count of sentences."""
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
        if wanted.shape != got.shape or (got.dtype.kind == "f" and problems(wanted, got, 0.15)):
            raise SystemExit(f"{name} in int8 is far from Chainer: {got}, not {wanted}")
        yield least_seconds(calls, rounds)


def report(word: str, rounds: int = 3) -> Report:
    with (
        chainer.using_config("train", False),
        chainer.using_config("type_check", False),
        chainer.no_backprop_mode(),
    ):
        times = {name: list(measure(name, rounds)) for name in chosen(WORKLOADS, word)}
    rows = [
        [name, " to ".join(milliseconds(own[i]["Chainer"]) for i in (0, -1))]
        + [", ".join(f"{x['Chainer'] / x[way]:.1f}" for x in own) for way in COMPILED]
        for name, own in times.items()
    ]
    every = [x for own in times.values() for x in own]
    means = [statistics.geometric_mean(x["Chainer"] / x[way] for x in every) for way in COMPILED]
    counts = ", ".join(map(str, SENTENCES))
    header = [f"For {counts} sentences", "Chainer, ms", "Speed-up", "In int8"]
    return Report(
        {"wide": table(header, [*rows, ["Geometric mean", "", *means]])},
        [Target(f"speed-up in {way}", *pair) for way, *pair in zip(COMPILED, means, (2, 4))],
    )
