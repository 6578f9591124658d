"""Measures what quantising adds to the error of a graph that has been verified in float."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping

from ch2o.backend import saving
from ch2o.compile import compile_model
from ch2o.errors import CompileError
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import compare, flatten, is_numeric, magnitude, problems
from ch2o.testing.native import Arguments, Failed
from ch2o.testing.report import Deviation
from ch2o_runtime import signature

import numpy as np
import onnx


def quantization_of(graph: onnx.ModelProto) -> str | None:
    entry = saving.signature_entry(graph)
    return signature.parse(entry.value).get("quantize") if entry else None


def compile_again(
    graph: onnx.ModelProto, model: PyValue, inputs: Arguments, **options: PyValue
) -> onnx.ModelProto:
    """With the options that a quantised graph records, and `options` for those that it does not."""
    entry = saving.signature_entry(graph)
    if recorded := entry and signature.parse(entry.value).get("options"):
        axes = {name: dict(pairs) for name, pairs in recorded["dynamic_axes"].items()}
        options = {**recorded, "dynamic_axes": axes, **options}
    try:
        with warnings.catch_warnings(action="ignore"):  # the first compilation gave them
            return compile_model(model, inputs, **options)
    except CompileError as error:
        error.add_note("A quantised graph is verified by compiling again: pass its `overrides`.")
        raise


def deviations(label: str, exact: PyValue, rounded: PyValue) -> Iterator[Deviation]:
    """Between the outcomes of one call, before quantising and after."""
    if isinstance(exact, Failed):
        return
    if isinstance(rounded, Failed):
        yield Deviation(label, "result", None, f"the quantised graph fails: {rounded.error}", False)
        return
    before, after = dict(flatten(exact)), dict(flatten(rounded))
    spoilt = [where for where in after if _is_spoilt(before, where, after[where])]
    for where in spoilt:
        yield Deviation(label, where, None, "it is not finite", False)
    for each in compare(exact, rounded, 0):
        if each.where in spoilt:
            continue
        want, got = np.asarray(before.get(each.where)), np.asarray(after.get(each.where))
        if each.error is None:  # other values may take other branches, or stop elsewhere
            text = str(each.problem)
        elif want.dtype.kind == "f":
            share = each.error / (magnitude(want) or 1)
            text = f"largest error {each.error:.2g}, or {share:.2%} of the largest value"
        else:
            text = f"{np.sum(want != got)} of {want.size} elements differ"
        yield Deviation(label, each.where, each.error, text)


def _is_spoilt(before: Mapping[str, PyValue], where: str, got: PyValue) -> bool:
    """Whether it has NaN or an infinity that the float graph's result does not."""
    if not is_numeric(got) or np.isfinite(got).all():
        return False
    want = before.get(where, "absent")
    if is_numeric(want) and np.shape(want) == np.shape(got):
        return bool(np.any(np.isfinite(want) & ~np.isfinite(got)))
    return all(np.isfinite(each).all() for each in before.values() if is_numeric(each))


def staleness(label: str, fresh: PyValue, given: PyValue) -> Iterator[Deviation]:
    """The float graph that was judged says nothing of a graph that was made from another."""
    failed = isinstance(fresh, Failed), isinstance(given, Failed)
    if not all(failed) and (any(failed) or problems(fresh, given)):
        text = "the graph is not what quantising this model gives: the weights or the code differ"
        yield Deviation(label, "result", None, text, False)
