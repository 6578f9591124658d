"""What a suite gives: Markdown tables for the docs, and the figures that must not get worse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    measure: str
    value: float
    least: float = 0
    most: float = float("inf")


class Report(NamedTuple):
    parts: dict[str, str]  # by the name of their place in the docs, or of their file there
    targets: Sequence[Target] = ()


def table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    def cell(value: str | float) -> str:
        return f"{value:.2f}" if isinstance(value, float) else str(value)

    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.{3 if seconds < 0.001 else 2 if seconds < 0.01 else 1}f}"


def chosen(names: Iterable[str], word: str) -> list[str]:
    """The workloads that have a word in their name."""
    if not (found := [name for name in names if word in name]):
        raise SystemExit(f"no workload has {word!r} in its name: there are {'; '.join(names)}")
    return found
