"""Lowers a graph to what runtimes other than onnxruntime get right: see docs/internals/portable.md.

Each step may emit what only a later one makes portable, such as a `Gather` or a `Loop`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ch2o.backend.packing import pack_weights
from ch2o.backend.portable.lists import join_lists
from ch2o.backend.portable.loops import enter_loops
from ch2o.backend.portable.preconditions import state_preconditions
from ch2o.backend.portable.recurrent import simplify_recurrent
from ch2o.backend.portable.status import report_status
from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Type
from ch2o.graph.passes import Pass, run_passes
from ch2o.graph.rewriting import remove_dead

_REMOVE_DEAD = Pass("remove_dead", remove_dead)


def make_portable(graph: Graph, results: Sequence[Type]) -> list[str]:
    """Lower in place. Each list among the inputs and outputs becomes two tensors.

    `results` are the types to declare for the outputs. Gives the message of each status from 1 on;
    if there are any, the status is a new last output.
    """
    current().differentiable = False  # any gradients are in the graph by now
    messages: list[str] = []
    run_passes(
        graph,
        Pass("join_lists", functools.partial(join_lists, results=results)),
        _REMOVE_DEAD,
        Pass("simplify_recurrent", simplify_recurrent),
        Pass("pack_weights", pack_weights),
        _REMOVE_DEAD,
        Pass("state_preconditions", state_preconditions),
        _REMOVE_DEAD,
        Pass("report_status", functools.partial(report_status, messages=messages)),
        Pass("enter_loops", enter_loops),
    )
    return messages
