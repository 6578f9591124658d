"""A compiled training step against Chainer's, on the same batches."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from report import Report, Target, chosen, milliseconds, table
from timing import least_seconds

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import train_attention  # noqa: E402

BATCHES = 8


class Workload(NamedTuple):
    model: chainer.Link
    optimizer: chainer.Optimizer
    batch: Callable[[np.random.Generator], tuple]
    target: float  # the least speed-up


def labelled(*shape: int) -> Callable[[np.random.Generator], tuple]:
    return lambda r: (r.standard_normal(shape, np.float32), r.integers(0, 10, shape[0], np.int32))


def mlp() -> Workload:
    layers = L.Linear(784, 512), F.relu, L.Linear(512, 512), F.relu, L.Linear(512, 10)
    model = L.Classifier(chainer.Sequential(*layers))
    return Workload(model, chainer.optimizers.Adam().setup(model), labelled(64, 784), 1.0)


def cnn() -> Workload:
    net = chainer.Sequential()
    for before, after in [(3, 16), (16, 32), (32, 64)]:
        net.append(L.Convolution2D(before, after, 3, pad=1, nobias=True))
        net.append(L.BatchNormalization(after))
        net.append(lambda x: F.max_pooling_2d(F.relu(x), 2))
    net.append(L.Linear(64 * 4 * 4, 10))
    model = L.Classifier(net)
    optimizer = chainer.optimizers.MomentumSGD().setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(5e-4))
    return Workload(model, optimizer, labelled(32, 3, 32, 32), 1.0)


def attention() -> Workload:
    model = train_attention.Sorter()
    optimizer = chainer.optimizers.Adam().setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(5))
    return Workload(model, optimizer, lambda r: train_attention.batch(r, 32), 3.0)


WORKLOADS = {
    "MLP, 784-512-512-10; batch 64, Adam": mlp,
    "CNN with batch normalisation; batch 32, MomentumSGD, weight decay": cnn,
    "The sorter with attention; batch 32, Adam, clipping": attention,
}


def measure(name: str, rounds: int) -> tuple[list[str | float], Target]:
    np.random.seed(0)
    model, optimizer, batch, least = WORKLOADS[name]()
    random = np.random.default_rng(0)
    batches = [batch(random) for _ in range(BATCHES)]
    compiled = ch2o_runtime.load(
        ch2o.compile_training_step(model, optimizer, batches[0]), threads=1
    )
    with chainer.using_config("train", True):
        np.testing.assert_allclose(compiled(*batches[0]), model(*batches[0]).array, rtol=1e-4)

    ways = {
        "Chainer": lambda: [optimizer.update(model, *each) for each in batches],
        "ch2o": lambda: [compiled(*each) for each in batches],
    }
    native, ours = (seconds / BATCHES for seconds in least_seconds(ways, rounds).values())
    row = [name, milliseconds(native), milliseconds(ours), native / ours]
    return row, Target(f"{name}: speed-up", native / ours, least)


def report(word: str, rounds: int = 5) -> Report:
    rows, targets = zip(*(measure(name, rounds) for name in chosen(WORKLOADS, word)))
    header = ["Milliseconds a step", "Chainer", "ch2o", "Speed-up"]
    return Report({"training": table(header, rows)}, targets)
