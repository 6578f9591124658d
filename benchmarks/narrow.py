"""Chainer models, most of them narrow, against Chainer, hand-built graphs and onnx-chainer.

It needs the `zoo` extra. onnx-chainer gets an environment of its own in build/, if a Python 3.7 is
found.
"""

from __future__ import annotations

import glob
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from chart import speed_up_chart
from report import Report, Target, milliseconds, table

HERE = Path(__file__).resolve().parent
ONNX_CHAINER_NEEDS = "numpy==1.19.5 onnx==1.6.0 protobuf==3.20.3 chainer==7.8.1 chainercv2==0.0.62"
COMPILATIONS = 3
WAYS = "Chainer", "onnx-chainer", "hand-built", "no passes", "ch2o"
Rows = dict[str, dict[str, float]]  # seconds by workload and way


def measured(script: str, *args: object, python: object = sys.executable, threads: int = 1) -> Any:
    """What a script prints, in a fresh process."""
    limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}
    command = [str(word) for word in (python, HERE / script, *args)]
    done = subprocess.run(command, env=os.environ | limits, stdout=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(f"{script} failed with status {done.returncode}")
    return json.loads(done.stdout)


def onnx_chainer_python() -> Path | None:
    folder = HERE.parent / "build" / "onnx-chainer"
    python = folder / "bin" / "python"
    if python.exists() and _succeeds(python, "-c", "import onnx_chainer, chainercv2"):
        return python
    pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
    for base in filter(
        shutil.which, [*glob.glob(f"{pyenv}/versions/3.7.*/bin/python"), "python3.7"]
    ):
        print(f"installing onnx-chainer in {folder}", file=sys.stderr)
        if _succeeds(base, "-m", "venv", "--clear", folder):
            if _succeeds(python, "-m", "pip", "install", *ONNX_CHAINER_NEEDS.split()):
                return python
    print("leaving out onnx-chainer: no Python 3.7 could install it", file=sys.stderr)
    return None


def _succeeds(*command: object) -> bool:
    return not subprocess.run(list(map(str, command)), capture_output=True).returncode


def compile_costs(pythons: dict[str, object]) -> dict[str, dict[str, float]]:
    print("timing the compilers", file=sys.stderr)
    runs = [
        {
            tool: measured("exporting.py", "cost", tool, python=each)
            for tool, each in pythons.items()
        }
        for _ in range(COMPILATIONS)
    ]
    return {
        tool: {key: min(run[tool][key] for run in runs) for key in runs[0][tool]}
        for tool in pythons
    }


def ratios(rows: Rows, way: str, other: str) -> list[float]:
    return [row[way] / row[other] for row in rows.values() if other in row]


def call_table(rows: Rows) -> str:
    columns = [ratios(rows, "Chainer", "ch2o"), ratios(rows, "ch2o", "hand-built")]
    lines = [
        [f"`{name}`", *(milliseconds(row.get(way)) for way in WAYS), *(f"{r:.2f}" for r in pair)]
        for (name, row), *pair in zip(rows.items(), *columns)
    ]
    means = [f"{statistics.geometric_mean(column):.2f}" for column in columns]
    header = ["Milliseconds a call", *WAYS, "Chainer / ch2o", "ch2o / hand-built"]
    return table(header, [*lines, ["Geometric mean", *[""] * len(WAYS), *means]])


def report(word: str, rounds: int = 9) -> Report:
    pythons: dict[str, object] = dict.fromkeys(["ch2o", "ch2o, SerializeToString"], sys.executable)
    with tempfile.TemporaryDirectory() as exports:
        if python := onnx_chainer_python():
            pythons["onnx-chainer"] = python
            measured("exporting.py", "all", exports, word, python=python)
        options = "-k", word, "--rounds", rounds, "--exports", exports
        one, every = (
            measured("inference.py", *options, "--threads", threads, threads=threads)
            for threads in (1, os.cpu_count() or 1)
        )
    parts = {"one thread": call_table(one), "all cores": call_table(every)}
    parts["performance.svg"] = speed_up_chart(one)
    by_hand = ratios(one, "ch2o", "hand-built")
    targets = [
        Target("time / hand-built, geometric mean", statistics.geometric_mean(by_hand), most=1.05),
        Target("time / hand-built, worst", max(by_hand), most=1.25),
    ]
    if traced := ratios(one, "ch2o", "onnx-chainer"):
        targets.append(Target("time / onnx-chainer's graph, worst", max(traced), most=1.03))
    if not word:
        costs = compile_costs(pythons)
        rows = [[tool, row["seconds"], row["memory"]] for tool, row in costs.items()]
        parts["compilers"] = table(["ResNet-50", "Seconds", "Extra peak memory / weights"], rows)
        targets.append(Target("memory to compile / the weights", costs["ch2o"]["memory"], most=3))
        if "onnx-chainer" in costs:
            ratio = costs["ch2o"]["seconds"] / costs["onnx-chainer"]["seconds"]
            targets.append(Target("time to compile and save / onnx-chainer's", ratio, most=1))
    return Report(parts, targets)
