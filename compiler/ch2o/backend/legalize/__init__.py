"""Rewrites the nodes that ONNX or onnxruntime's CPU provider lacks, or would compute wrongly.

Every work-around for onnxruntime is in this folder, so a rule emits what the specification says.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ch2o.backend.legalize import float64, integers, widening
from ch2o.backend.legalize.draws import separate_draws
from ch2o.backend.legalize.edges import mend_edge
from ch2o.backend.legalize.editing import operands
from ch2o.backend.legalize.fills import compute_fills
from ch2o.backend.legalize.fusions import block_fusions
from ch2o.backend.legalize.inlining import block_inlining
from ch2o.backend.legalize.layers import spell_layers
from ch2o.backend.legalize.nans import pass_nan
from ch2o.backend.legalize.precision import keep_precision
from ch2o.backend.legalize.recurrent import mend_recurrent
from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.passes import Pass, run_passes
from ch2o.graph.rewriting import rewrite

import numpy as np
import onnx

OPSETS = range(18, min(28, onnx.defs.onnx_opset_version()) + 1)  # onnxruntime loads up to 28


def legalize(graph: Graph, opset: int = 18) -> None:
    """Rewrite in place, for one of `OPSETS`."""
    if opset not in OPSETS:
        raise ValueError(f"opset must be from {OPSETS[0]} to {OPSETS[-1]}, not {opset}")
    current().differentiable = False  # any gradients are in the graph by now
    # Each pass may emit nodes that only a later one makes legal.
    run_passes(
        graph,
        Pass("separate_draws", separate_draws),
        Pass("keep_precision", keep_precision),
        Pass("compose", functools.partial(rewrite, replace=_compose)),
        Pass("mend_kernels", _mend_kernels),
        Pass("widen", functools.partial(rewrite, replace=widening.widen)),
        Pass("exact_integers", functools.partial(rewrite, replace=integers.make_exact)),
        Pass("block_fusions", functools.partial(rewrite, replace=block_fusions)),
        Pass("block_inlining", block_inlining),
        Pass("spell_layers", functools.partial(spell_layers, opset=opset)),
        Pass("compute_fills", compute_fills),
    )
    if opset >= 20:
        for node in graph.walk():
            _lift_to_20(node)


def _mend_kernels(graph: Graph) -> None:
    # Passing NaN through its pools would slow a small convolutional network by more than 5%.
    in_pools = not any(node.op == "Conv" for node in graph.walk())

    def mend(node: Node) -> Sequence[Value] | None:
        return pass_nan(node, in_pools=in_pools) or mend_recurrent(node) or mend_edge(node)

    rewrite(graph, mend)


def _compose(node: Node) -> Sequence[Value] | None:
    formula = float64.FORMULAS.get(node.op) or integers.FORMULAS.get(node.op)
    if formula is None:
        return None
    dtype = node.inputs[0].dtype
    if not (dtype == np.float64 if node.op in float64.FORMULAS else dtype.kind != "f"):
        return None
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    return [formula(*operands(node), **attributes).value]


def _lift_to_20(node: Node) -> None:
    if node.op == "GridSample" and node.attributes.get("mode"):
        node.attributes["mode"] = node.attributes["mode"].removeprefix("bi")
    elif node.op == "DFT":
        axis = current().constant(np.int64(node.attributes.pop("axis", 1)))
        node.inputs = [*node.inputs, None][:2] + [axis]
