"""Makes Python take the signs and bases that a graph takes, where a decomposition leaves them open.

An eigenvector `v` is as right as `-v`, and all that the model computes from it may differ. So while
Python runs, each such function gives the compiled decomposition of its argument instead of its own,
provided that the two have the same values, both have orthonormal factors, and their products agree.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

import ch2o_runtime
from ch2o import libraries
from ch2o.backend import saving
from ch2o.compile import compile_model
from ch2o.errors import CompileError
from ch2o.interpreter.registry import ARBITRARY_SIGNS, Product
from ch2o.interpreter.state.values import retuple
from ch2o.pyvalue import PyValue
from ch2o.tensor.decompositions import NOT_FINITE
from ch2o.testing.comparison import array_of, is_array, like, plain, problems

import numpy as np
import onnx


class GraphSigns:
    """It finds the functions by their names in modules, so a method such as `x.svd()` is missed."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        self._places: list[tuple[dict[str, PyValue], str, PyValue, PyValue]] = []
        if any(NOT_FINITE in node.name for g in saving.graphs(graph.graph) for node in g.node):
            libraries.load()
            stand_ins = {id(each): _stand_in(each, product) for each, product in ARBITRARY_SIGNS}
            self._places = [
                (names, name, value, stand_ins[id(value)])
                for names in (
                    getattr(module, "__dict__", {}) for module in list(sys.modules.values())
                )
                for name, value in list(names.items())
                if id(value) in stand_ins
            ]

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        try:
            for names, name, _, stand_in in self._places:
                names[name] = stand_in
            yield
        finally:
            for names, name, function, _ in self._places:
                names[name] = function


def _stand_in(function: Callable[..., PyValue], product: Product) -> Callable[..., PyValue]:
    graphs: dict[str, ch2o_runtime.Model] = {}

    def stand_in(*args: PyValue, **keywords: PyValue) -> PyValue:
        own = function(*args, **keywords)
        if not args or not isinstance(own, tuple) or not is_array(args[0]):
            return own

        def decompose(matrices: PyValue) -> PyValue:
            return tuple(function(matrices, *args[1:], **keywords))

        x = np.array(array_of(args[0]))
        try:
            if (key := repr((x.dtype, x.ndim, args[1:], keywords))) not in graphs:
                graphs[key] = ch2o_runtime.load(compile_model(decompose, [like(args[0], x)]))
            parts = graphs[key](x)
        except (CompileError, ch2o_runtime.Error):
            return own
        is_valid = _is_equivalent(plain(own), parts, product)
        return retuple(type(own), map(like, own, parts)) if is_valid else own

    return stand_in


def _is_equivalent(own: list[np.ndarray], parts: list[np.ndarray], product: Product) -> bool:
    def invariants(arrays: list[np.ndarray]) -> list[np.ndarray]:
        found = [product(*arrays), min(arrays, key=np.ndim)]
        for factor in (each for each in arrays if each.ndim == found[0].ndim):
            tall = factor if factor.shape[-2] >= factor.shape[-1] else factor.swapaxes(-1, -2)
            found.append(tall.swapaxes(-1, -2) @ tall)
        return found

    alike = [(x.dtype, x.shape) for x in own] == [(x.dtype, x.shape) for x in parts]
    return alike and not problems(invariants(own), invariants(parts))
