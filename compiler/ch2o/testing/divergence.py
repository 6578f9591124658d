"""Finds the first line or layer at which a graph parts from Python.

Python's intermediate arrays are traced and looked for among the graph's. The first that is
missing, although the graph computes something of its type there, is where they part.
"""

from __future__ import annotations

import collections
import dataclasses
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType

from ch2o.framework import named_parts
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import flatten, is_array, plain, problems
from ch2o.testing.native import Arguments, Native
from ch2o.testing.stepping import GraphValue, Stepper
from ch2o_runtime.errors import split_node_name

import numpy as np

_VISITS = 64  # kept of each line or node, which bounds the memory that a long loop takes


@dataclasses.dataclass
class _Intermediate:
    """A value of the graph."""

    link: str
    place: str
    array: np.ndarray
    explained: bool = False


@dataclasses.dataclass
class _Traced:
    """A value of Python's, and a test for the graph's values that could stand for it."""

    description: str
    array: np.ndarray
    could_be: Callable[[_Intermediate], bool]


def first_divergence(
    native: Native,
    stepper: Stepper,
    inputs: Arguments,
    feed: Mapping[str, GraphValue],
    tolerance: float,
) -> str | None:
    by_type: dict[tuple[np.dtype, tuple[int, ...]], list[_Intermediate]] = collections.defaultdict(
        list
    )
    visits: collections.Counter[str] = collections.Counter()

    def observe(node: str, value: GraphValue) -> None:
        visits[node] += 1
        if visits[node] <= _VISITS and isinstance(value, np.ndarray):
            link, place, _ = split_node_name(node) or ("", "", "")
            by_type[value.dtype, value.shape].append(_Intermediate(link, place, value))

    for value in feed.values():
        observe("", value)
    stepper.run(feed, observe)
    files = {each.place.rpartition(":")[0] for values in by_type.values() for each in values}

    missing = []
    for traced in _Tracer(native, files).run(inputs):
        alike = by_type[traced.array.dtype, traced.array.shape]
        equal = [each for each in alike if _close(traced.array, each.array, tolerance)]
        for each in equal:
            each.explained = True
        if not equal:
            missing.append((traced, alike))
    # A fused node has the name of one step and the value of a later one: that is no evidence.
    for traced, alike in missing:
        if any(traced.could_be(each) and not each.explained for each in alike):
            return traced.description
    return None


def _close(want: np.ndarray, got: np.ndarray, tolerance: float) -> bool:
    sample = slice(None, None, max(want.size // 64, 1))
    rough = not problems(want.flat[sample], got.flat[sample], max(tolerance, 0.1))
    return rough and not problems(want, got, tolerance)


class _Tracer:
    """Records what each line of `files` assigns, and what each layer returns."""

    def __init__(self, native: Native, files: set[str]) -> None:
        self._native, self._files = native, files
        parts = reversed(list(named_parts(native.model)))
        self._paths = {id(part): path for path, part in parts if path != "/"}
        self._visits: collections.Counter[str] = collections.Counter()
        self._traced: list[_Traced] = []

    def run(self, inputs: Arguments) -> list[_Traced]:
        previous = sys.gettrace()
        sys.settrace(self._enter)
        try:
            self._native.run([inputs])
        finally:
            sys.settrace(previous)
        return self._traced

    def _record(
        self, description: str, value: PyValue, could_be: Callable[[_Intermediate], bool]
    ) -> None:
        for _, leaf in flatten(value):
            if is_array(leaf) and self._visits[description] < _VISITS:
                self._visits[description] += 1
                if (array := plain(leaf)) is not None:
                    self._traced.append(_Traced(description, array, could_be))

    def _enter(self, frame: FrameType, event: str, arg: PyValue) -> PyValue:
        file = os.path.basename(frame.f_code.co_filename)
        is_call = frame.f_code.co_name in ("__call__", "forward")
        if file not in self._files and not is_call:
            return None
        path = self._paths.get(id(frame.f_locals.get("self")))
        inside = f" in layer {path}" if path else ""
        frame.f_trace_lines = file in self._files
        known, line = dict(frame.f_locals), frame.f_lineno
        places: set[str] = set()  # the lines that have run since the last assignment

        def step(frame: FrameType, event: str, result: PyValue) -> PyValue:
            nonlocal known, line, places
            current = dict(frame.f_locals)
            values = {f"`{n}`": v for n, v in current.items() if v is not known.get(n)}
            if event == "return":
                values["the returned value"] = result
            if event == "return" and is_call and path and file not in self._files:
                self._record(
                    f"layer {path}, called at {self._caller(frame)}",
                    result,
                    lambda each: f"{each.link}/".startswith((f"{path}/", f"{path}.")),
                )
            elif values and file in self._files:
                lines, places = places, set()
                for name, value in values.items():
                    description = f"{file}:{line}{inside}, in {name}"
                    self._record(description, value, lambda each: each.place in lines)
            known, line = current, frame.f_lineno
            places.add(f"{file}:{line}")
            return step

        return step

    def _caller(self, frame: FrameType) -> str:
        while frame.f_back is not None:
            frame = frame.f_back
            if (file := os.path.basename(frame.f_code.co_filename)) in self._files:
                return f"{file}:{frame.f_lineno}"
        return "the top"
