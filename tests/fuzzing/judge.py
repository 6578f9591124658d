"""Compares a random program's graphs with CPython. Run it to try many: see `--help`."""

import argparse
import collections
import copy
import multiprocessing
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems

import onnx

from fuzzing import programs


def _outcome(function, arguments, failures):
    try:
        return plain(function(*copy.deepcopy(arguments))), None
    except failures as error:
        return None, error


def judge(seed):
    """Gives "match", "refused", "wrong" or "crash", and the reason."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"program_{seed}.py")
        path.write_text(programs.source(seed))
        function, calls = runpy.run_path(str(path))["program"], programs.calls(seed)
        try:
            for optimize in (False, True):
                proto = ch2o.compile_model(function, copy.deepcopy(calls[0]), optimize=optimize)
                onnx.checker.check_model(proto, full_check=True)
                if fault := _compare(function, ch2o_runtime.load(proto, threads=1), calls):
                    return "wrong", f"with optimize={optimize}, {fault}"
        except ch2o.CompileError as error:
            return _judge_refusal(error, function, calls, path.name)
        except Exception:
            return "crash", traceback.format_exc(-3)
    return "match", ""


def _judge_refusal(error, function, calls, file):
    text = str(error)
    if file not in text or "cannot be compiled with these arguments" in text:
        return "crash", text + "".join(traceback.format_exception(error.__cause__, limit=-3))
    if "the model raises" in text and any(not _outcome(function, c, Exception)[1] for c in calls):
        return "wrong", f"Python does not always raise: {text}"
    return "refused", text


def _compare(function, compiled, calls):
    for i, arguments in enumerate(calls):
        want, raised = _outcome(function, arguments, Exception)
        got, failed = _outcome(compiled, arguments, ch2o_runtime.Error)
        if bool(raised) != bool(failed):
            return f"call {i}: Python raises {raised!r} and the graph {failed!r}"
        if not raised and (found := problems(want, got, 0)):
            return f"call {i}: {found[0]}"
    return None


def _judged(seed):
    return seed, *judge(seed)


def main():
    parser = argparse.ArgumentParser(description="Compare random programs with CPython.")
    parser.add_argument("count", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=None)
    parser.add_argument("--show", action="store_true", help="print programs and refusals too")
    options = parser.parse_args()
    counts = collections.Counter()
    with multiprocessing.Pool(options.jobs) as pool:
        seeds = range(options.first, options.first + options.count)
        for seed, verdict, reason in pool.imap_unordered(_judged, seeds):
            counts[verdict] += 1
            if options.show:
                print(programs.source(seed))
            if options.show or verdict in ("wrong", "crash"):
                print(f"seed {seed}: {verdict}: {reason}", flush=True)
    print(", ".join(f"{counts[each]} {each}" for each in ("match", "refused", "wrong", "crash")))
    return bool(counts["wrong"] or counts["crash"])


if __name__ == "__main__":
    sys.exit(main())
