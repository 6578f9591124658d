"""Makes the draws of several random nodes independent, and different in each process.

onnxruntime draws from a linear congruential generator. It seeds a node with the process's seed plus
the node's place in its own graph, so nodes in two subgraphs draw the same numbers, and neighbours
draw linearly related ones. A `seed` attribute would part them, but repeat in every process.

So a draw is `(fixed + k * fresh) % 1`, where `fixed` is seeded and `fresh` is not. As the generator
is linear, that is the stream of the seed `seed + k * process_seed`, and each node has its own
`seed` and `k`. Every other distribution is computed from such draws.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from ch2o.graph.ir import FLOAT32, Graph, Node, Value
from ch2o.graph.operators import RANDOM
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import node as emit
from ch2o.tensor.elementary import log, sqrt

import numpy as np


def separate_draws(graph: Graph) -> None:
    unseeded = [node.op for node in graph.walk() if _is_unseeded(node)]
    # A lone `Bernoulli` is replaced too: onnxruntime gives 1 with the chance of 0.
    if len(unseeded) > 1 or "Bernoulli" in unseeded:
        rewrite(graph, _Draws().replace)


def _is_unseeded(node: Node) -> bool:
    # The `Dropout` nodes of a process share one generator, so they are independent already.
    is_seeded = node.attributes.get("seed") is not None and node.op != "Bernoulli"
    return node.op in RANDOM and node.op != "Dropout" and not is_seeded


def _fraction(x: Tensor) -> Tensor:
    return x - ops.unary("Floor", x)


class _Draws:
    def __init__(self) -> None:
        self.seeds = random.Random(0)

    def uniform(self, like: Tensor) -> Tensor:
        seed = float(self.seeds.randrange(2**20, 2**24))  # a float32 holds it exactly
        fixed = emit("RandomUniformLike", [like], like.value.type, seed=seed)
        fresh = emit("RandomUniformLike", [like], like.value.type)
        return _fraction(fixed + _fraction(fresh * self.seeds.randrange(2, 256)))

    def normal(self, like: Tensor) -> Tensor:
        radius = sqrt(log(1 - self.uniform(like)) * -2)  # Box and Muller's method
        return radius * ops.unary("Cos", self.uniform(like) * math.tau)

    def replace(self, node: Node) -> Sequence[Value] | None:
        if not _is_unseeded(node):
            return None
        given = {name: value for name, value in node.attributes.items() if value is not None}
        dtype = node.outputs[0].dtype
        wide = np.promote_types(dtype, FLOAT32) if dtype.kind == "f" else FLOAT32
        if node.inputs:
            x = ops.cast(Tensor(node.inputs[0]), wide)
        else:
            x = ops.full(given["shape"], 0, wide)

        if node.op == "Bernoulli":
            y = self.uniform(x) < x
        elif node.op == "Multinomial":  # the class whose score is best under Gumbel noise
            shape: list[Int] = [x.shape[0], given.get("sample_size", 1), x.shape[1]]
            noise = log(-log(self.uniform(ops.full(shape, 0, wide))))
            y = ops.arg_extreme("Max", ops.unsqueeze(x, 1) - noise, 2)
        elif node.op.startswith("RandomUniform"):
            low = given.get("low", 0)
            y = _scaled(self.uniform(x), given.get("high", 1) - low, low)
        else:
            y = _scaled(self.normal(x), given.get("scale", 1), given.get("mean", 0))
        return [ops.cast(y, dtype).value]


def _scaled(x: Tensor, scale: float, shift: float) -> Tensor:
    return x if (scale, shift) == (1, 0) else x * scale + shift
