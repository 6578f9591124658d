"""What a call through ch2o_runtime costs over a bare InferenceSession.run, on tiny models."""

from collections.abc import Callable
from typing import Any

import ch2o
import ch2o_runtime
from ch2o.testing.samples import floats, ragged

import chainer.functions as F
import chainer.links as L
from report import Report, chosen, table
from timing import least_seconds

MODELS: dict[str, tuple[Callable[..., Any], list[Any]]] = {
    "One array in and out": (L.Linear(8, 4), [floats(1, 8)]),
    "Two arrays and a number in, a dict out": (
        lambda x, y, n: {"sum": F.relu(x + y), "n": n + 1},
        [floats(8), floats(8), 3],
    ),
    "A list of four arrays": (lambda xs: F.concat(xs, axis=0), [ragged(8, 1, 2, 3, 4)]),
    "State (`L.LSTM`)": (L.LSTM(8, 4), [floats(1, 8)]),
}


def microseconds(model: Callable[..., Any], inputs: list[Any], rounds: int) -> list[str]:
    """The time of a bare call, and what ours adds."""
    compiled = ch2o_runtime.load(ch2o.compile_model(model, inputs), threads=1)
    compiled(*inputs)
    session, feed = compiled.session, compiled.graph_inputs(*inputs)
    names = [output.name for output in session.get_outputs()]
    calls = {"bare": lambda: session.run(names, feed), "ours": lambda: compiled(*inputs)}
    bare, ours = least_seconds(calls, rounds).values()
    return [f"{seconds * 1e6:.1f} µs" for seconds in (bare, ours - bare)]


def report(word: str, rounds: int = 60) -> Report:
    rows = [[name, *microseconds(*MODELS[name], rounds)] for name in chosen(MODELS, word)]
    return Report({"overhead": table(["Model", "Bare run", "Added"], rows)})
