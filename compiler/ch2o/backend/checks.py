"""Lowers `Check`, `Checked` and `StopGradient` to standard operators.

A check is a `Gather` whose index is out of range when it fails. Nothing reads a `Check`, so a
runtime would drop it. The checks therefore form a chain, which also keeps them in order:

    Check(a)                 t1 = Gather([0], Cast(a))
    Check(b)      becomes    t2 = Gather([0], Cast(b) + t1)

The last link, the token, is one more output of the graph and is always 0. A branch gives the token
as one more result, and a loop carries it.
"""

from __future__ import annotations

from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import BOOL, INT64, Graph, Node, Type, Value
from ch2o.graph.passes import Pass, run_passes
from ch2o.graph.rewriting import rewrite

import numpy as np

_TOKEN = Type(INT64, ())


def lower_guards(graph: Graph) -> bool:
    """Lower in place, and tell whether the graph gained the token as its last output."""
    count = len(graph.outputs)
    run_passes(graph, Pass("lower_checks", _lower))
    return len(graph.outputs) > count


def _lower(graph: Graph) -> None:
    rewrite(graph, _lower_pure)
    if (token := _thread(graph, None)) is not None:
        graph.outputs.append(token)


def _one(op: str, inputs: list[Value], result: Type, **attributes: object) -> Value:
    return current().emit(op, inputs, [result], **attributes)[0]


def _failing_gather(check: Node, data: Value, index: Value, result: Type) -> Value:
    label = f"{check.attributes['error'].__name__}: {check.attributes['message']}"
    node = Node("Gather", [data, index], {"label": label}, check.location)
    node.outputs = [Value(result, node)]
    current().scope.graph.nodes.append(node)
    return node.outputs[0]


def _lower_pure(node: Node) -> list[Value] | None:
    if node.op == "StopGradient":
        return node.inputs
    return lower_checked(node) if node.op == "Checked" else None


def lower_checked(node: Node) -> list[Value]:
    """It needs no token, as its result is read."""
    value, failed = node.inputs
    axes = current().constant(np.zeros(1, INT64))
    wrapped = _one("Unsqueeze", [value, axes], Type(value.dtype, (1, *value.shape)))
    return [_failing_gather(node, wrapped, _one("Cast", [failed], _TOKEN, to=INT64), value.type)]


def _thread(graph: Graph, token: Value | None) -> Value | None:
    """Chain a graph's checks after `token`, and give the end of the chain."""
    builder = current()
    zero = builder.constant(np.int64(0))
    nodes, graph.nodes = graph.nodes, []
    with builder.inside(Scope(graph)):
        for node in nodes:
            builder.location = node.location
            if node.op == "Check":
                index = _one("Cast", node.inputs, _TOKEN, to=INT64)
                if token is not None:
                    index = _one("Add", [index, token], _TOKEN)
                token = _failing_gather(node, builder.constant(np.zeros(1, INT64)), index, _TOKEN)
                continue
            if node.subgraphs and node.contains("Check"):
                token = _thread_through(node, token or zero)
            elif token is not None and node.contains("Loop"):
                _start_after(node, token)
            graph.nodes.append(node)
    return token


def _thread_through(node: Node, token: Value) -> Value:
    if node.op == "Loop":
        loop, top = Loop(node), Value(_TOKEN)
        return loop.carry(start=token, top=top, end=_thread(loop.body, top) or token)
    for branch in node.subgraphs:
        branch.outputs.append(_thread(branch, token) or token)
    node.outputs.append(Value(_TOKEN, node))
    return node.outputs[-1]


def _start_after(node: Node, token: Value) -> None:
    """A loop may never end on input that an earlier check rejects, so make it wait."""
    position = 0 if node.op == "If" else 1  # of its condition
    if node.inputs[position] is not None:
        failed = _one("Cast", [token], Type(BOOL, ()), to=BOOL)
        node.inputs[position] = _one("Xor", [node.inputs[position], failed], Type(BOOL, ()))
