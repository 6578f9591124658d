"""Runs passes over a graph, and lets the log and the tests see the graph after each."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import NamedTuple

from ch2o import progress
from ch2o.graph.builder import current
from ch2o.graph.ir import Graph

_log = logging.getLogger("ch2o")

# Each is called with a pass's name and the graph after it. The tests put the checker here.
observers: list[Callable[[str, Graph], None]] = []


class Pass(NamedTuple):
    name: str
    run: Callable[[Graph], object]  # it changes the graph in place


def run_passes(graph: Graph, *passes: Pass) -> None:
    for name, run in passes:
        progress.note(f"the pass {name}")
        run(graph)
        current().forget()
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("after %s:\n%s", name, str(graph))
        for observe in observers:
            observe(name, graph)
