"""Times one call of each workload in each way, and prints the seconds as JSON.

BLAS reads its thread count on import, so `narrow.py` starts this once for each count.
"""

from __future__ import annotations

import argparse
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems

import chainer
import further_workloads
import hand_built
import numpy as np
import onnxruntime
import workloads
from report import chosen
from timing import least_seconds

WORKLOADS = workloads.WORKLOADS | further_workloads.WORKLOADS
HAND_BUILT = hand_built.HAND_BUILT | further_workloads.HAND_BUILT


def bare_session(model: bytes, threads: int) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]

    def run(*args: Any) -> Any:
        results = session.run(None, dict(zip(names, args)))
        return tuple(results) if len(results) > 1 else results[0]

    return run


def measure(name: str, threads: int, rounds: int, exports: Path | None) -> dict[str, float]:
    np.random.seed(0)
    model, args = WORKLOADS[name](np.random.default_rng(0))
    proto = ch2o.compile_model(model, list(args))
    unoptimised = ch2o.compile_model(model, list(args), optimize=False)
    ways = {
        "Chainer": model,
        "hand-built": bare_session(HAND_BUILT[name](model).SerializeToString(), threads),
        "ch2o": ch2o_runtime.load(proto, threads=threads),
        "no passes": ch2o_runtime.load(unoptimised, threads=threads),
    }
    if exports is not None and (exported := exports / f"{name}.onnx").exists():
        ways["onnx-chainer"] = bare_session(exported.read_bytes(), threads)

    wanted = plain(model(*args))
    for way, function in ways.items():
        if found := problems(wanted, plain(function(*args)), 1e-4):
            raise SystemExit(f"{name}: {way} does not match Chainer: {found[0]}")
    calls = {way: functools.partial(function, *args) for way, function in ways.items()}
    with chainer.using_config("type_check", False):
        return least_seconds(calls, rounds, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--exports", type=Path, help="the folder of onnx-chainer's graphs")
    options = parser.parse_args()
    rows = {}
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        for name in chosen(WORKLOADS, options.k):
            print(f"timing {name} on {options.threads} thread(s)", file=sys.stderr)
            rows[name] = measure(name, options.threads, options.rounds, options.exports)
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
