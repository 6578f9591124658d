"""Times several functions in turns, so that a change in the machine's load meets them all."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

_SAMPLE_SECONDS = 0.03
_SETTLING_SECONDS = 0.2  # worker threads, OpenBLAS's above all, spin for a while after a call


def least_seconds(
    functions: dict[str, Callable[[], Any]], rounds: int, threads: int = 1
) -> dict[str, float]:
    """The time of a call in each function's best round: CPU time on one thread, else real time."""
    clock = time.process_time if threads == 1 else time.perf_counter
    least = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            if threads > 1:
                time.sleep(_SETTLING_SECONDS)
            function()  # brings its weights back into the caches
            least[name] = min(least[name], _sample(function, clock))
    return least


def _sample(function: Callable[[], Any], clock: Callable[[], float]) -> float:
    calls, start = 0, clock()
    while (spent := clock() - start) < _SAMPLE_SECONDS:
        batch = calls // 2 + 1  # reading the clock would cost a share of the shortest calls
        for _ in range(batch):
            function()
        calls += batch
    return spent / calls
