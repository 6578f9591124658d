"""Compare torchvision's C++ operators, and its detectors, with the graphs made of them.

The detectors compile whole: resizing, batching, anchors, proposals and suppression. They have small
backbones and random weights, and run on images of other sizes than the example's. The number of
images is pinned. Needs `torchvision`, which does not import beside the PyTorch of the tests.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch_sweeps import compare, main, natively, randomise
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection import anchor_utils, backbone_utils, keypoint_rcnn, mask_rcnn, ssd


def _boxes(count: int) -> torch.Tensor:
    corner = 20 * torch.rand(count, 2)
    return torch.cat([corner, corner + 4 + 16 * torch.rand(count, 2)], 1)


def _odd_boxes() -> list[torch.Tensor]:
    """None, one, repeated, on a grid where overlaps equal the threshold, inverted, and empty."""
    grid = torch.randint(0, 6, (200, 2)).float()
    return [
        _boxes(9),
        _boxes(60),
        _boxes(0),
        _boxes(1),
        _boxes(3).repeat(4, 1),
        torch.cat([grid, grid + torch.randint(0, 6, (200, 2))], 1),
        40 * torch.rand(60, 4) - 5,
        torch.zeros(4, 4),
    ]


def _odd_scores(count: int) -> list[torch.Tensor]:
    ends = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0])
    tied = torch.randint(0, 3, (count,)).float()
    return [torch.randn(count), tied, ends[torch.randint(0, 6, (count,))]]


def nms() -> str:
    calls = [
        [boxes, scores, threshold]
        for boxes in _odd_boxes()
        for scores in _odd_scores(len(boxes))
        for threshold in (0.5, 0.0, 0.1, 0.2, 0.3, 1 / 3, 0.6, 1.0, 1.5)
    ]
    return compare(ops.nms, [*calls, [_boxes(3), torch.randn(4), 0.5]])


def batched_nms() -> str:
    """Above 1,000 boxes it takes another path."""
    calls = [
        [boxes, torch.randn(len(boxes)), torch.randint(0, 3, (len(boxes),)), 0.4]
        for boxes in (*_odd_boxes(), _boxes(1200))
    ]
    return compare(ops.batched_nms, calls)


def roi_align(aligned: bool, samples: int, dtype: torch.dtype) -> str:
    def pooled(x: torch.Tensor, rois: torch.Tensor, scale: float) -> Any:
        return ops.roi_align(x, rois, (2, 3), scale, samples, aligned)

    calls = []
    for boxes, shape in itertools.product(_odd_boxes(), [(2, 3, 12, 9), (1, 2, 1, 30)]):
        rois = torch.cat([torch.randint(0, shape[0], (len(boxes), 1)), boxes], 1).to(dtype)
        calls += [[torch.randn(shape, dtype=dtype), rois, scale] for scale in (0.5, 0.3, 1.0)]
    return compare(pooled, calls)


def roi_align_of_lists() -> str:
    counts = [(3, 2), (1,), (0, 4, 2)]
    calls = [[torch.randn(len(each), 2, 20, 24), [*map(_boxes, each)]] for each in counts]
    return compare(ops.RoIAlign(2, 0.5, 2).eval(), calls)


def _stages() -> nn.Sequential:
    layers = [nn.Conv2d(3, 8, 4, 4), nn.Conv2d(8, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1)]
    return nn.Sequential(*(nn.Sequential(c, ops.FrozenBatchNorm2d(8), nn.ReLU()) for c in layers))


def _pyramid() -> nn.Module:
    """Three levels, the last by pooling."""
    return backbone_utils.BackboneWithFPN(_stages(), {"1": "0", "2": "1"}, [8, 8], 32)


def _anchors(*ratios: float) -> nn.Module:
    return anchor_utils.AnchorGenerator(((16,), (32,), (64,)), (ratios,) * 3)


SIZES = {"min_size": 64, "max_size": 96}
FEW = {"topk_candidates": 30, "detections_per_img": 10}


def _two_stages() -> dict[str, Any]:
    return SIZES | {
        "backbone": _pyramid(),
        "num_classes": 3,
        "rpn_anchor_generator": _anchors(0.5, 1, 2),
        "rpn_pre_nms_top_n_test": 40,
        "rpn_post_nms_top_n_test": 20,
        "box_roi_pool": ops.MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=32),
        "box_detections_per_img": 10,
    }


def _mask_rcnn() -> nn.Module:
    pool = ops.MultiScaleRoIAlign(["0", "1"], 4, 2, canonical_scale=32)
    head = mask_rcnn.MaskRCNNHeads(32, (256,), 1)
    return detection.MaskRCNN(**_two_stages(), mask_roi_pool=pool, mask_head=head)


def _keypoint_rcnn() -> nn.Module:
    pool = ops.MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=32)
    head = keypoint_rcnn.KeypointRCNNHeads(32, (512,))
    return detection.KeypointRCNN(
        **_two_stages(), keypoint_roi_pool=pool, keypoint_head=head, num_keypoints=2
    )


def _ssd() -> nn.Module:
    anchors = anchor_utils.DefaultBoxGenerator([[2], [2], [2]])
    backbone = _pyramid()
    backbone.out_channels = [32] * 3
    return ssd.SSD(backbone, anchors, (64, 64), 3, **FEW)


DETECTORS: dict[str, Callable[[], nn.Module]] = {
    "faster_rcnn": lambda: detection.FasterRCNN(**_two_stages()),
    "mask_rcnn": _mask_rcnn,
    "keypoint_rcnn": _keypoint_rcnn,
    "retinanet": lambda: detection.RetinaNet(
        _pyramid(), 3, anchor_generator=_anchors(0.5, 1, 2), **SIZES, **FEW
    ),
    "ssd": _ssd,
    "fcos": lambda: detection.FCOS(_pyramid(), 3, anchor_generator=_anchors(1), **SIZES, **FEW),
}


def detector(make: Callable[[], nn.Module]) -> str:
    sizes = [[(50, 70), (64, 40)], [(30, 30), (45, 100)], [(80, 60), (9, 20)]]
    calls = [[[torch.rand(3, *size) for size in each]] for each in sizes]
    with natively(), torch.no_grad():
        model = randomise(make())
        for name, weight in model.named_parameters():
            if name.endswith("cls_logits.bias"):
                weight.zero_()  # it starts so low that nothing would be found
        # The threshold is raised until one of the images has no detection.
        best = [float(each["scores"].max()) for call in calls for each in model(*call)]
        getattr(model, "roi_heads", model).score_thresh = sum(sorted(best)[:2]) / 2
        found = [len(each["boxes"]) for call in calls for each in model(*call)]
    return f"detections {found}, {compare(model, calls)}"


CHECKS: dict[str, Callable[[], str]] = {
    "nms": nms,
    "batched_nms": batched_nms,
    **{
        f"roi_align-{'aligned' if aligned else 'legacy'}-{samples}-{dtype.itemsize * 8}": (
            functools.partial(roi_align, aligned, samples, dtype)
        )
        for aligned in (False, True)
        for samples, dtype in [(-1, torch.float32), (2, torch.float32), (1, torch.float64)]
    },
    "roi_align_of_lists": roi_align_of_lists,
    **{name: functools.partial(detector, make) for name, make in DETECTORS.items()},
}

if __name__ == "__main__":
    sys.exit(main(__doc__, CHECKS))
