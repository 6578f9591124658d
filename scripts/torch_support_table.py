#!/usr/bin/env python
"""Rewrites the support table of docs/pytorch.md, from the rules and from their tests."""

from __future__ import annotations

import collections
import re
import sys
from pathlib import Path

import ch2o.libraries
from ch2o.interpreter import registry

import torch

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "pytorch.md"
sys.path.insert(0, str(ROOT / "tests"))

from pytorch.opinfo_exceptions import NO_RULE  # noqa: E402


def operators() -> dict[str, set[str]]:
    """The public names that have a definition, by the module of `libraries/torch` that gives it."""
    ch2o.libraries.load()
    from ch2o.libraries.torch import private, rules

    found = collections.defaultdict(set)
    for name in {*private.function_names(), *dir(torch.Tensor)}:
        own = rules.RULES.get(name)
        if own is None:
            targets = [*private.functions_named(name), getattr(torch.Tensor, name, None)]
            own = next(filter(None, map(registry.definition_of, targets)), None)
        function = own and getattr(own.function, "func", own.function)
        subject = getattr(function, "__module__", "").rpartition(".")[2]
        is_twin = name.endswith("_copy") and subject == "shapes"
        if subject in SUBJECTS and name[0] != "_" and not is_twin and name not in REFUSING:
            found[subject].add(re.sub(r"^(fft|linalg|special)_", r"\1.", name))
    return found


REFUSING = ("bfloat16", "cuda")  # their rules only say why not
SUBJECTS = {
    "attributes": "Inspection",
    "conversion": "Conversion",
    "creation": "Creation",
    "shapes": "Views",
    "arranging": "Joining and rearranging",
    "indexing": "Indexing",
    "gathering": "Gathering and scattering",
    "elementwise": "Elementwise",
    "reductions": "Reductions",
    "sorting": "Sorting and counting",
    "products": "Products and distances",
    "linalg": "Linear algebra",
    "decompositions": "Decompositions",
    "fourier": "Fourier transforms",
    "convolution": "Convolution",
    "pooling": "Pooling",
    "normalization": "Normalisation",
    "attention": "Attention",
    "resampling": "Resampling",
    "recurrent": "Recurrent layers",
    "activations": "Activations",
    "losses": "Losses",
    "random": "Random draws",
}


def table(header: str, rows: dict[str, set[str]]) -> str:
    cells = {key: " ".join(f"`{name}`" for name in sorted(names)) for key, names in rows.items()}
    lines = [f"| {key} | {names} |" for key, names in cells.items()]
    return "\n".join([f"| {header} | Operators |", "|---|---|", *lines])


def page() -> str:
    found, lacking = operators(), collections.defaultdict(set)
    for name, reason in NO_RULE.items():
        lacking[reason[0].upper() + reason[1:]].add(name)
    supported = {title: found[key] for key, title in SUBJECTS.items() if key in found}
    count = f"{sum(map(len, found.values()))} names have a rule."
    text = "\n\n".join([count, table("Subject", supported), table("Without a rule", lacking)])
    pattern = r"(?s)(<!-- operators -->\n).*(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
