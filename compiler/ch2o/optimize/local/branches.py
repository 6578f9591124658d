"""Takes work out of an `If`: what both branches do, and flags that logic can compute."""

from __future__ import annotations

from collections.abc import Hashable

from ch2o.graph.builder import node_key
from ch2o.graph.control import branches
from ch2o.graph.ir import BOOL, Node, Value
from ch2o.graph.operators import is_total
from ch2o.graph.rewriting import substitute
from ch2o.optimize.local.scalars import choose
from ch2o.optimize.rules import cone, keep, shared_type
from ch2o.tensor import Tensor

_MOST_SPECULATED = 4  # nodes for one flag; an `If` costs about as much


def share_common_nodes(node: Node) -> list[Value] | None:
    if node.op != "If":
        return None
    first, second = node.subgraphs
    twins = {key: each for each in first.nodes if (key := _key(each, {})) is not None}
    shared: dict[Value, Value] = {}
    moved = set()
    for each in second.nodes:
        twin = twins.get(_key(each, shared))
        if twin is not None and twin not in moved and _is_alike(each, twin):
            shared.update(zip(each.outputs, twin.outputs, strict=True))
            moved |= {each, twin}
    if not moved:
        return None
    for each in first.nodes:
        if each in moved:
            keep(each)
    for branch in (first, second):
        branch.nodes = [each for each in branch.nodes if each not in moved]
    substitute(second, shared)
    keep(node)
    return node.outputs


def _key(node: Node, replaced: dict[Value, Value]) -> Hashable | None:
    inputs = [replaced.get(value, value) for value in node.inputs]
    return node_key(node.op, inputs, len(node.outputs), node.attributes)


def _is_alike(a: Node, b: Node) -> bool:
    """Whether one node can stand for both: in what it reports, and in what is proven about it."""
    lines = {node.location and str(node.location.user) for node in (a, b)}
    if (len(lines) > 1 and not is_total(a)) or a.op == "Check":
        return False
    if a.op in ("Div", "Mod") and a.outputs[0].symbolic != b.outputs[0].symbolic:
        return False
    return [*map(shared_type, a.outputs)] == [*map(shared_type, b.outputs)]


def flags_to_logic(node: Node) -> list[Value] | None:
    if node.op != "If":
        return None
    then, otherwise = branches(node)
    if negation := node.inputs[0].made_by("Not"):
        node.inputs, then, otherwise = list(negation.inputs), otherwise, then
        node.attributes.update(then_branch=then, else_branch=otherwise)
    results = list(node.outputs)
    staying = [{each: i for i, each in enumerate(branch.nodes)} for branch in (then, otherwise)]
    for position, (a, b) in enumerate(zip(then.outputs, otherwise.outputs, strict=True)):
        if a.dtype != BOOL or a.shape or a.sequence:
            continue
        first, second = cone(a, staying[0]), cone(b, staying[1])
        if len(first + second) > _MOST_SPECULATED or not all(map(_is_cheap, first + second)):
            continue
        for branch, moved in zip(staying, (first, second), strict=True):
            for each in moved:
                del branch[each]
                keep(each)
        results[position] = choose(Tensor(node.inputs[0]), Tensor(a), Tensor(b)).value
    if results == node.outputs:
        return None
    then.nodes, otherwise.nodes = map(list, staying)
    keep(node)
    return results


def _is_cheap(node: Node) -> bool:
    return is_total(node) and not any(x.shape for x in node.operands + node.outputs)
