"""Limits on the work that is done while compiling, so that endless static code is refused.

Work is counted in *steps*, which are calls and trips of unrolled loops. The count starts again with
each node of the graph, so it does not grow with the size of a model:

    for layer in layers: x = layer(x)       a few steps, then a node, and so on
    fib(40)                                 millions of steps and no node: refused

One step could still be endless or fill the memory, so the values that it makes are limited too.
"""

from __future__ import annotations

from fractions import Fraction

from ch2o.graph.builder import current
from ch2o.interpreter.state.signals import LimitExceeded

MOST_STEPS = 200_000
MOST_BITS = 1_000_000  # of an int
MOST_ITEMS = 10_000_000  # of a list, a tuple or a string
WAY_OUT = "Make it smaller, or compute it before the call and keep it in an attribute or a global."


def exceeded(cause: str) -> LimitExceeded:
    return LimitExceeded(cause, WAY_OUT, current().location)


def take_step() -> None:
    builder = current()
    builder.idle_steps += 1
    if builder.idle_steps > MOST_STEPS:
        raise exceeded(f"this static code has not ended after {MOST_STEPS:,} calls and loop trips")


def is_low() -> bool:
    """Whether work that can be left to the run should be."""
    return current().idle_steps > MOST_STEPS // 2


def check_items(count: int) -> None:
    if count > MOST_ITEMS:
        raise exceeded(f"this sequence has more than {MOST_ITEMS:,} items")


def _check_bits(count: int) -> None:
    if count > MOST_BITS:
        raise exceeded(f"this number has more than {MOST_BITS:,} bits")


def _bits(number: int | Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def check_result(value: object) -> None:
    """This stops a value that doubles again and again."""
    if type(value) is int or type(value) is Fraction:
        _check_bits(_bits(value))
    elif type(value) is str or type(value) is bytes:
        check_items(len(value))


def check_operands(name: str, a: object, b: object) -> None:
    """These operators can make a vast value from small ones, so they are stopped beforehand."""
    if name == "mul":
        for text, times in ((a, b), (b, a)):
            if isinstance(text, str | bytes) and type(times) is int:
                check_items(len(text) * times)
    elif type(a) is int and type(b) is int and a:
        if name == "pow":
            _check_bits((_bits(a) - 1) * b)
        elif name == "lshift":
            _check_bits(b)
