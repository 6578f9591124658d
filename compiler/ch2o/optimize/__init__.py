"""Passes that make a graph faster without changing its results."""

from ch2o.graph.ir import Graph
from ch2o.graph.rewriting import remove_unused


def optimize(graph: Graph) -> None:
    remove_unused(graph)
