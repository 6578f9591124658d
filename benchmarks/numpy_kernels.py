"""Compiled NumPy code against NumPy itself, and against a tenth of its own work.

Each graph is compiled on the small job, and checked on both.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable

import ch2o
import ch2o_runtime

import numpy as np
import numpy_hard
import numpy_ordinary
from report import Report, Target, chosen, milliseconds, table
from timing import least_seconds

GROUPS = {"hard": numpy_hard.KERNELS, "ordinary": numpy_ordinary.KERNELS}
MOST = {"hard": (2.5, 20), "ordinary": (1.5, 20)}  # over NumPy: the geometric mean, and the worst


def _seconds(function: Callable, arguments: Callable[[int], tuple], rounds: int) -> list[float]:
    small, large = arguments(1), arguments(10)
    graph = ch2o_runtime.load(ch2o.compile_model(function, small), threads=1)
    for job in small, large:
        np.testing.assert_allclose(graph(*job), function(*job), rtol=2e-3, atol=1e-5)
    ways = {
        "numpy": lambda: function(*large),
        "compiled": lambda: graph(*large),
        "tenth": lambda: graph(*small),
    }
    return list(least_seconds(ways, rounds).values())


def report(word: str, rounds: int = 7) -> Report:
    kernels = {f"{group} {each[0].__name__}": each for group in GROUPS for each in GROUPS[group]}
    rows: dict[str, list[list]] = {}
    for title in chosen(kernels, word):
        group, name = title.split()
        native, ours, tenth = _seconds(*kernels[title], rounds)
        row = [f"`{name}`", milliseconds(native), ours / native, ours / tenth]
        rows.setdefault(group, []).append(row)
    parts, targets = {}, []
    for group, own in rows.items():
        _, _, ratios, growths = zip(*own)
        mean, header = statistics.geometric_mean(ratios), ["NumPy, ms", "Graph / NumPy", "Growth"]
        parts[f"{group} kernels"] = table(
            ["Kernel", *header], [*own, ["Geometric mean", "", mean, ""]]
        )
        targets += [
            Target(f"{group} kernels / NumPy, geometric mean", mean, most=MOST[group][0]),
            Target(f"{group} kernels / NumPy, worst", max(ratios), most=MOST[group][1]),
        ]
        if group == "hard":
            targets.append(Target("hard kernels, worst growth", max(growths), most=14))
    return Report(parts, targets)
