"""What the sweeps of PyTorch model libraries share: one comparison, and a command line for many.

Each model is compiled from its first call, and must give eager PyTorch's answer on every call. It
runs in a process of its own, forked after the imports. Verdicts are appended to a log, and a model
that is already in the log is not run again.

    match     the same answer on every call, and a failure wherever PyTorch raises
    refused   the compiler refused it at a line
    pinned    the graph accepts only some of the example's sizes, and names the line that needs them
    slow      it ran out of time
    skip      PyTorch itself cannot build or run it, so it is counted apart
    WRONG     another answer, or a graph that fails where PyTorch does not
    CRASH     a fault of the compiler
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import copy
import gc
import json
import os
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import ch2o
import ch2o_runtime
from ch2o import libraries
from ch2o.testing.comparison import plain, problems

import torch
from torch import nn

TOLERANCE = 1e-3  # of the largest magnitude in a result: deep random nets amplify rounding
_MOST_MEMORY = 12 << 30  # bytes of address space, for a model that did not become tiny

Module = TypeVar("Module", bound=nn.Module)
Call = Sequence[Any] | Mapping[str, Any]


class Verdict(Exception):
    """Any but a match: its name, and the reason."""


def _time_out(*_: object) -> None:
    raise TimeoutError("it is not small enough")


@contextlib.contextmanager
def natively() -> Iterator[None]:
    """What goes wrong in here is no fault of ch2o's, running out of time included."""
    signal.signal(signal.SIGXCPU, _time_out)
    try:
        yield
    except Exception as error:
        raise Verdict("skip", f"{type(error).__name__}: {error}") from error
    finally:
        signal.signal(signal.SIGXCPU, signal.SIG_DFL)


@torch.no_grad()
def randomise(model: Module) -> Module:
    """In evaluation mode, with activations near 1, and no bias, gain or statistic neutral."""
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if not weight.is_floating_point() or not weight.numel():
                continue
            if weight.ndim > 1:
                bound = 3 if isinstance(module, nn.Embedding) else 3 / weight[0].numel()
                weight.uniform_(-(bound**0.5), bound**0.5)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
        if getattr(module, "running_var", None) is not None:
            module.get_buffer("running_mean").normal_(0, 0.1)
            module.get_buffer("running_var").uniform_(0.5, 1)
    return model.eval()


def _called(function: Callable[..., Any], call: Call) -> Any:
    call = copy.deepcopy(call)
    return plain(function(**call) if isinstance(call, Mapping) else function(*call))


@torch.no_grad()
def compare(model: Callable[..., Any], calls: Sequence[Call], **options: Any) -> str:
    """Describe the graph, or raise a `Verdict`. PyTorch must accept the first two calls."""
    with natively():
        wanted = [_called(model, call) for call in calls[:2]]
    for call in calls[2:]:
        try:
            wanted.append(_called(model, call))
        except Exception as error:
            wanted.append(error)
    start = time.process_time()
    try:
        proto = ch2o.compile_model(model, calls[0], **options)
    except ch2o.CompileError as error:
        is_located = re.match(r"\S+:\d+: ", str(error))
        raise Verdict("refused" if is_located else "CRASH", str(error)) from None
    seconds = time.process_time() - start
    compiled = ch2o_runtime.load(proto, threads=1)
    pinned = ""
    for number, (call, want) in enumerate(zip(calls, wanted, strict=True)):
        try:
            got = _called(compiled, call)
        except ch2o_runtime.Error as error:
            if not isinstance(want, Exception):
                if not any(
                    f"pinned by {pin['source']}" in str(error) for pin in compiled.signature["pins"]
                ):
                    raise Verdict("WRONG", f"call {number} fails: {error}") from None
                pinned = f"call {number}: {error}"
            continue
        if isinstance(want, Exception):
            raise Verdict("WRONG", f"call {number} gives an answer, but PyTorch raises {want!r}")
        if found := problems(want, got, TOLERANCE):
            raise Verdict("WRONG", f"call {number}: {found[0]}")
    if pinned:
        raise Verdict("pinned", pinned)
    answered = sum(not isinstance(want, Exception) for want in wanted)
    return f"{answered} of {len(calls)} calls answered, {seconds:.1f} s of CPU to compile"


def _record(log: Path, name: str, verdict: str, note: str) -> None:
    with log.open("a") as file:
        print(json.dumps({"name": name, "verdict": verdict, "note": note}), file=file)
    print(f"{verdict:7} {name}: {note.partition(chr(10))[0][:200]}", flush=True)


def _run_apart(name: str, check: Callable[[], str], log: Path, seconds: int) -> None:
    if child := os.fork():
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            verdict = "slow" if status == -signal.SIGXCPU else "CRASH"
            _record(log, name, verdict, f"its process ended with status {status}")
        return
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 10))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.manual_seed(0)
    try:
        verdict, note = "match", check()
    except Verdict as found:
        verdict, note = found.args
    except Exception as error:
        verdict, note = "CRASH", f"{error}\n{traceback.format_exc()}"
    _record(log, name, verdict, note)
    os._exit(0)


def _verdicts(log: Path) -> dict[str, str]:
    """The latest for each model."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {entry["name"]: entry["verdict"] for entry in map(json.loads, lines)}


def main(
    description: str | None,
    checks: Mapping[str, Callable[[], str]],
    warm_up: Callable[[], object] = libraries.load,
) -> int:
    """Print a line for each check and a total, and give the exit status.

    `warm_up` runs before the forks. If it compiles a model, they need not parse its source again.
    """
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=Path, help="the file of verdicts, with their whole messages")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these, even if logged")
    parser.add_argument("--retry", action="store_true", help="also run the logged failures again")
    parser.add_argument("--seconds", type=int, default=90, help="of CPU for each model")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in checks]:
        sys.exit(f"unknown name {', '.join(unknown)}: choose from {', '.join(checks)}")
    done = {
        name
        for name, verdict in _verdicts(args.log).items()
        if verdict in ("match", "skip") or not args.retry
    }
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    warm_up()
    gc.freeze()
    for name in args.names or [name for name in checks if name not in done]:
        _run_apart(name, checks[name], args.log, args.seconds)
    counts = collections.Counter(_verdicts(args.log).values())
    skipped = counts.pop("skip", 0)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()), end=" ")
    print(f"of {counts.total()}; {skipped} more do not run in PyTorch itself")
    return int(bool(counts["WRONG"] or counts["CRASH"] or not counts["match"]))
