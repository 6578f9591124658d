"""What `ch2o.verify` found."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Literal

from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import Comparison, array_of
from ch2o.testing.native import Arguments

_SHOWN_OUTPUTS = 8


@dataclasses.dataclass
class CallReport:
    """One call.

    It is "rejected" if the graph fails where Python answers, and "skipped" if it is a generated
    one that proves nothing either way.
    """

    label: str
    inputs: str
    status: Literal["match", "mismatch", "rejected", "skipped"]
    outputs: list[Comparison] = dataclasses.field(default_factory=list)
    note: str = ""
    divergence: str | None = None

    @property
    def ok(self) -> bool:
        return self.status in ("match", "skipped")

    def __str__(self) -> str:
        errors = [each.error for each in self.outputs if each.error is not None]
        verdict = self.status if self.ok else self.status.upper()
        if self.status == "match" and errors:
            verdict += f", largest error {max(errors):.2g}"
        wrong = [f"{each.where}: {each.problem}" for each in self.outputs if each.problem]
        if len(wrong) > _SHOWN_OUTPUTS:
            wrong[_SHOWN_OUTPUTS:] = [f"... and {len(wrong) - _SHOWN_OUTPUTS} more outputs"]
        details = [*wrong, self.note, self.divergence and f"first diverges at {self.divergence}"]
        return "\n    ".join([f"{self.label} ({self.inputs}): {verdict}", *filter(None, details)])


@dataclasses.dataclass
class Deviation:
    """How far quantising moves one part of a call's result. `error` is the largest difference."""

    label: str
    where: str
    error: float | None
    text: str
    ok: bool = True

    def __str__(self) -> str:
        return f"{self.label}, {self.where}: {'' if self.ok else 'FAILED, '}{self.text}"


@dataclasses.dataclass
class Report:
    """True if every call is `ok`. `unreached` lists the branches that no input entered.

    For a quantised graph, the calls are those of its float one, and `quantization` is the rest.
    """

    calls: list[CallReport]
    unreached: list[str]
    random: bool
    quantization: list[Deviation] = dataclasses.field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(call.ok for call in self.calls) and all(x.ok for x in self.quantization)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = list(map(str, self.calls))
        if self.random:
            lines.append("the model draws random numbers: what varies is compared in distribution")
        lines += [f"no input reached {branch}" for branch in self.unreached]
        if self.quantization:
            worst_first = sorted(self.quantization, key=lambda each: each.ok)
            lines.append("that is the graph before quantising, which adds:")
            lines += [f"    {each}" for each in worst_first[:_SHOWN_OUTPUTS]]
            if (more := len(worst_first) - _SHOWN_OUTPUTS) > 0:
                lines.append(f"    ... and {more} more outputs")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, object]:
        return {"ok": self.ok, **dataclasses.asdict(self)}


class VerificationError(Exception):
    """A graph does not give what the Python code gives."""

    __module__ = "ch2o"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"the graph does not match native execution\n{self.report}"


def describe_inputs(inputs: Arguments) -> str:
    if isinstance(inputs, Mapping):
        return ", ".join(f"{name}={_describe(value)}" for name, value in inputs.items())
    return ", ".join(map(_describe, inputs))


def _describe(value: PyValue) -> str:
    if (array := array_of(value)) is not None:
        return f"{array.dtype}[{','.join(map(str, array.shape))}]"
    if isinstance(value, list | tuple):
        return f"[{describe_inputs(value) if len(value) < 5 else f'{len(value)} items'}]"
    if isinstance(value, Mapping):
        return f"{{{describe_inputs(value)}}}"
    if isinstance(value, float):
        return f"{value:.4g}"
    return repr(value) if isinstance(value, str | int | None) else type(value).__name__
