"""The operators that torchvision writes in C++. The rest of it compiles from its source."""

from __future__ import annotations

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT32, FLOAT64, INT64, Type
from ch2o.interpreter.registry import intrinsic
from ch2o.libraries.torch.private import available
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.sorting import sort
from ch2o.libraries.torch.values import Number, expect_floats, expect_rank, expect_shape
from ch2o.tensor import Int, Tensor, ops, static
from ch2o.tensor.core import as_tensor, node

_BOOKKEEPING = "utils._log_api_usage_once", "extension._assert_has_ops"
intrinsic(*available(*_BOOKKEEPING, package="torchvision"))(lambda vm, *args: None)


@operator("torchvision.nms")
def nms(dets: Tensor, scores: Tensor, iou_threshold: Number) -> Tensor:
    expect_floats(dets, scores)
    expect_rank(scores, 1)
    expect_shape(dets, [scores.size, 4])
    if dets.dtype != FLOAT32:
        raise Unsupported("ONNX suppresses only boxes of float32", "Convert them with `.float()`.")
    # ONNX would turn an inverted box round. To torchvision it is as an empty one.
    boxes = ops.concat([dets[:, :2], ops.maximum(dets[:, 2:], dets[:, :2])], 1)
    # Sorting first settles ties and NaN, which ONNX leaves open.
    order = sort(scores, 0, descending=True)[1]
    operands = [
        ops.unsqueeze(ops.take(boxes, order, 0), 0),
        ops.unsqueeze(ops.cast(ops.arange(scores.size, 0, -1), FLOAT32), (0, 1)),
        ops.int_vector([scores.size]),
        ops.unsqueeze(_rounded_down(ops.minimum(as_tensor(iou_threshold, FLOAT64), 1.0)), 0),
    ]
    kept = ops.take(node("NonMaxSuppression", operands, Type(INT64, (None, 3))), 2, 1)
    return ops.take(order, kept, 0)


def _rounded_down(limit: Tensor) -> Tensor:
    """The float32 that another exceeds exactly when it exceeds a positive float64."""
    nearest = ops.cast(limit, FLOAT32)
    return ops.where(ops.cast(nearest, FLOAT64) > limit, nearest * (1 - 2**-24), nearest)


@operator("torchvision.roi_align")
def roi_align(
    x: Tensor,
    rois: Tensor,
    spatial_scale: Number,
    pooled_height: Int,
    pooled_width: Int,
    sampling_ratio: Int,
    aligned: bool,
) -> Tensor:
    expect_floats(x, rois)
    expect_rank(x, 4)
    expect_rank(rois, 2)
    expect_shape(rois, [ops.length(rois, 0), 5])
    height, width, samples = static(
        (pooled_height, pooled_width, sampling_ratio), "the size of a bin"
    )
    return node(
        "RoiAlign",
        [x, rois[:, 1:] * spatial_scale, ops.cast(rois[:, 0], INT64)],
        Type(x.dtype, (rois.dims[0], x.dims[1], height, width)),
        output_height=height,
        output_width=width,
        sampling_ratio=max(samples, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
