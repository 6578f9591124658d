"""Measures the figures of the manual. The exit status is 1 if one is worse than its target.

Each suite is a module with a function `report(word, rounds)`, and runs in a process of its own.
"""

from __future__ import annotations

import argparse
import concurrent.futures
import importlib
import multiprocessing
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from report import Report

DOCS = Path(__file__).resolve().parents[1] / "docs"
SUITES = """
    torch_forward generating quantizing wide narrow numpy_kernels scaling overhead training
""".split()


def _report(suite: str, word: str, rounds: int | None) -> Report:
    options = {"rounds": rounds} if rounds else {}
    return importlib.import_module(suite).report(word, **options)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    names = "onnxruntime", "numpy", "chainer", "torch", "transformers"
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    cpu = named[1] if named else platform.machine()
    python = platform.python_version()
    return f"Measured on {os.cpu_count()} cores of {cpu}, with Python {python}, {packages}."


def _update_docs(name: str, part: str) -> None:
    if name.endswith(".svg"):
        (DOCS / name).write_text(part, "utf-8")
        return
    for page in DOCS.glob("*.md"):
        before, opening, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition("<!-- end -->")
        if closing:
            page.write_text(f"{before}{opening}{part}\n{closing}{after}", "utf-8")
            return
    raise SystemExit(f"no page in {DOCS} has a place marked <!-- {name} -->")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("-k", default="", metavar="WORD", help="only workloads with this in the name")
    only.add_argument("--docs", action="store_true", help="also write the figures into docs/")
    parser.add_argument("--rounds", type=int, help="samples for each figure; default: the suite's")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be positive")

    # A suite's libraries read these when they are imported.
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})
    all_met = True
    for suite in options.suites or SUITES:
        print(f"measuring {suite}", file=sys.stderr)
        with concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as pool:
            parts, targets = pool.submit(_report, suite, options.k, options.rounds).result()
        print(*(part for name, part in parts.items() if not name.endswith(".svg")), sep="\n\n")
        for measure, value, least, most in targets:
            all_met &= (met := least <= value <= most)
            limit = f"at least {least:g}" if least else f"at most {most:g}"
            print(f"{'ok    ' if met else 'MISSED'} {measure}: {value:.3f}, {limit}", flush=True)
        for name, part in (parts | {"machine": _machine()}).items() if options.docs else ():
            _update_docs(name, part)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
