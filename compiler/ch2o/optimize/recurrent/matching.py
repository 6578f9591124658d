"""Recognises the step of an LSTM, a GRU or a plain RNN in a loop's body.

A state's update is multiplied out, so that its spelling does not matter. Both `n + z * (h - n)` and
`(1 - z) * n + z * h` become `n - n*z + h*z`, which is a GRU's if `z` is a sigmoid and `n` a tanh of
sums of products with weights.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Value
from ch2o.optimize.recurrent.projections import Projection, selection, terms

import numpy as np

# Each form maps products of one-letter names to their coefficients.
_PRODUCT = {"ab": 1}
_LSTM_MEMORY = {"ai": 1, "cf": 1}
_GRU_KEEPING = {"n": 1, "nz": -1, "hz": 1}
_GRU_REPLACING = {"h": 1, "hz": -1, "nz": 1}


class Gate(NamedTuple):
    """What an activation is applied to. A term whose source is the hidden state is recurrent."""

    terms: list[Projection]
    negated: bool = False
    reset_biases: tuple[Projection, ...] = ()  # those that a GRU multiplies by its reset gate


class Cell(NamedTuple):
    op: str
    gates: list[Gate]  # in ONNX's order
    states: list[Carried]
    attributes: dict[str, int | list[str]]


def recognize(loop: Loop, h: Carried) -> Cell | None:
    """The cell whose hidden state is `h`."""
    return _lstm(loop, h) or _gru(h) or _plain(h)


def _lstm(loop: Loop, h: Carried) -> Cell | None:
    for output in _spellings(h.end, _PRODUCT):
        squashing = output["b"].made_by("Tanh")
        for c in loop.carried:
            if squashing is None or c.end is not squashing.inputs[0] or _readers(loop, c) > 3:
                continue
            for parts in _spellings(c.end, _LSTM_MEMORY, c=c.top):
                sigmoids = [_gate(x, "Sigmoid") for x in (parts["i"], output["a"], parts["f"])]
                if gates := _all([*sigmoids, _gate(parts["a"], "Tanh")]):
                    return Cell("LSTM", gates, [h, c], {})
    return None


def _readers(loop: Loop, carried: Carried) -> int:
    reads = [*loop.body.outputs, *(x for node in loop.body.nodes for x in node.reads())]
    return reads.count(carried.top) + reads.count(carried.end)


def _gru(h: Carried) -> Cell | None:
    for form in (_GRU_KEEPING, _GRU_REPLACING):
        for parts in _spellings(h.end, form, h=h.top):
            update, candidate = _gate(parts["z"], "Sigmoid"), parts["n"].made_by("Tanh")
            if update is None or candidate is None:
                continue
            operand = candidate.inputs[0]
            for late, find in enumerate((_reset_before_product, _reset_after_product)):
                if gates := find(operand, h.top):
                    update = update._replace(negated=form is _GRU_REPLACING)
                    return Cell("GRU", [update, *gates], [h], {"linear_before_reset": late})
    return None


def _reset_before_product(operand: Value, h: Value) -> list[Gate] | None:
    """`W x + U (r * h)`."""
    found = _terms(operand) or []
    if any(term.source is h for term in found):
        return None
    for source in [term.source for term in found if term.source is not None]:
        for parts in _spellings(source, _PRODUCT, b=h):
            moved = [t._replace(source=h) if t.source is source else t for t in found]
            return _all([_gate(parts["a"], "Sigmoid"), Gate(moved)])
    return None


def _reset_after_product(operand: Value, h: Value) -> list[Gate] | None:
    """`W x + r * (U h + b)`."""
    addends = _addends(operand)
    for product in addends:
        node = product.made_by("Mul")
        rest = [_terms(each) for each in addends if each is not product]
        if node is None or None in rest or len(rest) != len(addends) - 1:
            continue
        direct = [term for each in rest for term in each or []]
        for gate, scaled in (node.inputs, node.inputs[::-1]):
            reset, inner = _gate(gate, "Sigmoid"), _terms(scaled) or []
            recurrent = [term for term in inner if term.source is h]
            biases = tuple(term for term in inner if term.source is None)
            if reset and len(recurrent + [*biases]) == len(inner) > 0:
                if all(term.source is not h for term in direct):
                    return [reset, Gate(direct + recurrent, reset_biases=biases)]
    return None


def _addends(value: Value, depth: int = 3) -> list[Value]:
    node = value.made_by("Add")
    if node is None or not depth or _terms(value) is not None:
        return [value]
    return [each for operand in node.inputs for each in _addends(operand, depth - 1)]


def _plain(h: Carried) -> Cell | None:
    for activation in ("Tanh", "Relu", "Sigmoid"):
        if gate := _gate(h.end, activation):
            return Cell("RNN", [gate], [h], {"activations": [activation]})
    return None


def _all(gates: list[Gate | None]) -> list[Gate] | None:
    found = [gate for gate in gates if gate is not None]
    return found if len(found) == len(gates) else None


def _terms(value: Value) -> list[Projection] | None:
    width = value.shape[-1] if value.shape else None
    return terms(value, np.arange(width)) if isinstance(width, int) else None


def _gate(value: Value, activation: str) -> Gate | None:
    """`value` as an activation of a projection. It may have been cut from a wider one."""
    cut = selection(value)
    operand = None if cut is None else _operand(cut[0], activation)
    found = None if cut is None or operand is None else terms(operand, cut[1])
    return Gate(found) if found else None


def _operand(value: Value, activation: str) -> Value | None:
    if node := value.made_by(activation):
        return node.operands[0]
    quotient = value.made_by("Div")
    if activation != "Sigmoid" or quotient is None or _expanded(quotient.inputs[0]) != [([], 1)]:
        return None
    for parts in _spellings(quotient.inputs[1], {"": 1, "e": 1}):  # 1 / (1 + exp(-x))
        if (power := parts["e"].made_by("Exp")) and (minus := power.operands[0].made_by("Neg")):
            return minus.operands[0]
    return None


def _spellings(value: Value, form: dict[str, int], **given: Value) -> Iterator[dict[str, Value]]:
    """Each naming of its factors under which a value, multiplied out, has this form."""
    monomials = _expanded(value)
    factors = list(dict.fromkeys(factor for each, _ in monomials for factor in each))
    letters = sorted(set("".join(form)))
    for names in itertools.permutations(letters) if len(factors) == len(letters) else ():
        name_of = dict(zip(factors, names, strict=True))
        total: dict[str, float] = collections.defaultdict(float)
        for each, coefficient in monomials:
            total["".join(sorted(name_of[factor] for factor in each))] += coefficient
        if total == form and all(name_of.get(factor) == name for name, factor in given.items()):
            yield dict(zip(names, factors, strict=True))


def _expanded(value: Value, depth: int = 3) -> list[tuple[list[Value], float]]:
    if value.const is not None and not value.shape:
        return [([], float(value.const))]
    node = value.node
    if node is None or not depth or node.op not in ("Add", "Sub", "Mul"):
        return [([value], 1)]
    left, right = (_expanded(operand, depth - 1) for operand in node.inputs)
    if node.op == "Mul":
        return [(a + b, x * y) for a, x in left for b, y in right]
    return left + [(b, y if node.op == "Add" else -y) for b, y in right]
