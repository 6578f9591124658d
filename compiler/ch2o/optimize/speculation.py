"""Which nodes may run where the program would not have run them."""

from __future__ import annotations

from ch2o.graph.ir import Node, Value

UNARY = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Cos Cosh Elu Erf Exp Floor
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Neg Not Reciprocal Relu Round Selu
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt StopGradient Tan Tanh""".split()
)
BROADCASTING = frozenset(
    """Add And BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Min Mod Mul Or Pow Sub Where Xor""".split()
)
_ALWAYS = UNARY | {"SequenceEmpty", "SequenceLength", "Shape", "Transpose", "Unsqueeze"}
_SIZE_ARITHMETIC = frozenset({"Add", "Concat", "Max", "Min", "Mul", "Squeeze", "Sub", "Unsqueeze"})
_SAFE_ON_STATIC_SIZES = frozenset({"Concat", "Expand", "Flatten", "Reshape", "Slice", "Split"})


def is_total(node: Node) -> bool:
    """Whether it cannot fail, and what is proven about its results holds wherever it runs."""
    operands = [value for value in node.inputs if value is not None]
    if node.op in _ALWAYS:
        return True
    if node.op in BROADCASTING:
        if node.op in ("Div", "Mod", "Pow") and operands[0].dtype.kind != "f":
            return False
        shape = node.outputs[0].shape
        return all(
            d in (1, whole) for x in operands for d, whole in zip(x.shape[::-1], shape[::-1])
        )
    if node.op == "Squeeze":
        axes = operands[1].const if len(operands) > 1 else None
        return axes is not None and all(operands[0].shape[axis] == 1 for axis in axes)
    if node.op not in _SAFE_ON_STATIC_SIZES or not all(map(is_static, operands + node.outputs)):
        return False
    return node.op == "Concat" or all(value.const is not None for value in operands[1:])


def cannot_fail(target: Value, depth: int = 6) -> bool:
    """Whether a shape is computed without a check, which would be lost with it."""
    node = target.node
    if node is None or node.op == "Shape":
        return True
    if not depth or node.op not in _SIZE_ARITHMETIC:
        return False
    return all(cannot_fail(operand, depth - 1) for operand in node.inputs)


def is_static(value: Value) -> bool:
    return not value.sequence and all(isinstance(dim, int) for dim in value.shape)


def is_fixed(value: Value) -> bool:
    """Whether it is computed from weights alone, which a runtime does once, on loading."""
    pending, budget = [value], 64
    while pending and (budget := budget - 1):
        value = pending.pop()
        if value.stored is None:
            node = value.node
            if node is None or node.subgraphs or node.op.startswith(("Random", "Multinomial")):
                return False
            pending += [operand for operand in node.inputs if operand is not None]
    return not pending
