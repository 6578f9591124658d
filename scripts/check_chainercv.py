"""Compile ChainerCV's detectors, segmenters and box utilities, and compare them with Chainer.

ChainerCV 0.13.1 does not build on a current Python, so this runs it from its source archive:

    pip install wheel
    pip download --no-deps --no-build-isolation chainercv==0.13.1
    python scripts/check_chainercv.py --archive chainercv-0.13.1.tar.gz

It needs the `zoo` extra and Pillow. The weights are random and calibrated.
"""

from __future__ import annotations

import functools
import importlib
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import ch2o  # noqa: F401  Chainer imports only after it

import chainer.functions as F
import numpy as np
from zoo_checks import calibrate, compare, images, parser, run_all

CLASSES = 3
FEW_PROPOSALS = {"n_test_pre_nms": 60, "n_test_post_nms": 8}


def resize(img: np.ndarray, size: tuple[int, int], interpolation: int = 2) -> np.ndarray:
    """OpenCV's bilinear resizing, for ChainerCV's call into OpenCV or Pillow."""
    return F.resize_images(img[None].astype(np.float32), size, align_corners=False).array[0]


def boxes(count: int) -> np.ndarray:
    corners = np.random.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + np.random.uniform(5, 50, (count, 2))]).astype(np.float32)


def photographs(*sizes: tuple[int, int]) -> list[np.ndarray]:
    return [np.clip(images(1, *size)[0] * 50 + 120, 0, 255) for size in sizes]


def check_suppression(utils: Any) -> str:
    calls = [
        [boxes(count), threshold, np.random.rand(count).astype(np.float32), limit]
        for count, threshold, limit in [(20, 0.3, 50), (200, 0.5, 12), (1, 0.1, 3), (0, 0.5, 1)]
    ]
    return compare(utils.non_maximum_suppression, calls)


def check_forward(make: Callable, *shapes: tuple[int, int, int]) -> str:
    model = make()
    calibrate(model, lambda: model(images(*shapes[0])))
    return compare(model, [[images(*shape)] for shape in shapes])


def check_predict(make: Callable, side: int, **settings: float) -> str:
    """From photographs of any size to boxes or labels, in one graph."""
    module = importlib.import_module("chainercv.transforms.image.resize")
    model = make()
    vars(model).update(settings)
    calls = [[photographs((side, side + 20))], [photographs((side + 30, side), (side - 9, side))]]
    with mock.patch.multiple(module, _resize_cv2=resize, _resize_pil=resize):
        calibrate(model, lambda: model.predict(photographs((side, side))))
        return compare(model.predict, calls, overrides={module.resize: resize})


def with_few_proposals(kind: type, **settings: int) -> Any:
    """Chainer aligns regions in a Python loop over every element."""
    model = kind(CLASSES, **settings)
    model.rpn._test_nms_limit_pre, model.rpn._test_nms_limit_post = 20, 6
    return model


def all_checks() -> dict[str, Callable[[], str]]:
    from chainercv import links, utils
    from chainercv.experimental import links as experimental

    def make(kind: type, *args: Any, **keywords: Any) -> Callable:
        return functools.partial(kind, *args, **keywords)

    ssd, yolo3 = make(links.SSD300, CLASSES), make(links.YOLOv3, CLASSES)
    yolo2, tiny = make(links.YOLOv2, CLASSES), make(experimental.YOLOv2Tiny, CLASSES)
    small = {"min_size": 96, "max_size": 160}
    rcnn = make(links.FasterRCNNVGG16, CLASSES, proposal_creator_params=FEW_PROPOSALS, **small)
    fpn = make(with_few_proposals, links.FasterRCNNFPNResNet50, **small)
    segnet = make(links.SegNetBasic, CLASSES)
    pspnet = make(experimental.PSPNetResNet50, CLASSES, input_size=(96, 96))
    deeplab = make(
        links.DeepLabV3plusXception65, CLASSES, None, (65, 65), (1.0,), False, {}, {}, {}
    )
    forward, predict = (functools.partial(make, each) for each in (check_forward, check_predict))
    return {
        "non_maximum_suppression": make(check_suppression, utils),
        "vgg16": forward(make(links.VGG16, CLASSES), (1, 224, 224), (2, 220, 216)),
        "resnet50": forward(make(links.ResNet50, CLASSES), (1, 64, 64), (2, 75, 50)),
        "se_resnext50": forward(make(links.SEResNeXt50, CLASSES), (1, 64, 64), (2, 75, 50)),
        "ssd300": forward(ssd, (1, 300, 300), (2, 300, 300)),
        "ssd300.predict": predict(ssd, 200, score_thresh=0.9),
        "yolo_v2.predict": predict(yolo2, 400, score_thresh=0.7),
        "yolo_v2_tiny.predict": predict(tiny, 400, score_thresh=0.7),
        "yolo_v3.predict": predict(yolo3, 400, score_thresh=0.85),
        "faster_rcnn": forward(rcnn, (1, 96, 128), (2, 112, 80)),
        "faster_rcnn.predict": predict(rcnn, 80, score_thresh=0.2),
        "faster_rcnn_fpn.predict": predict(fpn, 80, score_thresh=0.2),
        "segnet": forward(segnet, (1, 32, 48), (2, 45, 34)),
        "segnet.predict": predict(segnet, 40),
        "pspnet": forward(pspnet, (1, 96, 96), (2, 96, 120)),
        "pspnet.predict": predict(pspnet, 70),
        "deeplab": forward(deeplab, (1, 65, 65), (2, 49, 80)),
        "deeplab.predict": predict(deeplab, 60),
    }


def unpack(archive: Path, folder: str) -> None:
    """Make it importable without its compiled module for GPUs, and without pkg_resources."""
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")
    sys.path.insert(0, str(next(Path(folder).iterdir())))
    for name in ("chainercv.utils.bbox._nms_gpu_post", "pkg_resources"):
        sys.modules[name] = mock.MagicMock()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--archive", type=Path, required=True, help="chainercv-0.13.1.tar.gz")
    arguments = options.parse_args()
    if not arguments.archive.is_file() or not tarfile.is_tarfile(arguments.archive):
        options.error(f"{arguments.archive} is not a tar archive")
    with tempfile.TemporaryDirectory() as temporary:
        unpack(arguments.archive, temporary)
        sys.exit(run_all(all_checks(), arguments.names))
