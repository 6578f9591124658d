"""Replays a test case on onnx.reference, with those operators mended that depart from the spec."""

import itertools
import warnings

from ch2o.backend import saving
from ch2o.testing import layout
from ch2o.testing.replay import compare_output

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from support import nodes


class Loop(OpRun):
    """Its own takes an omitted condition as false, and joins scan outputs instead of stacking."""

    def need_context(self):
        return True

    def _run(self, limit, condition, *carried, context=None, body=None, **settings):
        going, trips = np.array(True) if condition is None else condition, []
        for trip in itertools.count() if limit is None else range(limit.item()):
            if condition is not None and not going:
                break
            own = zip(self.body.input_names, [np.array(trip, np.int64), going, *carried])
            going, *outputs = self._run_body({**context, **dict(own)}, **settings)
            carried = outputs[: len(carried)]
            trips.append(outputs[len(carried) :])
        scanned = self.onnx_node.attribute[0].g.output[1 + len(carried) :]
        stacks = map(np.stack, zip(*trips)) if trips else (_no_rows(v.type) for v in scanned)
        return (*carried, *stacks)


def _no_rows(kind):
    sizes = [dim.dim_value for dim in kind.tensor_type.shape.dim]
    return np.empty([0, *sizes], helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))


class SequenceInsert(OpRun):
    """Its own puts an item for the end at the start."""

    def _run(self, sequence, item, position=None):
        at = len(sequence) if position is None else position.item()
        return ([*sequence[:at], item, *sequence[at:]],)


def exception(model):
    """Why onnx.reference cannot judge this model, or None."""
    for node in nodes(model):
        if node.op_type in ("LSTM", "GRU", "RNN") and any(node.input[4:5]):
            return f"its {node.op_type} ignores sequence_lens"


def problems(folder):
    model, settings = saving.read(folder / layout.MODEL), layout.Settings.read(folder)
    if exception(model):
        return
    evaluator = ReferenceEvaluator(model, new_ops=[Loop, SequenceInsert])
    for data_set in layout.data_set_folders(folder):
        feed = layout.read_values(data_set, "input", model.graph)
        wanted = layout.read_values(data_set, "output", model.graph)
        with warnings.catch_warnings(action="ignore"):
            given = evaluator.run(None, feed)
        for (name, want), got in zip(wanted.items(), given, strict=True):
            for each in compare_output(name, want, got, settings):
                if each.problem:
                    yield f"{data_set.name}, {each.where}: {each.problem}"
