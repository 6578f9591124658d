"""The `random` module, whose functions are Python around these two draws."""

import random
from typing import Any

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.registry import member, replacement, rule
from ch2o.tensor import PYTHON, Tensor, ops


@rule(member(random.Random, "random"))
def uniform(generator: Any) -> Tensor:
    return ops.random("RandomUniform", [], FLOAT64).of_kind(PYTHON)


@replacement(member(random.Random, "_randbelow"))
def below(generator: Any, count: int) -> int:
    return int(generator.random() * count)


@rule(member(random.Random, "seed"), member(random.Random, "setstate"))
def seed(generator: Any, *args: Any, **keywords: Any) -> None:
    raise Unsupported(
        "a graph cannot repeat the numbers of a seed",
        "Draw them before compiling, and keep them in an attribute.",
    )
