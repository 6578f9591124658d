"""The dtypes that both ONNX and onnxruntime's CPU provider offer, for operators that lack some.

Float16 is left out of all arithmetic: onnxruntime would run a chain of such nodes in float32,
without the rounding and overflow of the steps between.
"""

from __future__ import annotations

import numpy as np

_INTEGERS = "i1 i2 i4 i8 u1 u2 u4 u8"
_BY_DTYPES = {
    "f4": """
        Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Col2Im Conv ConvTranspose Cosh Det Elu Erf
        GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish Hardmax
        InstanceNormalization LRN LSTM LeakyRelu LpPool MaxRoiPool MaxUnpool Mean Mish Multinomial
        PRelu RNN Resize Selu Sinh Softplus Softsign Tan ThresholdedRelu
    """,
    "f4 f8": """
        BatchNormalization Ceil Cos DFT Dropout Exp Floor Gemm IsInf IsNaN LayerNormalization Log
        LogSoftmax LpNormalization RandomNormalLike RandomUniformLike Reciprocal Relu RoiAlign Round
        Sigmoid Sin Softmax Sqrt Sum Tanh
    """,
    "f4 f8 i1 u1": "DepthToSpace MaxPool SpaceToDepth",
    "f4 f8 i4 i8": """
        CumSum Einsum MatMul Pow Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean
        ReduceProd ReduceSum ReduceSumSquare
    """,
    "f4 f8 i1 i8": "Unique",
    "f4 f8 i1 i2 i4 i8": "Neg",
    "f4 f8 i1 i4 i8 u1": "ArgMax ArgMin ReduceMax ReduceMin TopK Where",
    "f4 f8 i1 i4 i8 u1 u4 u8": "Clip Max Min",
    f"f4 f8 {_INTEGERS}": """
        Abs Add Div Greater GreaterOrEqual Less LessOrEqual Mod Mul Sign Sub
        ScatterElements ScatterND
    """,
    f"b1 f4 f8 {_INTEGERS}": "Equal Tile",
    "b1 f4 i4 i8 u1": "NonZero",
    "b1 f4 f8 i4 i8": "Trilu",
    "b1 f2 f4 f8 i4 i8": "SplitToSequence",
    "b1 f4 f8 i1 i4 i8 u1 u4 u8": "Pad",
}

KERNELS: dict[str, frozenset[np.dtype]] = {
    op: frozenset(map(np.dtype, dtypes.split()))
    for dtypes, ops in _BY_DTYPES.items()
    for op in ops.split()
}
