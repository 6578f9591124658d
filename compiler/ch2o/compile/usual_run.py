"""Tells which way a flag goes in the usual run, where loops make trips and lists have items.

    total = 0               # an int if there are no rows, and usually an array
    for row in x:
        total = total + row

The usual type comes first among the outputs, where a bare runtime's caller looks for it. The flag
that tells the types apart is evaluated on many imagined runs at once, a bit of an int for each.
"""

from __future__ import annotations

import collections
import random
from collections.abc import Iterable

from ch2o.graph import sizes
from ch2o.graph.control import Carried, Loop, branches
from ch2o.graph.ir import Node, Value

_SAMPLES = 256
_ALWAYS = (1 << _SAMPLES) - 1


def usual_truth(flag: Value, usually_true: Iterable[Value]) -> bool | None:
    """None if it also depends on conditions that have no usual value."""
    generator = random.Random(0)
    conditions: dict[Value, int] = collections.defaultdict(lambda: generator.getrandbits(_SAMPLES))
    runs = _Runs(conditions, dict.fromkeys(usually_true, _ALWAYS))
    return {0: False, _ALWAYS: True}.get(runs[flag])


class _Runs(dict[Value, int]):
    """Each flag's value in many sample runs, a bit for each. Other conditions go at random."""

    def __init__(self, conditions: dict[Value, int], known: dict[Value, int]) -> None:
        super().__init__(known)
        self.conditions = conditions

    def __missing__(self, flag: Value) -> int:
        self[flag] = bits = self._evaluate(flag)
        return bits

    def _evaluate(self, flag: Value) -> int:
        node = flag.node
        if flag.const is not None:
            return _ALWAYS * bool(flag.const)
        if node is None:
            return self.conditions[flag]
        inputs = node.operands
        match node.op:
            case "Not":
                return _ALWAYS ^ self[inputs[0]]
            case "And":
                return self[inputs[0]] & self[inputs[1]]
            case "Or":
                return self[inputs[0]] | self[inputs[1]]
            case "If":
                then, otherwise = (
                    self[g.outputs[node.outputs.index(flag)]] for g in branches(node)
                )
                return self[inputs[0]] & then | ~self[inputs[0]] & otherwise
            case "Loop":
                return self._after_trips(Loop(node).variable(flag))
            case "Greater" if _compares_size_with(node, (0,)):
                return _ALWAYS
            case "Equal" if _compares_size_with(node, (0, 1)):  # a special case for few items
                return 0
        return self.conditions[flag]

    def _after_trips(self, variable: Carried) -> int:
        start, top, end, _ = variable
        from_false, from_true = (
            _Runs(self.conditions, self | {top: bits})[end] for bits in (0, _ALWAYS)
        )
        if (from_false, from_true) == (0, _ALWAYS):
            return self[start]
        if from_true == _ALWAYS or from_false == 0:  # it moves one way, and does so on some trip
            return _ALWAYS if from_true == _ALWAYS else 0
        return from_true


def _compares_size_with(node: Node, numbers: tuple[int, ...]) -> bool:
    if (number := node.inputs[1].const) is None or number.tolist() not in numbers:
        return False
    size = node.inputs[0].symbolic
    return size is not None and sizes.at_most(0, size)
