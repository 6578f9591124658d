"""Rewrites nodes whose dtypes ONNX or onnxruntime's CPU provider does not offer."""

from __future__ import annotations

from ch2o.graph.ir import Graph


def legalize(graph: Graph) -> None:
    """Rewrite in place."""
