"""Times compiled NumPy code against NumPy itself, and against a tenth of its own work.

    python benchmarks/numpy_kernels.py [--json] [WORD...]

A word picks the kernels that have it in their name or their suite's. Each graph is compiled on the
small job, and checked on both. Set OPENBLAS_NUM_THREADS=1, so that NumPy too has one thread.
"""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Callable, Sequence

import ch2o
import ch2o_runtime

import numpy as np
import numpy_hard
import numpy_ordinary
from timing import least_seconds

SUITES = {"hard": numpy_hard.KERNELS, "ordinary": numpy_ordinary.KERNELS}
ROUNDS = 5


def _figures(function: Callable, arguments: Callable[[int], tuple]) -> dict[str, float]:
    small, large = arguments(1), arguments(10)
    graph = ch2o_runtime.load(ch2o.compile_model(function, small), threads=1)
    for job in small, large:
        np.testing.assert_allclose(graph(*job), function(*job), rtol=2e-3, atol=1e-5)
    ways = {
        "numpy": lambda: function(*large),
        "compiled": lambda: graph(*large),
        "tenth": lambda: graph(*small),
    }
    seconds = least_seconds(ways, ROUNDS)
    return {
        "numpy": seconds["numpy"],
        "compiled": seconds["compiled"],
        "ratio": seconds["compiled"] / seconds["numpy"],
        "growth": seconds["compiled"] / seconds["tenth"],
    }


def measure(words: Sequence[str] = ()) -> list[dict]:
    """A row for each kernel: its suite and name, both times in seconds, their ratio and growth."""
    return [
        {"suite": suite, "name": function.__name__, **_figures(function, arguments)}
        for suite, kernels in SUITES.items()
        for function, arguments in kernels
        if not words or any(word in f"{suite} {function.__name__}" for word in words)
    ]


def _show(rows: list[dict]) -> None:
    for suite in dict.fromkeys(row["suite"] for row in rows):
        own = [row for row in rows if row["suite"] == suite]
        for row in own:
            print(
                f"{row['name']:26} NumPy {1e3 * row['numpy']:7.2f} ms"
                f"  compiled/NumPy {row['ratio']:6.2f}  growth {row['growth']:5.1f}"
            )
        ratios = [row["ratio"] for row in own]
        mean = statistics.geometric_mean(ratios)
        print(f"{len(own)} {suite} kernels: geometric mean {mean:.2f}, worst {max(ratios):.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")
    options = parser.parse_args()
    if not (rows := measure(options.words)):
        parser.error(f"no kernel's name has any of {options.words}")
    if options.json:
        print(json.dumps(rows))
    else:
        _show(rows)


if __name__ == "__main__":
    main()
