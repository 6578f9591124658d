"""Compile the smallest model of every chainercv2 family, and compare it with Chainer.

A family is a module of `chainercv2.models`. Each model gets random calibrated weights, is compiled
from a batch of one, and must also match on a batch of two. Needs the `zoo` extra.
"""

from __future__ import annotations

import collections
import functools
import inspect
import math
import re
import sys
from collections.abc import Callable
from typing import Any

import ch2o  # noqa: F401  Chainer imports only after it

import numpy as np
from chainercv2 import model_provider
from zoo_checks import NotNative, calibrate, compare, images, parser, run_all

LARGEST_SIDE = 448
SMALLER_SIZE = 256, 256  # for the models that are made for larger images


def smallest_models() -> dict[str, Callable]:
    """By the parameter counts that each module's own test asserts."""
    families = collections.defaultdict(list)
    for factory in model_provider._models.values():
        families[factory.__module__].append(factory)
    chosen = {}
    for module, factories in sorted(families.items()):
        source = inspect.getsource(sys.modules[module])
        counts = dict(re.findall(r"model != (\w+) or weight_count == (\d+)", source))
        sizes = [float(counts.get(factory.__name__, math.inf)) for factory in factories]
        chosen[module.rpartition(".")[2]] = factories[sizes.index(min(sizes))]
    return chosen


def build(factory: Callable) -> Any:
    try:
        model = factory()
    except ModuleNotFoundError:  # the speech models need librosa, unless they get spectrograms
        return factory(from_audio=False)
    if getattr(model, "return_heatmap", True) is False and not _arrays_convert_to_int():
        return factory(return_heatmap=True)
    if max(getattr(model, "in_size", None) or [0]) > LARGEST_SIDE:
        return factory(in_size=SMALLER_SIZE)
    return model


def _arrays_convert_to_int() -> bool:
    """The pose models find their key points with `int` of a vector, which newer NumPy rejects."""
    try:
        return bool(int(np.ones(1)))
    except TypeError:
        return False


def inputs(model: Any, batch: int) -> list[np.ndarray]:
    arguments = list(inspect.signature(model.__call__).parameters)
    if "x_len" in arguments:
        return [images(batch, 1, 42, 64)[:, :, 0], np.array([40, 27][:batch])]
    if "pid" in arguments:
        windows = getattr(model.encoder, "seq_len", 0)
        people = np.arange(batch, dtype=np.int64 if windows else np.float32)
        return [images(batch, 16, 29, windows or 1), people]
    return [images(batch, *(model.in_size or SMALLER_SIZE))]


def check(factory: Callable) -> str:
    try:
        model = build(factory)
        calibrate(model, lambda: model(*inputs(model, 1)))
    except Exception as error:
        raise NotNative(f"{type(error).__name__}: {error}") from error
    return f"{factory.__name__}, {compare(model, [inputs(model, 1), inputs(model, 2)])}"


if __name__ == "__main__":
    names = parser(__doc__).parse_args().names
    checks = {family: functools.partial(check, f) for family, f in smallest_models().items()}
    sys.exit(run_all(checks, names))
