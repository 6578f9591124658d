"""Generates ONNX test cases whose expected outputs are Python's own."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import ch2o_runtime
from ch2o.backend.saving import weights_digest
from ch2o.pyvalue import PyValue
from ch2o.testing import layout, quantized
from ch2o.testing.comparison import DEFAULT_TOLERANCE
from ch2o.testing.native import Arguments, Failed, call, instantiate
from ch2o.testing.randomness import random_outputs
from ch2o.testing.report import VerificationError
from ch2o.testing.scripts import current_run
from ch2o.testing.verification import Verifier, compile_graph, labelled
from ch2o_runtime import portable
from ch2o_runtime.arguments import Feed
from ch2o_runtime.portable import unflattened
from ch2o_runtime.signature import EachSpec, Spec, leaves

import numpy as np


def generate_testcase(
    model: PyValue,
    inputs: Arguments,
    subname: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    backprop: bool = False,
    *,
    more_inputs: Sequence[Arguments] = (),
    stateful: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    train: bool = False,
    **compile_options: PyValue,
) -> Path:
    """Compile a model, check the graph against it, and write both as an ONNX test case.

    `model` may be a class or a factory. The folder is `output_dir`, or else the script's first
    argument, plus `_subname`. There is a data set for `inputs` and for each of `more_inputs` that
    Python answers. Where Python raises, the graph must fail too, and the inputs are stored as
    such. With `stateful`, each call starts in the state that the one before it left. Raises
    VerificationError, and writes nothing, on a mismatch. Gives the folder.

    With `quantize`, the graph is checked before quantising, and the results are the graph's own.
    """
    run, folder = current_run.get(), _folder(output_dir, subname)
    if backprop and output_dir is None and folder in run.written:
        folder = Path(f"{folder}_backprop")
    own = {"backprop": backprop, "stateful": stateful, "tolerance": tolerance, "train": train}
    options: dict[str, PyValue] = own | compile_options | run.options
    _generate(folder, instantiate(model, inputs), [inputs, *more_inputs], **options)
    run.written.append(folder)
    return folder


def _generate(
    folder: Path,
    model: PyValue,
    input_sets: list[Arguments],
    *,
    backprop: bool,
    stateful: bool,
    tolerance: float,
    train: bool,
    **compile_options: PyValue,
) -> None:
    graph = compile_graph(model, input_sets[0], backprop=backprop, train=train, **compile_options)
    calls, exact = labelled(input_sets), graph
    if compile_options.pop("quantize", None):
        exact = quantized.compile_again(graph, model, input_sets[0], train=train, **compile_options)

    with Verifier(model, exact, tolerance, train=train, backprop=backprop) as verifier:
        if stateful:
            wanted = verifier.check(calls)
        else:
            wanted = [verifier.check_call(*each) for each in calls]
        if exact is not graph:
            verifier.check_quantized(graph, [calls] if stateful else [[x] for x in calls], graph)
        if not (report := verifier.report()):
            raise VerificationError(report)

        settings = layout.Settings(
            tolerance, random_outputs=random_outputs(graph), weights_digest=weights_digest(graph)
        )
        compiled = verifier.compiled.new_stream() if exact is graph else verifier.load(graph)
        data_sets, failing = [], []
        lists = compiled.signature.get("lists", [])
        for (_, each), want in zip(calls, wanted):
            if isinstance(want, Failed):
                feed = _failing_feed(compiled, each)
                if feed is not None and (exact is graph or _fails(compiled, each)):
                    failing.append(feed)
                continue
            feed = call(compiled.graph_inputs, each)
            # State and guards have no counterpart in Python's result, so they are the graph's own.
            outputs = dict(
                zip([value.name for value in graph.graph.output], compiled.run_graph(feed))
            )
            if exact is graph and not settings.random_outputs:
                outputs = portable.with_lists(lists, outputs)
                _put_result(compiled.signature["result"], want, outputs)
                outputs = portable.with_tensors(lists, outputs)
            data_sets.append(layout.DataSet(feed, outputs))
            settings.floor = max(settings.floor, verifier.floor(want))
            if stateful:
                call(compiled, each)

    layout.write_case(folder, graph, data_sets, settings, failing)


def _failing_feed(compiled: ch2o_runtime.Model, inputs: Arguments) -> Feed | None:
    """None if no replay could show the failure: it is random, or the runtime's own check."""
    if compiled.signature["random"]:
        return None
    try:
        feed: Feed = call(compiled.graph_inputs, inputs)
    except ch2o_runtime.Error:
        return None
    return feed


def _fails(compiled: ch2o_runtime.Model, inputs: Arguments) -> bool:
    """A quantised graph's values may pass a check that Python's do not."""
    before = compiled.get_states()
    try:
        call(compiled, inputs)
    except ch2o_runtime.Error:
        return True
    compiled.set_states(before)
    return False


def _folder(output_dir: str | os.PathLike[str] | None, subname: str | None) -> Path:
    if output_dir is None:
        if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
            raise ValueError(
                "no folder for the test case: pass output_dir, or give it as the script's first "
                f"argument, as in `python {os.path.basename(sys.argv[0])} out/my_case`"
            )
        output_dir = sys.argv[1]
    folder = Path(output_dir)
    return folder if subname is None else Path(f"{folder}_{subname}")


def _put_items(spec: EachSpec, result: PyValue, outputs: dict[str, PyValue]) -> None:
    names = {leaf["name"] for leaf in leaves(spec["item"])}
    shapes = {entry["name"]: entry["shapes"] for entry in spec.get("flattened", ())}
    for i, value in enumerate(result.items() if spec["container"] == "dict" else result):
        row = {name: outputs[name][i] for name in names}
        row |= {name: unflattened(row[name], outputs[shapes[name]][i]) for name in shapes}
        _put_result(spec["item"], value, row)
        for name in shapes:
            row[name] = np.concatenate([outputs[name][i][:0], *map(np.ravel, row[name])])
        for name in names:
            outputs[name][i] = row[name]


def _put_result(spec: Spec, result: PyValue, outputs: dict[str, PyValue]) -> None:
    """Replace the graph's outputs with the parts of Python's result that they stand for."""
    match spec["kind"]:
        case "tuple" | "list":
            for item, value in zip(spec["items"], result):
                _put_result(item, value, outputs)
        case "dict":
            for key, item in spec["items"]:
                if key in result:
                    _put_result(item, result[key], outputs)
        case "one_of":
            chosen = (o for o in spec["options"] if o["when"] is None or outputs[o["when"]])
            _put_result(next(chosen)["spec"], result, outputs)
        case "each":
            _put_items(spec, result, outputs)
        case "label":
            outputs[spec["name"]] = np.asarray(spec["labels"].index(result), np.int64)
        case "sequence":
            outputs[spec["name"]] = list(map(np.asarray, result))
        case "tensor" | "scalar" | "numbers":
            outputs[spec["name"]] = np.asarray(result, outputs[spec["name"]].dtype)
