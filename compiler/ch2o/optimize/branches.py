"""Computes the flags that an `If` gives with logic, which later passes can see through."""

from __future__ import annotations

from ch2o.graph.ir import BOOL, Graph, Node, Value
from ch2o.optimize.logic import choose
from ch2o.optimize.speculation import is_total
from ch2o.optimize.walking import keep
from ch2o.tensor import Tensor

_MOST_SPECULATED = 4  # nodes for one flag; an `If` costs about as much


def flags_to_logic(node: Node) -> list[Value] | None:
    if node.op != "If":
        return None
    then, otherwise = node.attributes["then_branch"], node.attributes["else_branch"]
    if negation := node.inputs[0].made_by("Not"):
        node.inputs, then, otherwise = list(negation.inputs), otherwise, then
        node.attributes.update(then_branch=then, else_branch=otherwise)
    results = list(node.outputs)
    for position, (a, b) in enumerate(zip(then.outputs, otherwise.outputs, strict=True)):
        if a.dtype != BOOL or a.shape or a.sequence:
            continue
        first, second = _cheap_cone(then, a), _cheap_cone(otherwise, b)
        if first is None or second is None or len(first + second) > _MOST_SPECULATED:
            continue
        for branch, moved in ((then, first), (otherwise, second)):
            branch.nodes = [each for each in branch.nodes if each not in moved]
            for each in moved:
                keep(each)
        results[position] = choose(Tensor(node.inputs[0]), Tensor(a), Tensor(b)).value
    if results == node.outputs:
        return None
    keep(node)
    return results


def _cheap_cone(branch: Graph, value: Value) -> list[Node] | None:
    """The branch's nodes that compute a value, if they are all on scalars and cannot fail."""
    wanted, found = {value}, []
    for node in reversed(branch.nodes):
        if not wanted.isdisjoint(node.outputs):
            if not is_total(node) or any(x.shape for x in [*node.inputs, *node.outputs]):
                return None
            wanted.update(node.inputs)
            found.append(node)
    return found[::-1]
