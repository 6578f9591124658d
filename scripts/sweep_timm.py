"""Compile a small model of every second timm family, and compare it with PyTorch.

A family is a module of `timm.models`, and they are taken in alphabetical order. Its model is the
first whose name has the smallest word for a size, or else its first. Needs `timm`.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable

import timm
import torch
from torch_sweeps import compare, main, natively, randomise

_SIZES = "test zepto atto femto pico nano xxs xxtiny micro tiny ti xs t small s".split()
_EXPLODED = 1e5


def _rank(name: str) -> int:
    words = [word for word in re.split(r"[_\d]+", name) if word in _SIZES]
    return min(map(_SIZES.index, words), default=len(_SIZES))


def check(name: str) -> str:
    """At half the model's own size of image, unless that is fixed or it rejects the half."""
    with natively(), torch.no_grad():
        model = randomise(timm.create_model(name))
        side = model.pretrained_cfg["input_size"][-1]
        try:
            model(torch.randn(1, 3, side // 64 * 32, side // 64 * 32))
            side = side // 64 * 32
        except (AssertionError, RuntimeError):
            pass
        # Random weights make some nets explode, so that PyTorch's own rounding decides the result.
        if model(torch.randn(1, 3, side, side)).abs().max() > _EXPLODED:
            model = timm.create_model(name).eval()
    sizes = [(2, 3, side, side), (1, 3, side, side), (3, 3, side + 32, side + 64)]
    return f"{name}, {compare(model, [[torch.randn(size)] for size in sizes])}"


def chosen() -> dict[str, Callable[[], str]]:
    return {
        family: functools.partial(check, min(timm.list_models(module=family), key=_rank))
        for family in sorted(timm.list_modules())[::2]
    }


if __name__ == "__main__":
    sys.exit(main(__doc__, chosen(), lambda: check("test_vit")))
