"""Times wide Chainer models on short requests: natively, compiled, and compiled in int8.

OMP_NUM_THREADS=1 python benchmarks/wide.py [-k WORD]
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
from collections.abc import Iterator

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems

import chainer
import numpy as np
from timing import least_seconds
from wide_workloads import EOS, WORDS, WORKLOADS

SENTENCES = 1, 2, 4, 8  # in a request
LENGTHS = 8, 24  # the fewest and the most words of a sentence
COMPILED = {"float": None, "int8": "int8"}


def request(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    lengths = rng.integers(*LENGTHS, count, endpoint=True)
    return [rng.integers(EOS + 1, WORDS, length, np.int32) for length in lengths]


def measure(name: str, rounds: int) -> Iterator[dict[str, object]]:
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
        yield {"workload": name, "sentences": count, **least_seconds(calls, rounds)}


def rows(word: str = "", rounds: int = 3) -> list[dict[str, object]]:
    """For each `workload` and count of `sentences`: seconds of `Chainer`, `float` and `int8`."""
    with (
        chainer.using_config("train", False),
        chainer.using_config("type_check", False),
        chainer.no_backprop_mode(),
    ):
        return [row for name in WORKLOADS if word in name for row in measure(name, rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", help="only the workloads with this in their name")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1, so that Chainer has one thread too")
    if not (found := rows(options.k, options.rounds)):
        parser.error(f"no workload has {options.k!r} in its name: there are {', '.join(WORKLOADS)}")
    print(f"{'':20} sentences  Chainer, ms  speed-up in float  in int8")
    for row in found:
        floats, ints = (row["Chainer"] / row[way] for way in COMPILED)
        milliseconds = row["Chainer"] * 1e3
        print(
            f"{row['workload']:20} {row['sentences']:9} {milliseconds:12.1f}"
            f" {floats:18.2f} {ints:8.2f}"
        )
    means = [statistics.geometric_mean(x["Chainer"] / x[way] for x in found) for way in COMPILED]
    print(f"{'geometric mean':43} {means[0]:18.2f} {means[1]:8.2f}")


if __name__ == "__main__":
    main()
