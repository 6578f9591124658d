"""Each operator of the kernel table runs on each dtype, and awkward ones give the right answer."""

from ch2o.backend.legalize import OPSETS
from ch2o.backend.legalize.kernels import KERNELS
from ch2o.graph.ir import Type
from ch2o.tensor import ops
from ch2o.tensor.core import node

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from backend.graphs import answer, build, run
from numpy_rules.samples import INTEGERS, real, whole


def test_the_table_lists_only_kernels_that_exist():
    offered = {}
    for kernel in get_all_opkernel_def():
        first, last = kernel.version_range
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain and first <= 18 <= last:
            offered.setdefault(kernel.op_name, set()).update(*kernel.type_constraints.values())
    for op in KERNELS.keys() & offered.keys():
        for dtype in KERNELS[op]:
            name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype))
            assert f"tensor({name.lower()})" in offered[op], (op, dtype)


ACTIVATIONS = {
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x: np.where(x > 0, x, 0.01 * x),
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + abs(x)),
}


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_float64_keeps_its_digits(op):
    x = real(50, dtype="f8") * 9
    model, warnings = build(lambda x: ops.unary(op, x), x)
    np.testing.assert_allclose(answer(model, x), ACTIVATIONS[op](x), rtol=1e-13, atol=1e-15)
    assert not warnings


def convolved(x, w):
    return node("Conv", [x, w], Type(x.dtype, (1, 1, 3)))


@pytest.mark.parametrize(("dtype", "warns"), [("f2", False), ("f8", True)])
def test_only_lost_digits_are_warned_of(dtype, warns):
    x, w = real(1, 1, 4, dtype=dtype), real(1, 1, 2, dtype=dtype)
    model, warnings = build(convolved, x, w)
    y = answer(model, x, w)
    assert y.dtype == dtype
    np.testing.assert_allclose(y[0, 0], np.correlate(x[0, 0], w[0, 0]), atol=1e-2)
    assert any("computed in float32" in warning for warning in warnings) == warns


def test_float16_overflows_between_operators():
    assert run(lambda x: x * x / x, np.array([300], "f2")) == np.inf


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_without_a_kernel(dtype):
    def layer(a, b):
        product = node("Gemm", [a, b, b[0, 0]], Type(a.dtype, (2, 4)), transB=1)
        return ops.unary("Floor", ops.unary("Relu", product))

    a, b = whole(2, 3, dtype=dtype), whole(4, 3, dtype=dtype)
    np.testing.assert_array_equal(run(layer, a, b), np.maximum(a @ b.T + b[0, 0], 0), strict=True)


@pytest.mark.parametrize("opset", [19, 20, OPSETS[-1]])
def test_newer_opsets_give_the_same(opset):
    def sampled(x, grid):
        y = node("GridSample", [x, grid], x.value.type, mode="bilinear")
        return node("DFT", [y], y.value.type, axis=2)

    arrays = real(1, 1, 2, 2), real(1, 2, 2, 2)
    np.testing.assert_array_equal(run(sampled, *arrays, opset=opset), run(sampled, *arrays))


def test_an_opset_out_of_range_is_an_error():
    with pytest.raises(ValueError, match="opset must be from 18"):
        run(abs, real(1), opset=17)
