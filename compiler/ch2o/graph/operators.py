"""What is true of each operator, and so what may be done with its nodes.

Each row of the table gives some operators their traits, and says how they can fail: for each class
of exception, a function that tries to prove that a given node does not raise it.

    _define("Gather", fails={IndexError: _indices_fit})

An operator that the table lacks may fail in any way, and is never shared, moved or folded.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.sizes import Dim

import numpy as np

Proof = Callable[[Node], bool]


class Trait(enum.Flag):
    NONE = 0
    RANDOM = enum.auto()
    ELEMENTWISE = enum.auto()  # each result comes from one element of each broadcast operand
    COMMUTATIVE = enum.auto()  # to the bit, which `Max` is not: it tells 0.0 from -0.0 by order
    SPECULABLE = enum.auto()  # cheap, and what is proven of its results needs no enclosing test


class Operator(NamedTuple):
    traits: Trait
    fails: Mapping[type[Exception], Proof]


def is_static(value: Value) -> bool:
    """Whether it is a tensor whose sizes are all known."""
    return not value.sequence and all(isinstance(dim, int) for dim in value.shape)


def stretches(shape: tuple[Dim, ...], whole: tuple[Dim, ...]) -> bool:
    """Whether a shape is proven to broadcast to another of at least its rank."""
    return all(dim in (1, full) for dim, full in zip(shape[::-1], whole[::-1]))


def _operand(node: Node, position: int) -> Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def _unproven(node: Node) -> bool:
    return False


def _all_static(node: Node) -> bool:
    """Static sizes were compared when the node was made."""
    return all(map(is_static, node.operands + node.outputs))


def _broadcasts(node: Node) -> bool:
    return all(stretches(x.shape, node.outputs[0].shape) for x in node.operands)


def _are_lengths(vector: Value) -> bool:
    """Whether no element is negative."""
    if vector.const is not None:
        return bool((vector.const >= 0).all())
    if vector.symbolic is not None and sizes.at_most(0, vector.symbolic):
        return True
    node = vector.node
    if node is None or node.op not in ("Concat", "Squeeze", "Unsqueeze"):
        return node is not None and node.op == "Shape"
    return all(map(_are_lengths, node.inputs if node.op == "Concat" else node.inputs[:1]))


def _fills(node: Node) -> bool:
    return _all_static(node) or _are_lengths(node.inputs[-1])


def _expands(node: Node) -> bool:
    # With a run-time 1 in the target, a larger operand passes, and so only its own 1s are safe.
    return _all_static(node) or (set(node.inputs[0].shape) <= {1} and _fills(node))


def _concatenates(node: Node) -> bool:
    axis = node.attributes["axis"] % len(node.outputs[0].shape)
    return len({x.shape[:axis] + x.shape[axis + 1 :] for x in node.inputs}) == 1


def _squeezes(node: Node) -> bool:
    axes = _operand(node, 1)
    if axes is None or axes.const is None:
        return _all_static(node)
    return all(node.inputs[0].shape[axis] == 1 for axis in axes.const)


def _multiplies(node: Node) -> bool:
    a, b = (x.shape for x in node.inputs[:2])
    result, options = node.outputs[0].shape, node.attributes
    if node.op == "Gemm":
        fits = a[not options.get("transA")] == b[bool(options.get("transB"))]
        return fits and all(stretches(x.shape, result) for x in node.operands[2:])
    batch = result[: max(len(a), len(b), 2) - 2]
    return a[-1] == b[-2:][0] and stretches(a[:-2], batch) and stretches(b[:-2], batch)


def _has_elements(node: Node) -> bool:
    shape, axes = node.inputs[0].shape, _operand(node, 1)
    if node.op.startswith("Arg"):
        shape = (shape[node.attributes.get("axis", 0)],)
    elif axes is not None and axes.const is not None and axes.const.size:
        shape = tuple(shape[axis] for axis in axes.const)
    return all(sizes.at_most(1, dim) for dim in shape)


def _has_a_step(node: Node) -> bool:
    step = _operand(node, 4 if node.op == "Slice" else 2)
    if step is not None and (wrapping := step.made_by("Unsqueeze")):
        step = wrapping.inputs[0]
    if step is None or step.const is not None:
        return step is None or bool(np.all(step.const))
    proven = step.symbolic
    return proven is not None and (sizes.at_most(1, proven) or sizes.at_most(proven, -1))


def _counts_up(node: Node) -> bool:
    """A float bound may be NaN or infinite."""
    return _all_static(node) or (node.outputs[0].dtype.kind != "f" and _has_a_step(node))


def _indices_fit(node: Node) -> bool:
    shape, indices = node.inputs[0].shape, node.inputs[1].const
    if indices is None:
        return False
    if node.op.endswith("ND"):
        shape = shape[node.attributes.get("batch_dims", 0) :]
        columns = list(np.moveaxis(indices, -1, 0))
    else:
        shape, columns = (shape[node.attributes.get("axis", 0)],), [indices]
    return all(
        not column.size or sizes.at_most(max(int(column.max()) + 1, -int(column.min())), dim)
        for column, dim in zip(columns, shape)
    )


def _updates_fit(node: Node) -> bool:
    data, indices, updates = (x.shape for x in node.operands)
    if node.op == "ScatterElements":
        return updates == indices
    return isinstance(indices[-1], int) and updates == indices[:-1] + data[indices[-1] :]


def _unstacks(node: Node) -> bool:
    return _operand(node, 1) is None


def _takes_whole_sequences(node: Node) -> bool:
    return _all_static(node) and _operand(node, 4) is None


OPERATORS: dict[str, Operator] = {}


def _define(
    names: str, traits: Trait = Trait.NONE, fails: Mapping[type[Exception], Proof] | None = None
) -> None:
    OPERATORS.update(dict.fromkeys(names.split(), Operator(traits, fails or {})))


_EACH = Trait.ELEMENTWISE | Trait.SPECULABLE
_define(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Floor
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt StopGradient Tan Tanh ThresholdedRelu""",
    _EACH,
)
_define(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Mul Or Xor",
    _EACH | Trait.COMMUTATIVE,
    {ShapeMismatch: _broadcasts},
)
_define(
    """BitShift Clip Div Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Pow Sub Sum
    Where""",
    _EACH,
    {ShapeMismatch: _broadcasts},
)
_define("Imag Real")
_define("Complex", fails={ShapeMismatch: _broadcasts})
_define("SequenceEmpty SequenceLength Shape Size Transpose Unsqueeze", Trait.SPECULABLE)
_define("Squeeze", Trait.SPECULABLE, {ShapeMismatch: _squeezes})
_define("Concat", fails={ShapeMismatch: _concatenates})
_define("Expand", fails={ShapeMismatch: _expands})
_define("ConstantOfShape Tile", fails={ShapeMismatch: _fills})
_define("Slice", fails={ValueError: _has_a_step})
_define("Range", fails={ValueError: _counts_up, ZeroDivisionError: _has_a_step})
_define("Gemm MatMul", fails={ShapeMismatch: _multiplies})
_define("ArgMax ArgMin ReduceMax ReduceMin", fails={ShapeMismatch: _has_elements})
_define("Gather GatherElements GatherND", fails={IndexError: _indices_fit})
_define("ScatterElements ScatterND", fails={IndexError: _indices_fit, ShapeMismatch: _updates_fit})
_define("Compress SequenceAt SequenceErase", fails={IndexError: _unproven})
_define("SplitToSequence", fails={ShapeMismatch: _unstacks})
_define("ConcatFromSequence NonMaxSuppression ReverseSequence", fails={ShapeMismatch: _unproven})
_define("GRU LSTM RNN", fails={ShapeMismatch: _takes_whole_sequences})
_define(
    """AveragePool BatchNormalization BlackmanWindow CenterCropPad Col2Im Conv ConvInteger
    ConvTranspose DFT DepthToSpace DequantizeLinear Det Einsum GlobalAveragePool GlobalLpPool
    GlobalMaxPool GridSample GroupNormalization HammingWindow HannWindow InstanceNormalization
    LayerNormalization LpPool MatMulInteger MaxPool MelWeightMatrix OneHot PRelu Pad QLinearConv
    QLinearMatMul QuantizeLinear Reshape Resize STFT SpaceToDepth Split TopK""",
    fails={ShapeMismatch: _all_static},
)
_define(
    "MaxRoiPool MaxUnpool NegativeLogLikelihoodLoss RoiAlign SoftmaxCrossEntropyLoss",
    fails={ShapeMismatch: _all_static, IndexError: _unproven},
)
_define(
    """CastLike Constant CumSum DynamicQuantizeLinear EyeLike Flatten Hardmax LRN LogSoftmax
    LpNormalization MeanVarianceNormalization NonZero ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMean ReduceProd ReduceSum ReduceSumSquare SequenceConstruct SequenceInsert Softmax Trilu
    Unique"""
)
# Of later opsets. Only `optimize/transformer` makes them, and from operands that fit.
_define("Attention Gelu RMSNormalization RotaryEmbedding")
_define(
    "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    Trait.RANDOM,
)
# A check names its own error, and the others fail only as their subgraphs do.
_define("Check Checked If Loop WithBackward")

_UNKNOWN = Operator(Trait.NONE, dict.fromkeys((ShapeMismatch, IndexError, RuntimeError), _unproven))


def _having(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, operator in OPERATORS.items() if trait in operator.traits)


RECURRENT = frozenset({"GRU", "LSTM", "RNN"})
RANDOM = _having(Trait.RANDOM)
ELEMENTWISE = _having(Trait.ELEMENTWISE)
COMMUTATIVE = _having(Trait.COMMUTATIVE)
_SPECULABLE = _having(Trait.SPECULABLE)
_SPECULABLE_IF_STATIC = frozenset({"Concat", "Expand", "Flatten", "Reshape", "Slice", "Split"})
_SIZE_ARITHMETIC = frozenset({"Add", "Concat", "Max", "Min", "Mul", "Squeeze", "Sub", "Unsqueeze"})
PURE = frozenset(OPERATORS) - RANDOM  # equal operands give equal results


def draws(nodes: Iterable[Node]) -> bool:
    """Whether any of them, or of their subgraphs' nodes, draws random numbers."""
    return any(node.op in RANDOM for node in Graph(nodes=list(nodes)).walk())


def is_repeatable(node: Node) -> bool:
    """Whether it may be shared, moved or computed again, as far as its results go."""
    return node.op in PURE and all(n.op in PURE for g in node.subgraphs for n in g.walk())


def failures(node: Node) -> list[type[Exception]]:
    """What Python may raise where this node fails, leaving its subgraphs aside.

    `ShapeMismatch`, a `ValueError`, also stands for whatever a framework raises for such sizes.
    """
    if node.op in ("Check", "Checked"):
        return [node.attributes["error"]]
    fails = OPERATORS.get(node.op, _UNKNOWN).fails
    return [error for error, is_ruled_out in fails.items() if not is_ruled_out(node)]


def possible_failures(nodes: Iterable[Node]) -> Iterator[tuple[Node, type[Exception]]]:
    """The `failures` of some nodes and of all that they run. It errs on the side of failing."""
    for node in nodes:
        yield from ((node, error) for error in failures(node))
        if node.op != "WithBackward":
            for graph in node.subgraphs:
                yield from possible_failures(graph.nodes)


def is_total(node: Node) -> bool:
    """Whether it may run where the program would not have run it."""
    if node.op in _SPECULABLE_IF_STATIC:
        constant = node.op == "Concat" or all(x and x.const is not None for x in node.inputs[1:])
        return constant and _all_static(node)
    if node.op in ("Div", "Mod", "Pow") and node.inputs[0].dtype.kind != "f":
        return False  # only the code around it keeps a zero divisor or a negative power away
    return node.op in _SPECULABLE and not failures(node)


def is_unchecked(target: Value, depth: int = 6) -> bool:
    """Whether a shape is computed without a check, which would be lost with it."""
    node = target.node
    if node is None or node.op == "Shape":
        return True
    if not depth or node.op not in _SIZE_ARITHMETIC:
        return False
    return all(is_unchecked(operand, depth - 1) for operand in node.inputs)


def is_fixed(value: Value) -> bool:
    """Whether it is computed from weights alone, which a runtime does once, on loading."""
    pending, budget = [value], 64
    while pending and (budget := budget - 1):
        value = pending.pop()
        if value.stored is None:
            node = value.node
            if node is None or node.subgraphs or node.op not in PURE:
                return False
            pending += node.operands
    return not pending
