"""Finds the values of a loop's body that can be computed without waiting for the last trip.

The trip index can, and so can what an operator with a form, or an `If`, makes of such values. So
can a loop variable that changes in one of these ways, where `v` and `c` are known without it:

    x = v                      "replaced"    the last trip's `v`
    x = x + v, x = x - v       "summed"      a running sum, through any branches
    if c: x = v                "selected"    the latest `v` whose `c` held
    if v > x: x = v            "record"      the same, with `c` from a running maximum or minimum
"""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ch2o.errors import IntOverflow
from ch2o.graph.control import Carried, Loop, choice_of
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_repeatable
from ch2o.graph.rewriting import defined_in
from ch2o.optimize.loops.forms import form_of
from ch2o.optimize.sizes_in_scope import in_sight

import numpy as np

_MOST_TESTS = 32
_MOST_TERMS = 32  # that a trip adds to a float, one after another
Additions = dict[Node, Value]  # each with the sum that it adds to


class Recurrence(NamedTuple):
    kind: Literal["replaced", "summed", "selected", "record"]
    condition: Value | None = None
    truth: bool = True  # of the condition, where the variable changes
    candidate: Value | None = None  # for a record, which is a maximum if it `rises`
    rises: bool = True
    # For a sum: the additions that come first in a trip, those that come second, and so on.
    turns: Sequence[Additions] = ()


class Independence:
    """During a walk, for a counted loop. What is `given` is taken to be known."""

    def __init__(self, loop: Loop, given: Sequence[Value] = ()) -> None:
        self.loop, self.inner = loop, defined_in(loop.body)
        # Of each known value, whether it may differ between trips.
        self.varies = dict.fromkeys([loop.index, *given], True)
        self.recurrences: dict[Value, Recurrence] = {}  # by the variables' tops
        self.checks_sum: set[Value] = set()  # the tops whose sums pass through a check
        self.learn(loop.body)
        while found := {
            each.top: recurrence
            for each in loop.carried
            if each.top not in self.varies and (recurrence := self.recurrence(each))
        }:
            self.recurrences |= found
            self.varies |= dict.fromkeys(found, True)
            self.learn(loop.body)

    def knows(self, value: Value) -> bool:
        return value not in self.inner or value in self.varies

    def differences(self, node: Node) -> list[bool]:
        return [self.varies.get(value, False) for value in node.operands]

    def suffices(self, results: list[Value]) -> bool:
        """Whether these values, and all that the loop checks, can be had for all trips at once."""
        nodes = list(self.loop.body.walk())
        tests = [node for node in nodes if node.op in ("Check", "If")]
        asserts = [n for n in tests if n.attributes.get("error", IntOverflow) is not IntOverflow]
        # Of two checks, the one that fails on an earlier trip must be the one to report.
        if len(asserts) > 1 or len(tests) > _MOST_TESTS or any(n.op == "Loop" for n in nodes):
            return False
        wanted = results + [node.inputs[0] for node in tests]
        return all(self.knows(value) and not value.sequence for value in wanted)

    def learn(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op == "If":
                self.learn_branches(node)
            elif not node.subgraphs and is_repeatable(node) and all(map(self.knows, node.operands)):
                varies = self.differences(node)
                if not any(varies) or node.op == "Shape":
                    self.varies |= dict.fromkeys(node.outputs, False)
                elif form_of(node, varies):
                    self.varies |= dict.fromkeys(node.outputs, True)

    def learn_branches(self, node: Node) -> None:
        if not self.knows(condition := node.inputs[0]):
            return
        for branch in node.subgraphs:
            self.learn(branch)
        for result, a, b in zip(node.outputs, *(branch.outputs for branch in node.subgraphs)):
            alike = a.shape == b.shape and all(map(in_sight, a.shape))
            if self.knows(a) and self.knows(b) and not result.sequence:
                if alike or not self.varies.get(condition):
                    self.varies[result] = True

    def recurrence(self, carried: Carried) -> Recurrence | None:
        top, end = carried.top, carried.end
        if top.sequence or not top.shape == end.shape == carried.start.shape:
            return None
        if self.knows(end):
            return Recurrence("replaced")
        if top.dtype.kind in "iuf" and top.dtype != np.float16 and (sums := self.sums(end, top)):
            turns = _turns(sums) if top.dtype.kind == "f" else [{}]  # integers add in any order
            return Recurrence("summed", turns=turns) if len(turns) <= _MOST_TERMS else None
        return None if top.shape else self.selection(end, top)

    def sums(self, value: Value, top: Value) -> dict[Value, Sequence[Value]] | None:
        """If a value is the variable plus what is known: each partial sum, and those before it."""
        pending = [value]
        before: dict[Value, Sequence[Value]] = {top: []}
        while pending:
            if (value := pending.pop()) in before:
                continue
            node = value.node
            if node is None or self.knows(value) or value.shape != top.shape:
                return None
            if (choice := choice_of(value)) is not None and self.knows(choice[0]):
                before[value] = choice[1:]
            elif node.op == "Checked" and node.attributes["error"] is IntOverflow:
                self.checks_sum.add(top)
                before[value] = node.inputs[:1]
            elif node.op in ("Add", "Sub") and self.knows(node.inputs[1]):
                before[value] = node.inputs[:1]
            elif node.op == "Add" and self.knows(node.inputs[0]):
                before[value] = node.inputs[1:]
            else:
                return None
            pending += before[value]
        return before

    def selection(self, end: Value, top: Value) -> Recurrence | None:
        if (logic := end.made_by("And") or end.made_by("Or")) and top in logic.inputs:
            other = logic.inputs[logic.inputs[0] is top]
            return Recurrence("selected", other, logic.op == "Or") if self.knows(other) else None
        choice = choice_of(end)
        if choice is None or top not in choice[1:]:
            return None
        condition, truth = choice[0], choice[2] is top
        new = choice[1] if truth else choice[2]
        if not self.knows(new):
            return None
        if self.knows(condition):
            return Recurrence("selected", condition, truth)
        test = condition.made_by("Greater") or condition.made_by("Less")
        if test is None or not truth or set(test.inputs) != {top, new} or top.dtype.kind == "b":
            return None
        return Recurrence("record", None, True, new, (test.op == "Less") == (test.inputs[0] is top))


def _turns(sums: dict[Value, Sequence[Value]]) -> list[Additions]:
    """The additions, by how many may come before them. A trip makes at most one of each turn."""
    turns: dict[int, Additions] = {0: {}}
    terms: dict[Value, int] = {}
    for value in graphlib.TopologicalSorter(sums).static_order():
        terms[value] = max((terms[each] for each in sums[value]), default=0)
        if addition := value.made_by("Add") or value.made_by("Sub"):
            turns.setdefault(terms[value], {})[addition] = sums[value][0]
            terms[value] += 1
    return list(turns.values())
