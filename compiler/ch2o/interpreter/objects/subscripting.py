"""Finds where iteration by `__getitem__` ends, by trying the last subscript and the next one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.graph.builder import Scope
from ch2o.graph.ir import Graph, Node
from ch2o.interpreter.joins.paths import Path
from ch2o.interpreter.objects import attributes
from ch2o.interpreter.state.values import (
    UNSET,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor
from ch2o.tensor.core import symbolic

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def ends_at_its_length(vm: Interpreter, sequence: PyValue) -> bool:
    """Python subscripts until IndexError, which a graph cannot catch. Is that at `len`?"""

    def probe(offset: int) -> bool:
        def subscript() -> None:
            vm.special("__getitem__", sequence, vm.binary("add", vm.call(len, [sequence]), offset))

        graph, mistakes = Graph(), len(vm.mistakes)
        path = Path(vm, vm.heap.now, Scope(graph)).run(subscript)
        del vm.mistakes[mistakes:]
        raises = path.raised is not None and isinstance(path.raised.error, IndexError)
        return not path.lasting_places() and (raises or any(map(_reads_past_end, graph.nodes)))

    has_length = attributes.class_member(vm, sequence, "__len__") is not UNSET
    return has_length and probe(0) and not probe(-1)


def _reads_past_end(node: Node) -> bool:
    if node.op != "Gather":
        return False
    length = node.inputs[0].shape[node.attributes.get("axis", 0)]
    return not node.inputs[1].shape and symbolic(Tensor(node.inputs[1], PYTHON)) == length
