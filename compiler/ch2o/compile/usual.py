"""Tells which way a flag goes in the usual run, where loops make trips and lists have items.

A result may have another type in the unusual run, as a sum of no terms has. The usual one comes
first among the outputs, where a bare runtime's caller looks for it.
"""

from __future__ import annotations

import enum
import functools

from ch2o.graph import sizes
from ch2o.graph.ir import Node, Value


class _Relative(enum.Enum):
    """To what a loop variable was at the start of the trip."""

    SAME = 1
    OPPOSITE = -1


_Truth = bool | _Relative | None


def usual_truth(flag: Value) -> bool | None:
    """None if nothing makes one value more usual than the other."""

    @functools.cache
    def truth(value: Value, variable: Value | None = None) -> _Truth:
        node = value.node
        if value.const is not None:
            return bool(value.const)
        if node is None:
            return _Relative.SAME if value is variable else None
        position = node.outputs.index(value)
        if node.op == "Loop":
            (body,) = node.subgraphs
            end = truth(body.outputs[position + 1], body.inputs[position + 2])
            return truth(node.inputs[position + 2], variable) if end is _Relative.SAME else end
        if node.op == "If":
            sides = [truth(branch.outputs[position], variable) for branch in node.subgraphs]
            return _chosen(truth(node.inputs[0], variable), *sides)
        if node.op == "Not":
            return _negated(truth(node.inputs[0], variable))
        if node.op == "Or":
            return _either(*(truth(each, variable) for each in node.inputs))
        if node.op == "And":
            return _negated(_either(*(_negated(truth(each, variable)) for each in node.inputs)))
        return True if _tests_for_items(node) else None

    found = truth(flag)
    return found if isinstance(found, bool) else None


def _chosen(condition: _Truth, then: _Truth, otherwise: _Truth) -> _Truth:
    if isinstance(condition, bool):
        return then if condition else otherwise
    changed = {then, otherwise} - {_Relative.SAME} or {_Relative.SAME}
    return changed.pop() if len(changed) == 1 else None


def _negated(truth: _Truth) -> _Truth:
    if isinstance(truth, _Relative):
        return _Relative(-truth.value)
    return None if truth is None else not truth


def _either(a: _Truth, b: _Truth) -> _Truth:
    if a is False or b is False or a is b:
        return b if a is False else a
    return True  # surely, or as a flag that can move only one way does so on some trip


def _tests_for_items(node: Node) -> bool:
    if node.op != "Greater" or node.inputs[1].const is None or node.inputs[1].const.any():
        return False
    size = node.inputs[0].symbolic
    return size is not None and sizes.at_most(0, size)
