"""Compares the graphs of random programs with CPython. Run it to try many: see `--help`.

A family of programs is a module in this folder, which defines:

    source(seed)   the text of a module that defines `program`: a function, or a callable object
    calls(seed)    a list of lists of arguments; the first is also the example to compile with

and, where the default does not suit it:

    TOLERANCE                          for floats, relative to an array's largest; 0 by default
    run_natively(program, arguments)   the reference result, in arrays and plain containers
    differences(want, got)             what differs between two results, as a list of sentences
    is_excused(raised, failed)         whether the manual lets only one side fail; the other is None

Only ch2o's public API is used, so that an older checkout on PYTHONPATH can be judged too.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import copy
import functools
import importlib
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np
import onnx

FAMILIES = ["aliases", "arrays", "objects", "statements"]  # the default: they need no framework
VERDICTS = ("match", "refused", "wrong", "crash")
_MOST_CPU_SECONDS, _MOST_SECONDS = 60, 600  # for one program


def family_named(name):
    return importlib.import_module(f"fuzzing.{name}")


def judge(name, seed, **options):
    """One of VERDICTS, and the reason. One seed in four is also compiled without the passes."""
    family = family_named(name)
    modes = (False, True) if seed % 4 == 0 else (True,)
    return judge_source(family.source(seed), family.calls(seed), family, modes, **options)


def judge_source(text, calls, family=None, modes=(True,), **options):
    """As `judge`, for any program. `modes` are the values of `optimize` to try with `options`."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        path = Path(folder, "generated.py")
        path.write_text(text)
        trial = _Trial(family, path, calls, warned)
        try:
            for optimize in modes:
                example = copy.deepcopy(calls[0])
                proto = ch2o.compile_model(trial.load(), example, optimize=optimize, **options)
                onnx.checker.check_model(proto, full_check=True)
                if fault := trial.compare(ch2o_runtime.load(proto, threads=1)):
                    return "wrong", f"with optimize={optimize}, {fault}"
        except ch2o.CompileError as error:
            return trial.judge_refusal(error)
        except Exception:
            return "crash", traceback.format_exc(-3)
    return "match", ""


class _Trial:
    def __init__(self, family, path, calls, warned):
        self.path, self.calls, self.warned = path, calls, warned
        by_default = functools.partial(differences, tolerance=getattr(family, "TOLERANCE", 0))
        self.differences = getattr(family, "differences", by_default)
        self.run_natively = getattr(family, "run_natively", _call)
        self.is_excused = getattr(family, "is_excused", lambda raised, failed: False)

    def load(self, history=()):
        """A new copy of the program, in the state that the calls in `history` leave."""
        program = runpy.run_path(str(self.path))["program"]
        for arguments in history:
            self.natively(program, arguments)
        return program

    def natively(self, program, arguments):
        return _outcome(functools.partial(self.run_natively, program), arguments, Exception)

    def compare(self, compiled):
        """The first difference between the graph and Python, if there is one."""
        program, history = self.load(), []
        for i, arguments in enumerate(self.calls):
            if i and _breaks_a_pin(compiled, arguments):
                continue
            want, raised = self.natively(program, arguments)
            got, failed = _outcome(
                functools.partial(_call, compiled), arguments, ch2o_runtime.Error
            )
            if raised is None and failed is None:
                if found := self.differences(want, got):
                    return f"call {i}: {found[0]}"
            elif raised is None or failed is None:
                if not self.is_excused(raised, failed) and not self.was_announced(failed):
                    return f"call {i}: Python raises {raised!r} and the graph {failed!r}"
                if failed is None and compiled.get_states():
                    break  # the graph's state has moved on to where Python's cannot follow
            if failed is None:
                history.append(arguments)
            else:
                program = self.load(history)  # a failed run leaves the graph's state as it was
        return None

    def was_announced(self, failed):
        """Whether compiling warned that such a run would fail."""
        cases = [str(each.message).partition("a run fails if ")[2] for each in self.warned]
        return any(case and case in str(failed) for case in cases)

    def judge_refusal(self, error):
        text = str(error)
        if self.path.name not in text or "cannot be compiled with these arguments" in text:
            return "crash", text + "".join(traceback.format_exception(error.__cause__, limit=-3))
        if "Python would raise it too" in text:
            if any(self.natively(self.load(), each)[1] is None for each in self.calls):
                return "wrong", f"Python does not always raise: {text}"
        return "refused", text


def _call(function, arguments):
    return function(*arguments)


def _outcome(run, arguments, failures):
    try:
        with np.errstate(all="ignore"):
            return run(copy.deepcopy(arguments)), None
    except failures as error:
        return None, error


def _breaks_a_pin(compiled, arguments):
    if not compiled.signature["pins"]:
        return False
    bind = functools.partial(_call, compiled.graph_inputs)
    return _outcome(bind, arguments, ch2o_runtime.Error)[1] is not None


def differences(want, got, tolerance=0, where="result"):
    """What differs in structure, dtype, shape or value. NaN equals NaN."""
    if isinstance(want, dict) and isinstance(got, dict) and list(want) == list(got):
        parts = [(key, want[key], got[key]) for key in want]
    elif any(isinstance(want, cls) and isinstance(got, cls) for cls in (list, tuple)):
        if len(want) != len(got):
            return [f"{where}: expected {len(want)} items, got {len(got)}: {want!r}, {got!r}"]
        parts = list(zip(range(len(want)), want, got))
    elif _agree(want, got, tolerance):
        return []
    else:
        return [f"{where}: expected {want!r}, got {got!r}"]
    return [d for key, a, b in parts for d in differences(a, b, tolerance, f"{where}[{key!r}]")]


def _agree(want, got, tolerance):
    if not all(isinstance(each, np.ndarray | np.generic | int | float) for each in (want, got)):
        return type(want) is type(got) and isinstance(want, str | None) and want == got
    want, got = np.asarray(want), np.asarray(got)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(want, got)
    tolerance = max(tolerance, 8 * float(np.finfo(want.dtype).eps))
    want, got = want.astype(np.float64), got.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) or 1
    with np.errstate(all="ignore"):
        return np.allclose(got, want, 0, tolerance * scale, equal_nan=True)


def _judge_in_time(name, seed, options):
    """These signals end the process, even where it hangs inside onnxruntime."""
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    signal.alarm(_MOST_SECONDS)
    return judge(name, seed, **options)


def _work_through(jobs, report, options):
    """Judge programs in another process, and start a new one whenever that dies."""
    context = multiprocessing.get_context("spawn")
    while jobs:
        with concurrent.futures.ProcessPoolExecutor(1, context) as worker:
            for job in _taken_from(jobs):
                try:
                    report(*job, *worker.submit(_judge_in_time, *job, options).result())
                except concurrent.futures.BrokenExecutor:
                    report(*job, "crash", "the process died, or did not finish in time")
                    break


def _taken_from(jobs):
    with contextlib.suppress(IndexError):  # another thread may take the last one
        while True:
            yield jobs.popleft()


def main():
    parser = argparse.ArgumentParser(description="Compare random programs with CPython.")
    parser.add_argument("count", type=int, nargs="?", default=5000, help="of each family")
    parser.add_argument(
        "--family", action="append", help=f"a module of tests/fuzzing (default: {FAMILIES})"
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--target", help="as for compile_model, such as portable")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", action="store_true", help="print programs and refusals too")
    options = parser.parse_args()
    counts = {name: collections.Counter() for name in options.family or FAMILIES}
    for name in counts:
        if not Path(__file__).with_name(f"{name}.py").is_file():
            parser.error(f"there is no family {name!r}")
    seeds = range(options.first, options.first + options.count)
    jobs = collections.deque((name, seed) for name in counts for seed in seeds)

    def report(name, seed, verdict, reason):
        counts[name][verdict] += 1
        if options.show:
            print(family_named(name).source(seed))
        if options.show or verdict in ("wrong", "crash"):
            print(f"{name} {seed}: {verdict}: {reason}", flush=True)

    with concurrent.futures.ThreadPoolExecutor(options.jobs) as threads:
        try:
            work = _work_through, jobs, report, {"target": options.target} if options.target else {}
            for lane in [threads.submit(*work) for _ in range(options.jobs)]:
                lane.result()
        finally:
            jobs.clear()
    for name, count in counts.items():
        print(f"{name}:", ", ".join(f"{count[verdict]} {verdict}" for verdict in VERDICTS))
    return any(count["wrong"] or count["crash"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
