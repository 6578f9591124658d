"""Passes that make a graph faster without changing its results."""

from ch2o.graph.ir import Graph
from ch2o.optimize.pruning import prune

__all__ = ["optimize", "prune"]


def optimize(graph: Graph) -> None:
    prune(graph)
