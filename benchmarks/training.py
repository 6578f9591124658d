"""Times a compiled training step against Chainer's, on one thread.

    python benchmarks/training.py [--rounds N] [WORKLOAD...]

The two take turns on the same batches. Each batch counts with its least CPU time over the rounds.
The exit status is 1 if a workload misses its target.
"""

from __future__ import annotations

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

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


WORKLOADS = {"mlp": mlp, "cnn": cnn, "attention": attention}


def milliseconds(steps: list[Callable[..., Any]], batches: list[tuple], rounds: int) -> np.ndarray:
    """The time of a step, for each way to make one."""
    times = np.empty((rounds, len(steps), len(batches)))
    for round_, way, batch in np.ndindex(times.shape):
        start = time.process_time()
        steps[way](*batches[batch])
        times[round_, way, batch] = time.process_time() - start
    return times.min(axis=0).mean(axis=1) * 1000


def measure(name: str, rounds: int) -> bool:
    np.random.seed(0)
    model, optimizer, batch, target = WORKLOADS[name]()
    random = np.random.default_rng(0)
    batches = [batch(random) for _ in range(BATCHES)]
    start = time.process_time()
    compiled = ch2o_runtime.load(
        ch2o.compile_training_step(model, optimizer, batches[0]), threads=1
    )
    preparing = time.process_time() - start
    with chainer.using_config("train", True):
        np.testing.assert_allclose(compiled(*batches[0]), model(*batches[0]).array, rtol=1e-4)

    steps = [lambda *inputs: optimizer.update(model, *inputs), compiled]
    native, ours = milliseconds(steps, batches, rounds)
    met = native / ours >= target
    print(
        f"{name:10} {native:10.2f} {ours:8.2f} {native / ours:8.2f} {target:6.1f} {preparing:10.2f}"
        + ("" if met else "  MISSED")
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    print("workload   Chainer ms  ch2o ms speed-up target  compile s")
    met = [measure(name, arguments.rounds) for name in arguments.workloads or WORKLOADS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
