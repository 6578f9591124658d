"""Proves, by induction on the trips, that integers of a loop are not negative.

state = 1                            `state` starts so, and a mask keeps it so. Then `>>` and
for byte in data:                    `//` are one division, without the five nodes that would
    state = (state >> 1 ^ byte) & 255        round a negative quotient down.
"""

from __future__ import annotations

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Graph, Node, Value


class Naturals:
    def __init__(self, loop: Loop) -> None:
        self.found: set[Value] = set()
        assumed = [each for each in loop.carried if each.start in self]
        while True:
            self.found = {each.top for each in assumed}
            self.learn(loop.body)
            if len(kept := [each for each in assumed if each.end in self]) == len(assumed):
                break
            assumed = kept

    def __contains__(self, value: Value) -> bool:
        if value.dtype != INT64 or value.shape or value.sequence:
            return False
        proven = value.symbolic if value.const is None else int(value.const)
        return value in self.found or (proven is not None and sizes.at_most(0, proven))

    def learn(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op == "If":
                for branch in node.subgraphs:
                    self.learn(branch)
                results = zip(node.outputs, *(branch.outputs for branch in node.subgraphs))
                self.found.update(x for x, a, b in results if a in self and b in self)
            elif self.gives_one(node):
                self.found.add(node.outputs[0])

    def gives_one(self, node: Node) -> bool:
        signs = [value in self for value in node.operands]
        if node.op in ("BitwiseAnd", "Max"):
            return any(signs)
        if node.op in ("BitwiseOr", "BitwiseXor", "Div", "Min"):
            return all(signs)
        if node.op == "Mod":
            return signs[1] and not node.attributes.get("fmod")
        if node.op == "Sub":
            return signs[0] and (_is_remainder(node) or self.is_correction(node.inputs[1]))
        if node.op == "Where":
            return all(signs[1:])
        return node.op == "Checked" and signs[0]

    def is_correction(self, value: Value) -> bool:
        """Whether it is the 0 that floor division takes from a quotient that is not negative."""
        cast = value.made_by("Cast")
        return cast is not None and self.refutes(cast.inputs[0])

    def refutes(self, test: Value) -> bool:
        less = test.made_by("Less")
        return less is not None and less.inputs[0] in self and _is_zero(less.inputs[1])


def _is_zero(value: Value) -> bool:
    return value.const is not None and not value.shape and bool(value.const == 0)


def _is_remainder(difference: Node) -> bool:
    """Whether it is `a - a / b * b`, which has the sign of `a`."""
    whole, part = difference.inputs
    product = part.made_by("Mul")
    for quotient, divisor in (product.inputs, product.inputs[::-1]) if product else ():
        if (division := quotient.made_by("Div")) and division.inputs == [whole, divisor]:
            return True
    return False
