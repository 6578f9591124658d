"""Measures ch2o against Chainer, hand-built ONNX graphs and onnx-chainer, in one run.

It needs the `zoo` extra. onnx-chainer gets an environment of its own in build/, if a Python 3.7 is
found. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import report

HERE = Path(__file__).resolve().parent
ONNX_CHAINER_NEEDS = "numpy==1.19.5 onnx==1.6.0 protobuf==3.20.3 chainer==7.8.1 chainercv2==0.0.62"
COMPILATIONS = 3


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


def measure(word: str, rounds: int) -> report.Figures:
    pythons: dict[str, object] = dict.fromkeys(["ch2o", "ch2o, SerializeToString"], sys.executable)
    with tempfile.TemporaryDirectory() as exports:
        if python := onnx_chainer_python():
            pythons["onnx-chainer"] = python
            measured("exporting.py", "all", exports, word, python=python)
        options = "-k", word, "--rounds", rounds, "--exports", exports
        calls = {
            threads: measured("inference.py", *options, "--threads", threads, threads=threads)
            for threads in sorted({1, os.cpu_count() or 1})
        }
    if word:
        return report.Figures(calls, {}, {})
    return report.Figures(calls, compile_costs(pythons), measured("scaling.py"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    only = parser.add_mutually_exclusive_group()
    only.add_argument("-k", default="", metavar="WORD", help="only workloads with this in the name")
    only.add_argument("--docs", action="store_true", help="also update docs/performance.md")
    parser.add_argument("--rounds", type=int, default=19, help="samples for each figure")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    figures = measure(options.k, options.rounds)
    print(*report.sections(figures).values(), sep="\n\n")
    if options.docs:
        report.update_docs(figures, HERE.parent / "docs")
    return 0 if all(target.value <= target.limit for target in report.targets(figures)) else 1


if __name__ == "__main__":
    sys.exit(main())
