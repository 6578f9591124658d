"""The commands that use compiled files: `check`, `run` and `inspect`. They need no framework."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import ch2o_runtime
from ch2o.backend import saving
from ch2o.cli import description
from ch2o.cli.console import Failure, Outcome, UsageError, check_output, count, step
from ch2o.cli.inputs import Reader
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import flatten
from ch2o.testing.replay import Replay, find_cases, replay
from ch2o.testing.runtimes import OTHER_RUNTIMES, Worker

import numpy as np

_SHOWN_ELEMENTS = 200


def check_command(options: argparse.Namespace) -> Outcome:
    cases = []
    for folder in map(Path, options.folders):
        if not folder.is_dir():
            raise Failure(f"{folder} is not a folder")
        if not (found := find_cases(folder)):
            raise Failure(f"{folder} holds no test case: there is no model.onnx in or below it")
        cases += found
    if options.runtime not in (known := ["onnxruntime", *OTHER_RUNTIMES]):
        raise UsageError(f"--runtime must be {' or '.join(known)}, not {options.runtime!r}")
    with step(f"checking {count(len(cases), 'case')}"), contextlib.ExitStack() as scope:
        worker = None
        if options.runtime in OTHER_RUNTIMES:
            worker = scope.enter_context(contextlib.closing(Worker(options.runtime)))
        replays = [
            replay(case, options.tolerance, options.timeout, worker=worker) for case in cases
        ]
    failed = sum(bool(each.problems) for each in replays)
    lines = [*map(_verdict, replays), f"{len(replays) - failed} passed, {failed} failed"]
    return Outcome("\n".join(lines), {"cases": list(map(dataclasses.asdict, replays))}, not failed)


def _verdict(result: Replay) -> str:
    if result.problems:
        return "\n     ".join([f"FAIL {result.case}", *result.problems])
    notes = [count(result.data_sets, "data set"), f"largest error {result.largest_error:.2g}"]
    if result.must_fail:
        notes.append(f"fails as it should on {count(result.must_fail, 'call')}")
    if result.random_outputs:
        notes.append(f"only the types of {', '.join(result.random_outputs)}, which are random")
    return f"ok   {result.case}: {', '.join(notes)}"


def run_command(options: argparse.Namespace) -> Outcome:
    reader = Reader()
    calls = [reader.call(texts) for texts in options.inputs or [[]]]
    if options.output is not None and os.path.exists(options.output):
        data = saving.data_files(options.model)
        check_output(options.output, options.model, *data, *reader.files)
    with step(f"running {options.model}"):
        model = ch2o_runtime.load(options.model, threads=options.threads, timeout=options.timeout)
        results = [model(*each.positional, **each.named) for each in calls]
    labelled = list(flatten(results[0]) if len(results) == 1 else flatten(results, "call"))
    lines = [f"{where}: {_shown(value)}" for where, value in labelled]
    if options.output is not None:
        _write_npz(Path(options.output), labelled)
        lines.append(f"wrote {options.output}")
    return Outcome("\n".join(lines), {"results": _jsonable(results) if options.json else None})


def _shown(value: PyValue) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    elements = np.array2string(value, threshold=_SHOWN_ELEMENTS, precision=6)
    return f"{value.dtype}{list(value.shape)}\n{elements}"


def _jsonable(value: PyValue) -> PyValue:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.tolist()}
    if isinstance(value, Mapping):
        return dict(zip(_distinct(value, str, repr), map(_jsonable, value.values())))
    return list(map(_jsonable, value)) if isinstance(value, list | tuple) else value


def _distinct(
    keys: Collection[PyValue], short: Callable[[PyValue], str], exact: Callable[[PyValue], str]
) -> list[str]:
    """Short names for some keys, unless two would be the same, as those of 1 and "1" are."""
    names = list(map(short, keys))
    return names if len(set(names)) == len(names) else list(map(exact, keys))


def _write_npz(path: Path, labelled: list[tuple[str, PyValue]]) -> None:
    kept = {at: value for at, value in labelled if value is not None}
    names = _distinct(kept, lambda at: re.sub(r"\['?(.*?)'?\]", r".\1", at), str)
    arrays = dict(zip(names, kept.values()))
    with saving.staging(path) as folder:
        with open(folder / path.name, "wb") as stream:
            np.savez(stream, **arrays)
        saving.publish(folder / path.name, path)


def inspect_command(options: argparse.Namespace) -> Outcome:
    summary = description.summarize(saving.read(options.model, with_weights=False))
    lines = description.signature_lines(summary["signature"])
    return Outcome("\n".join(lines + description.graph_lines(summary)), summary)
