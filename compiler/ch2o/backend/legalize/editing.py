"""What the work-arounds share: a node's operands and results, as tensors."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.builder import current
from ch2o.graph.ir import Node, Value
from ch2o.tensor import Tensor


def operand(node: Node, position: int) -> Tensor | None:
    """None if the node leaves it out."""
    value = node.inputs[position] if position < len(node.inputs) else None
    return None if value is None else Tensor(value)


def operands(node: Node) -> list[Tensor | None]:
    return [operand(node, position) for position in range(len(node.inputs))]


def keep(node: Node) -> list[Tensor]:
    """Emit the node that is being rewritten, so that nodes after it can mend its results."""
    current().scope.graph.nodes.append(node)
    return [Tensor(value) for value in node.outputs]


def values(tensors: Sequence[Tensor]) -> list[Value]:
    return [tensor.value for tensor in tensors]
