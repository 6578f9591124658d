"""`ch2o profile`: the time of a run by source line, from onnxruntime's profiler.

The profiler gives a span for each run of a node, and for each pass through a graph. They nest:

    Loop                 m.py:8    |------------------------|
      a pass                        |---------|  |---------|
        MatMul           m.py:9      |----|       |----|

A node's own time is its span less those inside it, so a loop's line gets only the work between its
trips. What a pass spends outside its nodes is mostly the profiler's own, and goes to no line.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import ch2o_runtime
from ch2o.backend import saving
from ch2o.cli.console import Failure, Outcome, count, step
from ch2o.cli.inputs import Call, Reader
from ch2o.pyvalue import PyValue
from ch2o_runtime import sessions
from ch2o_runtime.errors import split_node_name

import onnx

_NO_LINE = "(no line)"
_SHOWN_LINES, _SHOWN_OPERATORS = 20, 3


@dataclasses.dataclass
class _Span:
    name: str
    operator: str | None  # None for a pass through a graph
    start: int  # microseconds
    end: int
    own: int


@dataclasses.dataclass
class _Line:
    place: str
    nodes_run: int = 0
    microseconds: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


def profile_command(options: argparse.Namespace) -> Outcome:
    reader = Reader()
    calls = [reader.call(texts) for texts in options.inputs or [[]]]
    with step(f"profiling {options.model}"), tempfile.TemporaryDirectory() as folder:
        seconds = _second_round(_load(options), calls)
        spans, optimized = _record(options, calls, Path(folder))
        original = saving.read(options.model, with_weights=False).graph
    places = dict(_places(optimized, _origins(original), ""))
    lines: dict[str, _Line] = {}
    for span, enclosing in _with_enclosing(spans):
        if span.operator is not None:
            place = places.get((enclosing, span.name), _NO_LINE)
            line = lines.setdefault(place, _Line(place))
            line.nodes_run += 1
            line.microseconds[span.operator] += span.own
    return _report(sorted(lines.values(), key=lambda line: -line.microseconds.total()), seconds)


def _load(options: argparse.Namespace, **settings: PyValue) -> ch2o_runtime.Model:
    return ch2o_runtime.load(
        options.model, threads=options.threads, timeout=options.timeout, **settings
    )


def _second_round(model: ch2o_runtime.Model, calls: Sequence[Call]) -> float:
    """Make the calls twice, since the first time allocates memory, and give the last seconds."""
    for _ in range(2):
        model.reset_states()
        started = time.perf_counter()
        for call in calls:
            model(*call.positional, **call.named)
    return time.perf_counter() - started


def _record(
    options: argparse.Namespace, calls: Sequence[Call], folder: Path
) -> tuple[list[_Span], onnx.GraphProto]:
    """The spans of the calls, and the graph as onnxruntime has rewritten it."""
    settings = sessions.options_from(
        {
            "log_severity_level": sessions.ONLY_FATAL,
            "enable_profiling": True,
            "profile_file_prefix": str(folder / "spans"),
            "optimized_model_filepath": str(optimized := folder / "optimized.onnx"),
        }
    )
    settings.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "w"
    )
    _second_round(model := _load(options, session_options=settings), calls)
    with open(model.session.end_profiling(), encoding="utf-8", errors="replace") as stream:
        events = [json.loads(line.rstrip(",\n")) for line in stream if line.startswith("{")]
    spans = [
        _Span(
            each["name"].removesuffix("_kernel_time"),
            each["args"].get("op_name"),
            each["ts"],
            each["ts"] + each["dur"],
            each["dur"],
        )
        for each in events
    ]
    # A span is written when it ends, so a call's come before the call's own.
    ends = [i for i, span in enumerate(spans) if span.name == "model_run"]
    if len(ends) < 2 * len(calls):
        raise Failure("the run has more nodes than onnxruntime's profiler records: try less input")
    return spans[ends[len(calls) - 1] + 1 :], saving.read(optimized, with_weights=False).graph


def _with_enclosing(spans: list[_Span]) -> Iterator[tuple[_Span, str]]:
    """Each span with its own time, and the name of the `If` or `Loop` that it ran in."""
    opened: list[tuple[_Span, str]] = []
    found = []
    for span in reversed(spans):
        while opened and not _holds(opened[-1][0], span):
            opened.pop()
        enclosing = ""
        if opened:
            outer, enclosing = opened[-1]
            outer.own -= span.end - span.start
            enclosing = enclosing if outer.operator is None else outer.name
        found.append((span, enclosing))
        opened.append((span, enclosing))
    return reversed(found)


def _holds(outer: _Span, inner: _Span) -> bool:
    """Of two spans, the inner of which ended first. Times are rounded, so kinds settle ties."""
    if outer.operator is None:
        return inner.start >= outer.start and inner.name != outer.name
    is_pass = inner.operator is None
    return inner.start >= outer.start and is_pass and outer.operator in ("If", "Loop", "Scan")


def _place(node: onnx.NodeProto) -> str | None:
    parts = split_node_name(node.name)
    return parts and parts[1]


def _origins(graph: onnx.GraphProto) -> dict[str, str]:
    """The source line of each value."""
    nodes = (node for each in saving.graphs(graph) for node in each.node)
    return {value: place for node in nodes if (place := _place(node)) for value in node.output}


def _places(
    graph: onnx.GraphProto, origins: dict[str, str], enclosing: str
) -> Iterator[tuple[tuple[str, str], str]]:
    """The source line of each node, by its name and that of the node around it.

    A node that onnxruntime has fused has a new name. It gets the line of the value that it gives
    or is named after, or else that of an operand.
    """
    for node in graph.node:
        clues = [*node.output, node.name.partition("_")[0], *node.input]
        if place := _place(node) or next(filter(None, map(origins.get, clues)), None):
            origins |= dict.fromkeys(node.output, place)
            yield (enclosing, node.name), place
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _places(attribute.g, origins, node.name)


def _report(lines: list[_Line], seconds: float) -> Outcome:
    total = sum(line.microseconds.total() for line in lines)
    shown = lines[:_SHOWN_LINES]
    width = max([len("line"), *(len(line.place) for line in shown)])
    text = [f"{'ms':>9} {'share':>6} {'nodes run':>10}  {'line':{width}}  operators"]
    for line in shown:
        own = line.microseconds.total()
        operators = ", ".join(name for name, _ in line.microseconds.most_common(_SHOWN_OPERATORS))
        figures = f"{own / 1000:9.3f} {own / max(total, 1):6.1%} {line.nodes_run:10,}"
        text.append(f"{figures}  {line.place:{width}}  {operators}")
    if len(lines) > len(shown):
        text.append(f"and {count(len(lines) - len(shown), 'more line')}, which --json gives")
    text.append(f"{total / 1000:.3f} ms under the profiler, and {seconds * 1000:.3f} ms without it")
    return Outcome("\n".join(text), {"seconds": seconds, "lines": list(map(_as_data, lines))})


def _as_data(line: _Line) -> Mapping[str, object]:
    return {
        "line": line.place,
        "seconds": line.microseconds.total() / 1e6,
        "nodes_run": line.nodes_run,
        "operators": {name: own / 1e6 for name, own in line.microseconds.most_common()},
    }
