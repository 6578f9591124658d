#!/usr/bin/env python
"""Writes docs/support.md from the rule registry and the operator tests' table."""

from __future__ import annotations

import collections
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path

import ch2o.libraries.chainer  # noqa: F401  registers the rules
from ch2o.interpreter import registry

import chainer

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from chainer_rules import table  # noqa: E402

PAGE = ROOT / "docs" / "support.md"
INTRODUCTION = """\
# Chainer support

{functions} and {links} of Chainer {version} compile.
`python scripts/support_table.py` writes this page from the rule registry and from the table in
`tests/chainer_rules/tables/`. Each row of that table is compiled from one call, and compared with
native Chainer on that call and on others of different sizes.

| Column | Meaning |
|---|---|
| Compiled | *rule*: ch2o emits the nodes. *source*: it compiles Chainer's own Python, which calls functions that have rules. |
| Tested on | The dtypes of the comparison. For the few that onnxruntime has to compute in a narrower dtype, the compiler warns. |
| Gradient | *yes*: compared with Chainer's. *random*: compiled, but draws cannot be compared. *none*: Chainer has none either. |
"""  # noqa: E501


def markdown_table(header: list[str], lines: Iterable[list[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |" for cells in (header, *lines)]
    return "\n".join([rows[0], "|---" * len(header) + "|", *rows[1:]]) + "\n"


def style(name: str) -> str:
    target = table.target(name)
    if not isinstance(target, type):
        return "rule" if registry.definition_of(target) else "source"
    methods = [(owner, method) for owner in target.__mro__ for method in ("forward", "_call")]
    ruled = any(
        key in registry.MEMBERS or registry.definition_of(vars(key[0]).get(key[1]))
        for key in methods
        if key[0] not in chainer.Link.__mro__
    )
    return "rule" if ruled else "source"


def gradient(rows: list[table.Row]) -> str:
    reasons = sorted({row.gradient for row in rows if isinstance(row.gradient, str)})
    differentiated = [row for row in rows if row.gradient is True]
    if any(not row.random for row in differentiated):
        return "; ".join(["yes", *reasons])
    return "; ".join(reasons) or ("random" if differentiated else "none")


def describe(name: str, rows: list[table.Row]) -> list[str]:
    if not rows:
        return [f"`{name}`", style(name), f"see `{table.tested_elsewhere()[name]}`", "not compared"]
    dtypes = sorted({dtype for row in rows for dtype in row.dtypes})
    return [f"`{name}`", style(name), ", ".join(dtypes), gradient(rows)]


def family_sections(prefix: str, covering: dict[str, list[table.Row]]) -> list[str]:
    families = collections.defaultdict(list)
    for name in table.public(prefix):
        if name in covering:
            families[inspect.getmodule(table.target(name)).__name__.split(".")[2]].append(name)
    header = ["Name", "Compiled", "Tested on", "Gradient"]
    return [
        f"### {family}\n\n" + markdown_table(header, (describe(n, covering[n]) for n in names))
        for family, names in sorted(families.items())
    ]


def variable_section() -> str:
    members = {True: [], False: []}
    for (owner, name), (_, definition) in sorted(registry.MEMBERS.items(), key=lambda e: e[0][1]):
        if owner is chainer.Variable:
            never_returns = definition.function.__annotations__.get("return") == "NoReturn"
            members[never_returns].append(f"`{name}`")
    return (
        f"## Variable\n\nThese compile: {', '.join(members[False])}.\n\n"
        "These are errors in Chainer too, or are refused because a graph holds only a Variable's "
        f"array, on the device that the runtime chooses: {', '.join(members[True])}.\n"
    )


def page() -> str:
    covering = collections.defaultdict(list, {name: [] for name in table.tested_elsewhere()})
    for row in table.rows().values():
        for name in row.covers:
            covering[name].append(row)

    def share(prefix: str, what: str) -> str:
        names = table.public(prefix)
        return f"{sum(name in covering for name in names)} of the {len(names)} {what}"

    def reasons(title: str, heading: str, notes: dict[str, str]) -> str:
        lines = ([f"`{name}`", text] for name, text in sorted(notes.items()))
        return f"## {title}\n\n" + markdown_table(["Name", heading], lines)

    counts = {"functions": share("F", "functions"), "links": share("L", "links")}
    sections = [
        INTRODUCTION.format(**counts, version=chainer.__version__),
        reasons("Refused", "Why", table.refused()),
        reasons("Limits", "Limit", table.limits()),
        "## Functions\n",
        *family_sections("F", covering),
        "## Links\n",
        *family_sections("L", covering),
        variable_section(),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
