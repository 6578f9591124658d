"""Compile the smallest model of every torchvision family, and compare it with PyTorch.

A family is a module of `torchvision.models`, for classification, segmentation, video or optical
flow. Its smallest model is the one whose published weights have the fewest parameters, but the
weights here are random. check_torchvision.py has the detectors. Needs `torchvision`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

import torch
from torch_sweeps import compare, main, natively, randomise
from torchvision import models

# The families that are made for one size of image. The others get small ones.
_OWN_SIDE = {"inception": 128, "maxvit": 224, "vision_transformer": 224, "optical_flow.raft": 128}


def check(family: str, name: str) -> str:
    side = _OWN_SIDE.get(family, 64)
    sizes = [(2, 3, side, side), (1, 3, side, side), (3, 3, side + 16, side + 40)]
    options: dict[str, object] = {}
    if family.startswith("segmentation"):
        options = {"weights_backbone": None}
    elif family in ("googlenet", "inception"):
        options = {"init_weights": False}
    elif family == "video.mvit":
        sizes = [(1, 3, 16, 224, 224), (2, 3, 16, 224, 224)]
    elif family.startswith("video"):
        sizes = [(batch, 3, 16, height, width) for batch, _, height, width in sizes]
        if family == "video.s3d":
            sizes = [
                (batch, 3, 16, height + 160, width + 160) for batch, *_, height, width in sizes
            ]
    with natively():
        model = randomise(models.get_model(name, **options))
    images = 2 if family.startswith("optical_flow") else 1
    return f"{name}, {compare(model, [[torch.randn(s) for _ in range(images)] for s in sizes])}"


def _parameters(name: str) -> int:
    return int(models.get_model_weights(name).DEFAULT.meta["num_params"])


def chosen() -> dict[str, Callable[[], str]]:
    checks: dict[str, Callable[[], str]] = {}
    for package in (models, models.segmentation, models.video, models.optical_flow):
        published = [n for n in models.list_models(package) if len(models.get_model_weights(n))]
        for name in sorted(published, key=_parameters):
            family = models.get_model_builder(name).__module__.removeprefix("torchvision.models.")
            checks.setdefault(family, functools.partial(check, family, name))
    return checks


if __name__ == "__main__":
    sys.exit(main(__doc__, chosen(), lambda: check("resnet", "resnet18")))
