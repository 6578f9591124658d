"""What a call through ch2o_runtime costs over a bare InferenceSession.run, on tiny models."""

from collections.abc import Callable
from typing import Any

import ch2o
import ch2o_runtime
from ch2o.testing.samples import floats, ragged

import chainer.functions as F
import chainer.links as L
from timing import least_seconds

ROUNDS = 60
MODELS: dict[str, tuple[Callable[..., Any], list[Any]]] = {
    "one array": (L.Linear(8, 4), [floats(1, 8)]),
    "two arrays, a number, a dict out": (
        lambda x, y, n: {"sum": F.relu(x + y), "n": n + 1},
        [floats(8), floats(8), 3],
    ),
    "a list of four arrays": (lambda xs: F.concat(xs, axis=0), [ragged(8, 1, 2, 3, 4)]),
    "state (L.LSTM)": (L.LSTM(8, 4), [floats(1, 8)]),
}


def microseconds(model: Callable[..., Any], inputs: list[Any]) -> tuple[float, float]:
    """The best time of a bare call and of ours."""
    compiled = ch2o_runtime.load(ch2o.compile_model(model, inputs), threads=1)
    compiled(*inputs)
    session, feed = compiled.session, compiled.graph_inputs(*inputs)
    names = [output.name for output in session.get_outputs()]
    calls = {"bare": lambda: session.run(names, feed), "ours": lambda: compiled(*inputs)}
    seconds = least_seconds(calls, ROUNDS)
    return seconds["bare"] * 1e6, seconds["ours"] * 1e6


if __name__ == "__main__":
    for name, (model, inputs) in MODELS.items():
        bare, ours = microseconds(model, inputs)
        print(f"{name:34} bare {bare:5.1f} µs, ch2o_runtime {ours:5.1f} µs, {ours - bare:+.1f} µs")
