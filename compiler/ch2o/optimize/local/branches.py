"""Takes work out of an `If`: what both branches do, and what logic or arithmetic can compute."""

from __future__ import annotations

import collections
from collections.abc import Hashable

from ch2o.graph.builder import node_key
from ch2o.graph.control import branches
from ch2o.graph.ir import BOOL, Graph, Node, Value
from ch2o.graph.operators import is_repeatable, is_total
from ch2o.graph.rewriting import restate_sizes, substitute
from ch2o.graph.sizes import Dim
from ch2o.optimize.local.scalars import choose
from ch2o.optimize.rules import cone, emit_like, keep, shared_type
from ch2o.tensor import Tensor, ops

_MOST_SPECULATED = 4  # nodes for one flag; an `If` costs about as much
_ZERO_IS_NEUTRAL = ("Add", "BitwiseOr", "BitwiseXor", "Sub")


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
    if a.op in ("Div", "Mod") and _proven(a.outputs[0]) != _proven(b.outputs[0]):
        return False
    return [*map(shared_type, a.outputs)] == [*map(shared_type, b.outputs)]


def _proven(value: Value) -> Dim | None:
    return None if value.own_symbol(value.symbolic) else value.symbolic


def defer_branches(graph: Graph) -> bool:
    """Move an `If` into the one branch that needs it, of a later `If` on the same condition.

    Its other branch must only pass values along, which in onnxruntime copies them.
    """
    moved: set[Value] = set()
    for each in [graph, *(inner for node in graph.walk() for inner in node.subgraphs)]:
        ifs = [node for node in each.nodes if node.op == "If"]
        if len({node.inputs[0] for node in ifs}) == len(ifs):
            continue
        readers: dict[Node | None, set[Node | None]] = collections.defaultdict(set)
        for reader, values in [*((n, n.reads()) for n in each.nodes), (None, each.outputs)]:
            for value in values:
                readers[value.node].add(reader)
        for node in ifs:
            if len(readers[node]) == 1 and (branch := _sole_user(node, *readers[node])):
                each.nodes.remove(node)
                branch.nodes.insert(0, node)
                moved.update(node.outputs)
                readers[next(iter(readers[node]))].add(None)  # it stays where it is
    if moved:
        restate_sizes(graph, moved)
    return bool(moved)


def _sole_user(node: Node, reader: Node | None) -> Graph | None:
    if reader is None or reader.op != "If" or reader.inputs[0] is not node.inputs[0]:
        return None
    if node.contains("Check") or not is_repeatable(node):
        return None
    for side, (own, theirs) in enumerate(zip(branches(node), branches(reader))):
        if not own.nodes and set(node.outputs).isdisjoint(theirs.captures()):
            return branches(reader)[1 - side]
    return None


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


def step_to_arithmetic(node: Node) -> Tensor | None:
    """`n + k if c else n` is `n + c * k`, for integers, and so with `-`, `^` and `|`."""
    if node.op != "If" or len(node.outputs) != 1 or node.outputs[0].dtype.kind not in "iu":
        return None
    for truth, (busy, idle) in ((True, branches(node)), (False, branches(node)[::-1])):
        if idle.nodes or len(busy.nodes) != 1 or busy.nodes[0].outputs != busy.outputs:
            continue
        (step,), (old,) = busy.nodes, idle.outputs
        if step.op not in _ZERO_IS_NEUTRAL or not _is_cheap(step) or old not in step.inputs:
            continue
        if step.op == "Sub" and step.inputs[0] is not old:
            continue
        amount = Tensor(step.inputs[step.inputs[0] is old])
        condition = Tensor(node.inputs[0])
        scaled = ops.cast(condition if truth else ~condition, old.dtype) * amount
        return emit_like(node.outputs[0], step.op, [old, scaled])
    return None


def choice_into_branches(node: Node) -> list[Value] | None:
    """A choice between two results of an `If`, on its own condition, is one more result of it."""
    source = node.inputs[1].made_by("If") if node.op == "Where" else None
    if (
        source is None
        or source is not node.inputs[2].node
        or source.inputs[0] is not node.inputs[0]
    ):
        return None
    if node.outputs[0].shape:
        return None
    for branch, chosen in zip(branches(source), node.inputs[1:], strict=True):
        branch.outputs.append(branch.outputs[source.outputs.index(chosen)])
    source.outputs.append(result := Value(node.outputs[0].type, source))
    return [result]


def _is_cheap(node: Node) -> bool:
    return is_total(node) and not any(x.shape for x in node.operands + node.outputs)
