"""Stores large weights in 8 bits: see docs/quantizing.md.

`expose_products` comes before lowering, as its loops need that. `quantize` comes after legalising,
which has by then put float16 products in float32, and emits only what onnxruntime runs rightly.
"""

from __future__ import annotations

import functools

from ch2o.backend.quantize.layers import expose_products
from ch2o.backend.quantize.products import Products
from ch2o.backend.quantize.restoring import look_up, restore_on_loading
from ch2o.backend.quantize.weights import Weights
from ch2o.graph.builder import current
from ch2o.graph.ir import Graph
from ch2o.graph.rewriting import remove_dead, rewrite

__all__ = ["expose_products", "quantize"]


def quantize(graph: Graph) -> None:
    weights = Weights(graph)
    # Products go first: a table that is tied to one can read its copy, but not the reverse.
    for rule in Products(graph, weights), functools.partial(look_up, weights=weights):
        rewrite(graph, rule)
        remove_dead(graph)
    restore_on_loading(graph, weights)
    if not weights:
        current().warnings["no weight is large enough to quantise"] = None
