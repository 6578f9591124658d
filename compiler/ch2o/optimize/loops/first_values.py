"""Drops the branches on whether a variable still holds the Python number that it started as.

    total = 0.0                          is_first, total = True, 0.0
    for v in x:                          for v in x:
        total += v                           total = 0.0 + v if is_first else total + v
                                             is_first = False

A Python float is not a NumPy one, so the interpreter keeps them apart, as on the right. But where
the flag is true the variable is 0.0, by induction, and so the second branch serves for both.
"""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.control import Carried, Loop, branches, choice_of
from ch2o.graph.folding import fold
from ch2o.graph.ir import BOOL, Graph, Node, Value
from ch2o.graph.operators import is_repeatable
from ch2o.graph.rewriting import substitute
from ch2o.optimize.local.simplify import simplify

import numpy as np

_Fact = tuple[Value, bool]  # a bool scalar, and the value that it is taken to have
_DEEPEST = 24
_MOST_STEPS = 1000  # for one choice
_MOST_ROUNDS = 6


def merge_first_trips(graph: Graph) -> bool:
    """Each round may show another, as an expression is branched on at each of its steps."""
    rounds = 0
    while rounds < _MOST_ROUNDS and _merge(graph):
        simplify(graph)
        rounds += 1
    current().unset.clear()  # later passes give loops other starts
    return rounds > 0


def _merge(graph: Graph) -> bool:
    constants, changed = _Constants(graph), False
    replaced: dict[Value, Value] = {}
    for node in graph.walk():
        if node.op == "If" and not node.contains("Check") and is_repeatable(node):
            for truth, (special, general) in (True, branches(node)), (False, branches(node)[::-1]):
                if constants.all_agree((node.inputs[0], truth), special.outputs, general.outputs):
                    node.inputs, changed = [current().constant(np.bool_(not truth))], True
                    break
        elif (choice := _scalar_choice(node)) is not None:
            flag, a, b = choice
            if constants.all_agree((flag, True), [a], [b]):
                replaced[node.outputs[0]] = replaced.get(b, b)
    substitute(graph, replaced)
    return changed or bool(replaced)


def _scalar_choice(node: Node) -> tuple[Value, Value, Value] | None:
    """A `Where`, or the logic that `choose` makes of one of bools."""
    if node.op not in ("And", "Or", "Where") or node.outputs[0].shape:
        return None
    if node.op == "Where":
        return choice_of(node.outputs[0])
    first, second = node.inputs
    if node.op == "And":
        negation = first.made_by("Not")
        return (negation.inputs[0], current().constant(np.False_), second) if negation else None
    both, otherwise = first.made_by("And"), second.made_by("And")
    if both and otherwise and (negation := otherwise.inputs[0].made_by("Not")):
        if negation.inputs[0] is both.inputs[0]:
            return both.inputs[0], both.inputs[1], otherwise.inputs[1]
    return first, current().constant(np.True_), second


class _Constants:
    """Finds what a scalar equals wherever a flag has a given value."""

    def __init__(self, graph: Graph) -> None:
        self.variables: dict[Value, tuple[Loop, Carried]] = {}
        for loop in [Loop(node) for node in graph.walk() if node.op == "Loop"]:
            for each in loop.carried:
                self.variables[each.top] = self.variables[each.final] = loop, each
        self.assumed: dict[tuple[_Fact, Value], Value] = {}
        self.relied_on: set[Value] = set()  # the variables whose starts a comparison has used
        self.steps = 0

    def all_agree(self, fact: _Fact, special: list[Value], general: list[Value]) -> bool:
        self.relied_on, self.steps = set(), 0
        if agreed := all(self.agree(fact, a, b) for a, b in zip(special, general, strict=True)):
            current().unset -= self.relied_on
        return agreed

    def agree(self, fact: _Fact, a: Value, b: Value, depth: int = 0) -> bool:
        """Whether `b` is computed as `a` is, but from variables that equal its constants."""
        if a is b:
            return True
        if a.const is not None and not a.shape:
            found = self.number(fact, b, a)
            return found is not None and found.tobytes() == a.const.tobytes()
        x, y = a.node, b.node
        if x is None or y is None or x.op != y.op or x.subgraphs or depth > _DEEPEST:
            return False
        self.steps += 1
        return (
            is_repeatable(x)
            and self.steps < _MOST_STEPS
            and len(x.outputs) == len(y.outputs) == 1
            and len(x.inputs) == len(y.inputs)
            and (a.dtype, str(x.attributes)) == (b.dtype, str(y.attributes))
            and not any(isinstance(each, np.ndarray) for each in x.attributes.values())
            and all(
                p is q or (p and q and self.agree(fact, p, q, depth + 1))
                for p, q in zip(x.inputs, y.inputs)
            )
        )

    def number(
        self, fact: _Fact, value: Value, wanted: Value | None, depth: int = 0
    ) -> np.ndarray | None:
        if value.shape or value.sequence or depth > 4:
            return None
        if (source := self.source(fact, value)) is not None:
            return self.start(source, wanted)
        node = value.node
        if node is None or node.subgraphs or len(node.outputs) != 1 or None in node.inputs:
            return None
        arrays = [self.number(fact, each, None, depth + 1) for each in node.inputs]
        inputs = [current().constant(each) for each in arrays if each is not None]
        known = len(inputs) == len(arrays)
        return fold(node.op, inputs, value.type, node.attributes) if known else None

    def start(self, source: Value, wanted: Value | None) -> np.ndarray | None:
        """A variable that nothing reads before it is set may start as what is wanted of it."""
        if source.const is not None:
            return source.const
        loop, carried = self.variables[source]
        position = loop.node.outputs.index(carried.final) + 2
        is_free = source in current().unset and source not in self.relied_on
        if is_free and wanted is not None and wanted.dtype == source.dtype:
            loop.node.inputs[position] = wanted
        self.relied_on.add(source)
        const: np.ndarray | None = loop.node.inputs[position].const
        return const

    def source(self, fact: _Fact, value: Value, depth: int = 0) -> Value | None:
        """The constant that a value equals, or the variable whose constant start it does."""
        if value.const is not None:
            return value
        (flag, truth), facts = fact, _implied(fact)
        assumed = [self.assumed[each, value] for each in facts if (each, value) in self.assumed]
        self.steps += 1
        if assumed or depth > _DEEPEST or self.steps > _MOST_STEPS:
            return next(iter(assumed), None)
        if (choice := choice_of(value)) is not None:
            for side in (True, False):
                if (choice[0], side) in facts:
                    return self.source(fact, choice[2 - side], depth + 1)
            if flag.node is value.node and (flags := choice_of(flag)) is not None:
                sides = [((f, truth), x) for f, x in zip(flags[1:], choice[1:])]
                return self.common(sides, depth)
        for each in facts:
            if value in self.variables and each[0] in self.variables:
                if (found := self.by_induction(each, value, depth)) is not None:
                    return found
            elif each != fact and choice and each[0].node is value.node:
                return self.source(each, value, depth + 1)
        return None

    def common(self, cases: list[tuple[_Fact, Value]], depth: int) -> Value | None:
        possible = [(fact, x) for fact, x in cases if fact[0].const != np.bool_(not fact[1])]
        found = {self.source(fact, x, depth + 1) for fact, x in possible}
        return found.pop() if len(found) == 1 else None

    def by_induction(self, fact: _Fact, value: Value, depth: int) -> Value | None:
        (loop, flag), (other, variable) = self.variables[fact[0]], self.variables[value]
        if loop.node is not other.node or (fact[0] is flag.top) != (value is variable.top):
            return None
        truth = fact[1]
        if variable.start.const is not None:
            first: Value | None = variable.top
        else:
            first = self.source((flag.start, truth), variable.start, depth + 1)
        if first is None or flag.top.dtype != BOOL:
            return None
        key = (flag.top, truth), variable.top
        known, self.assumed = self.assumed, self.assumed | {key: first}
        kept = self.common([key, ((flag.end, truth), variable.end)], depth)
        self.assumed = known
        return kept


def _implied(fact: _Fact) -> list[_Fact]:
    flag, truth = fact
    if negation := flag.made_by("Not"):
        return [fact, *_implied((negation.inputs[0], not truth))]
    both = flag.made_by("And" if truth else "Or")
    parts = [each for x in both.inputs for each in _implied((x, truth))] if both else []
    return [fact, *parts]
