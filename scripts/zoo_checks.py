"""What the checks of third-party model zoos share: one comparison, and a command line for many."""

from __future__ import annotations

import argparse
import collections
import gc
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems
from ch2o.testing.native import Failed, Native

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "testcases" / "model" / "zoo"))

from zoo import calibrate, images  # noqa: E402

__all__ = ["NotNative", "calibrate", "compare", "images", "parser", "run_all"]

TOLERANCE = 1e-3  # of the largest magnitude in a result: deep random nets amplify rounding


class NotNative(Exception):
    """Chainer itself cannot run the model, so there is nothing to compare with."""


class Mismatch(Exception):
    pass


def compare(model: Any, calls: Sequence[Sequence[Any]], **options: Any) -> str:
    """Compile from the first call, require Chainer's answer on all, and describe the graph."""
    native = Native(model)
    wanted = [native.run([inputs])[0] for inputs in calls]
    for want in wanted:
        if isinstance(want, Failed):
            raise NotNative(str(want))
    start = time.process_time()
    proto = ch2o.compile_model(model, calls[0], **options)
    seconds = time.process_time() - start
    compiled = ch2o_runtime.load(proto, threads=1)
    for number, (inputs, want) in enumerate(zip(calls, wanted, strict=True)):
        compiled.reset_states()
        if found := problems(want, plain(compiled(*inputs)), TOLERANCE):
            raise Mismatch(f"call {number}: {found[0]}")
    counts = collections.Counter(node.op_type for node in proto.graph.node)
    notes = [f"{counts[op]} {op}" for op in ("If", "Loop") if counts[op]]
    notes += ["guarded"] * bool(compiled.signature["guard"])
    return ", ".join([f"{counts.total()} nodes", *notes, f"{seconds:.1f} s of CPU to compile"])


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("names", nargs="*", metavar="NAME", help="run only these (default: all)")
    return result


def run_all(checks: Mapping[str, Callable[[], str]], names: Sequence[str]) -> int:
    """Print a line for each check and a total, and give the exit status."""
    if unknown := [name for name in names if name not in checks]:
        sys.exit(f"unknown name {', '.join(unknown)}: choose from {', '.join(checks)}")
    warnings.simplefilter("ignore")
    verdicts: collections.Counter[str] = collections.Counter()
    for name in names or checks:
        gc.collect()  # the last model's weights
        np.random.seed(0)
        try:
            verdict, note = "match", checks[name]()
        except NotNative as error:
            verdict, note = "skip", f"Chainer raises {error}"
        except Exception as error:
            verdict, note = "FAIL", f"{type(error).__name__}: {error}"
        verdicts[verdict] += 1
        print(f"{verdict:5} {name}: {note}", flush=True)
    print(
        f"{verdicts['match']} of {verdicts['match'] + verdicts['FAIL']} match; "
        f"{verdicts['skip']} more do not run in Chainer itself"
    )
    return int(verdicts["FAIL"] > 0 or not verdicts["match"])
