"""Applies the local rules until none applies."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.local.branches import (
    choice_into_branches,
    flags_to_logic,
    share_common_nodes,
    step_to_arithmetic,
)
from ch2o.optimize.local.bypass import bypass
from ch2o.optimize.local.copies import drop_copies
from ch2o.optimize.local.lists import read_source
from ch2o.optimize.local.scalars import fold_scalars
from ch2o.optimize.rules import transform
from ch2o.tensor import Tensor

_RULES = (
    bypass,
    fold_scalars,
    drop_copies,
    read_source,
    share_common_nodes,
    choice_into_branches,
    step_to_arithmetic,
    flags_to_logic,
)
_MOST_ROUNDS = 8


def simplify(graph: Graph) -> None:
    for _ in range(_MOST_ROUNDS):
        remove_dead(graph)
        if not transform(graph, _first_that_applies):
            return
    remove_dead(graph)


def _first_that_applies(node: Node) -> Sequence[Value] | Tensor | None:
    for rule in _RULES:
        if (result := rule(node)) is not None:
            return result
    return None
