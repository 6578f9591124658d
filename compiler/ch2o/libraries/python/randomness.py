"""The `random` module, whose functions are Python around these two draws."""

import random

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import member, rule
from ch2o.tensor import PYTHON, Int, Tensor, draws, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.overflow import LARGE_INT


@rule(member(random.Random, "random"))
def uniform(generator: random.Random) -> Tensor:
    return ops.random("RandomUniform", [], FLOAT64).of_kind(PYTHON)


@rule(member(random.Random, "_randbelow"))
def below(generator: random.Random, count: Int) -> Tensor:
    if isinstance(count, int) and count > LARGE_INT:
        raise Unsupported("a random int of more than 62 bits cannot be in a graph", "Use a float.")
    return draws.integers([], as_tensor(0), as_tensor(count - 1, INT64)).of_kind(PYTHON)


@rule(member(random.Random, "seed"), member(random.Random, "setstate"))
def seed(generator: random.Random, *args: object, **keywords: object) -> None:
    raise Unsupported(
        "a graph cannot repeat the numbers of a seed",
        "Draw them before compiling, and keep them in an attribute.",
    )
