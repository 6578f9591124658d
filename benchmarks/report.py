"""Lays the measurements out as Markdown tables, and puts them in the docs."""

from __future__ import annotations

import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from chart import speed_up_chart

Rows = dict[str, dict[str, float]]
WAYS = "Chainer", "onnx-chainer", "hand-built", "no passes", "ch2o"


class Figures(NamedTuple):
    calls: dict[int, Rows]  # seconds by threads, workload and way
    compilers: Rows
    scaling: Rows


class Target(NamedTuple):
    measure: str
    value: float
    limit: float


def ratios(rows: Rows, way: str, other: str) -> list[float]:
    return [row[way] / row[other] for row in rows.values() if other in row]


def targets(figures: Figures) -> list[Target]:
    rows, compilers = figures.calls[1], figures.compilers
    by_hand = ratios(rows, "ch2o", "hand-built")
    found = [
        Target("Run time / hand-built, geometric mean", statistics.geometric_mean(by_hand), 1.05),
        Target("Run time / hand-built, worst", max(by_hand), 1.25),
    ]
    if traced := ratios(rows, "ch2o", "onnx-chainer"):
        found.append(Target("Run time / onnx-chainer's graph, worst", max(traced), 1.03))
    if "onnx-chainer" in compilers:
        ratio = compilers["ch2o"]["seconds"] / compilers["onnx-chainer"]["seconds"]
        found.append(Target("Time to compile and save ResNet-50 / onnx-chainer's", ratio, 1))
    if compilers:
        found.append(Target("Extra memory for that / the weights", compilers["ch2o"]["memory"], 3))
    for name, row in figures.scaling.items():
        found.append(Target(f"{name}, at 10 times the size", row["large"] / row["small"], 12))
    return found


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.{3 if seconds < 0.001 else 2}f}"


def call_table(rows: Rows) -> str:
    columns = [ratios(rows, "Chainer", "ch2o"), ratios(rows, "ch2o", "hand-built")]
    lines = [
        [f"`{name}`", *(milliseconds(row.get(way)) for way in WAYS), *(f"{r:.2f}" for r in pair)]
        for (name, row), *pair in zip(rows.items(), *columns)
    ]
    means = [f"{statistics.geometric_mean(column):.2f}" for column in columns]
    header = ["Milliseconds a call", *WAYS, "Chainer / ch2o", "ch2o / hand-built"]
    return table(header, [*lines, ["Geometric mean", *[""] * len(WAYS), *means]])


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "numpy", "chainer"))
    cpu = named[1] if named else platform.machine()
    python = platform.python_version()
    return f"Measured on {os.cpu_count()} cores of {cpu}, with Python {python}, {packages}."


def sections(figures: Figures) -> dict[str, str]:
    """By the name of their place in the docs."""
    results = [
        [measure, f"{value:.2f}" + " (missed)" * (value > limit), f"{limit:g}"]
        for measure, value, limit in targets(figures)
    ]
    parts = {
        "machine": machine(),
        "targets": table(["Ratio, on one thread", "Measured", "Target, at most"], results),
        "one thread": call_table(figures.calls[1]),
        "all cores": call_table(figures.calls[max(figures.calls)]),
    }
    if figures.compilers:
        costs = [
            [tool, f"{row['seconds']:.2f}", f"{row['memory']:.2f}"]
            for tool, row in figures.compilers.items()
        ]
        parts["compilers"] = table(["ResNet-50", "Seconds", "Extra peak memory / weights"], costs)
        growth = [
            [name, f"{row['size']:,}", milliseconds(row["small"]), milliseconds(row["large"])]
            for name, row in figures.scaling.items()
        ]
        parts["scaling"] = table(["", "Trips or layers", "Milliseconds", "At 10 times"], growth)
    return parts


def update_docs(figures: Figures, docs: Path) -> None:
    page = docs / "performance.md"
    text = page.read_text()
    for name, section in sections(figures).items():
        before, opening, rest = text.partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition("<!-- end -->")
        if not closing:
            raise SystemExit(f"{page} has no place marked <!-- {name} -->")
        text = f"{before}{opening}{section}\n{closing}{after}"
    page.write_text(text)
    (docs / "performance.svg").write_text(speed_up_chart(figures.calls[1]))
