"""Runs a graph piece by piece, to see the values and branches that a whole run hides.

Straight runs of nodes go to onnxruntime; `If` and `Loop` are followed here.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, MutableMapping

import ch2o_runtime
from ch2o.backend.portable.loops import WRAPPER
from ch2o.backend.saving import graphs
from ch2o_runtime.errors import split_node_name
from ch2o_runtime.signature import leaves

import numpy as np
import onnx
from onnx import helper

GraphValue = np.ndarray | list[np.ndarray]
StepObserver = Callable[[str, GraphValue], None]  # a node's name, and one of its outputs
_Reached = dict[tuple[str, str], bool]  # by a node's line, and the name of its part
_PARTS = {"then_branch": "then branch", "else_branch": "else branch", "body": "loop body"}


class _Sequence(list[np.ndarray]):
    """A list that knows its dtype even when it is empty."""

    def __init__(self, items: Iterable[np.ndarray], dtype: np.dtype | str) -> None:
        super().__init__(items)
        self.dtype = np.dtype(dtype)


_Typed = np.ndarray | _Sequence
_Scope = MutableMapping[str, _Typed]


class Stepper:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._reached: _Reached = {}
        self._root = _Block(model.graph, model, self._reached)

    def run(
        self, feed: Mapping[str, GraphValue], observe: StepObserver = lambda name, value: None
    ) -> None:
        """Run to the end, or to the first failure."""
        inputs: list[_Typed] = [
            _Sequence(feed[value.name], _dtype(value.type.sequence_type.elem_type))
            if value.type.HasField("sequence_type")
            else np.asarray(feed[value.name])
            for value in self._model.graph.input
        ]
        # In a wrong graph, a condition may not be a scalar, and a loop's rows may not stack.
        with contextlib.suppress(ch2o_runtime.Error, ValueError):
            self._root.run({}, inputs, observe)

    def unreached(self) -> list[str]:
        """The branches and loop bodies that no run so far has entered."""
        return [f"{at}: {part}" for (at, part), reached in self._reached.items() if not reached]


def has_control_flow(model: onnx.ModelProto) -> bool:
    return any(map(_is_control, model.graph.node))


def reads(node: onnx.NodeProto) -> set[str]:
    """A node's inputs, and the outer values that its subgraphs use."""
    inner = [graph for each in node.attribute if each.HasField("g") for graph in graphs(each.g)]
    used, defined = set(node.input), {""}
    for graph in inner:
        used.update(name for each in graph.node for name in each.input)
        defined.update(name for each in graph.node for name in each.output)
        defined.update(value.name for value in [*graph.input, *graph.initializer])
    return used - defined


def _is_control(node: onnx.NodeProto) -> bool:
    return node.op_type in ("If", "Loop")


def _dtype(kind: onnx.TypeProto) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)


class _Block:
    def __init__(self, graph: onnx.GraphProto, model: onnx.ModelProto, reached: _Reached) -> None:
        self.graph = graph
        self._constants: _Scope = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self._steps: list[_Straight | _Control] = []
        for control, nodes in itertools.groupby(graph.node, _is_control):
            if control:
                self._steps += [_Control(node, model, reached) for node in nodes]
            else:
                self._steps.append(_Straight(list(nodes), model))

    def run(self, outer: _Scope, inputs: list[_Typed], observe: StepObserver) -> list[_Typed]:
        own: _Scope = {value.name: given for value, given in zip(self.graph.input, inputs)}
        scope = collections.ChainMap(own, self._constants, outer)
        for step in self._steps:
            step.run(scope, observe)
            for node in step.nodes:
                for name in filter(None, node.output):
                    observe(node.name, scope[name])
        return [scope[value.name] for value in self.graph.output]


class _Straight:
    """Nodes without control flow, as a model of their own that returns every value."""

    def __init__(self, nodes: list[onnx.NodeProto], model: onnx.ModelProto) -> None:
        self.nodes, self._model = nodes, model
        self._outputs = [name for node in nodes for name in node.output if name]
        self._inputs = sorted(set().union(*map(reads, nodes)) - set(self._outputs))
        self._loaded: ch2o_runtime.Model | None = None

    def run(self, scope: _Scope, observe: StepObserver) -> None:
        values = [scope[name] for name in self._inputs]
        if self._loaded is None:
            self._loaded = self._load(values)
        result, spec = self._loaded(*values), self._loaded.signature["result"]
        for value, item in zip(result if spec["kind"] == "tuple" else [result], leaves(spec)):
            scope[item["name"]] = (
                _Sequence(value, item["dtype"]) if item["kind"] == "sequence" else value
            )

    def _load(self, values: list[_Typed]) -> ch2o_runtime.Model:
        inputs = [
            (
                helper.make_tensor_sequence_value_info
                if isinstance(value, list)
                else helper.make_tensor_value_info
            )(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
            for name, value in zip(self._inputs, values)
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._outputs]
        model = helper.make_model(
            helper.make_graph(self.nodes, "piece", inputs, outputs),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
        )
        return ch2o_runtime.load(model, threads=1)


class _Control:
    def __init__(self, node: onnx.NodeProto, model: onnx.ModelProto, reached: _Reached) -> None:
        self.nodes, self._node, self._reached = [node], node, reached
        parts = split_node_name(node.name)
        self._place = parts[1] if parts else node.name
        subgraphs = {each.name: each.g for each in node.attribute if each.name in _PARTS}
        if parts and parts[2].startswith(f"{WRAPPER}|"):
            self._reached = {}  # its branches are none of the source's
        for name in sorted(subgraphs, reverse=True):
            self._reached.setdefault((self._place, _PARTS[name]), False)
        self._blocks = {name: _Block(graph, model, reached) for name, graph in subgraphs.items()}

    def run(self, scope: _Scope, observe: StepObserver) -> None:
        def enter(part: str, inputs: list[_Typed]) -> list[_Typed]:
            self._reached[self._place, _PARTS[part]] = True
            return self._blocks[part].run(scope, inputs, observe)

        controls = [np.asarray(scope[name]) if name else None for name in self._node.input[:2]]
        if self._node.op_type == "If":
            outputs = enter("then_branch" if controls[0] else "else_branch", [])
        else:
            carried = [scope[name] for name in self._node.input[2:]]
            outputs = self._loop(enter, controls[0], controls[1], carried)
        scope.update(zip(self._node.output, outputs))

    def _loop(
        self,
        enter: Callable[[str, list[_Typed]], list[_Typed]],
        limit: np.ndarray | None,
        condition: np.ndarray | None,
        carried: list[_Typed],
    ) -> list[_Typed]:
        values, trips = list(carried), []
        going: _Typed = np.array(True) if condition is None else condition
        for trip in itertools.count() if limit is None else range(limit.item()):
            if condition is not None and not going:
                break
            going, *outputs = enter("body", [np.array(trip, np.int64), going, *values])
            values = outputs[: len(carried)]
            trips.append(outputs[len(carried) :])
        if trips:
            return [*values, *map(np.stack, zip(*trips))]
        for output in self._blocks["body"].graph.output[1 + len(carried) :]:
            sizes = [dim.dim_value for dim in output.type.tensor_type.shape.dim]
            values.append(np.empty([0, *sizes], _dtype(output.type)))
        return values
