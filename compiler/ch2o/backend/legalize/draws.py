"""Makes the draws of several random nodes independent.

onnxruntime seeds a node with a clock reading plus the node's place in its own graph. Nodes in two
subgraphs then draw the same numbers, and neighbours draw linearly related ones. So each node gets
an unrelated seed, and an unseeded shift keeps one process from repeating another.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from ch2o.backend.legalize.terms import Term, constant, emit
from ch2o.graph.ir import FLOAT32, Graph, Node, Type, Value
from ch2o.graph.rewriting import rewrite

import numpy as np


def separate_draws(graph: Graph) -> None:
    seeds = random.Random(0)

    def uniform(like: Term) -> Term:
        seed = float(seeds.randrange(2**20, 2**24))
        draws = emit("RandomUniformLike", [like], like.value.type, seed=seed)
        total = draws + emit("RandomUniformLike", [constant(0, like.dtype)], Type(like.dtype, ()))
        return total - total.apply("Floor")

    def normal(like: Term) -> Term:
        radius = ((1 - uniform(like)).apply("Log") * -2).apply("Sqrt")  # Box and Muller's method
        return radius * (uniform(like) * math.tau).apply("Cos")

    def replace(node: Node) -> Sequence[Value] | None:
        if not _is_standard_draw(node):
            return None
        like = Term(node.inputs[0])
        draw = uniform if node.op == "RandomUniformLike" else normal
        return [draw(like.cast(np.promote_types(like.dtype, FLOAT32))).cast(like.dtype).value]

    if sum(map(_is_standard_draw, graph.walk())) > 1:
        rewrite(graph, replace)


def _is_standard_draw(node: Node) -> bool:
    return node.op in ("RandomUniformLike", "RandomNormalLike") and not node.attributes
