"""Measures `ch2o.verify`: plants faults in right graphs, and counts those that it catches.

    python scripts/plant_faults.py [--seed N] [--edits N] [--repeats N]

Faults are planted in two ways. `verify` gets only the model, its example and the graph.

Edits. The graph of each case in testcases/ is edited at random: another operator, swapped operands
or branches, another constant, weight or attribute, a node left out. An edit counts as a fault if it
changes what the graph gives for one of the calls that the case lists, which `verify` is not given.

Slips. A model below that draws random numbers, keeps state or depends on its sizes is compiled with
one of its settings changed, and verified against the model as it should be.
"""

import argparse
import collections
import copy
import resource
import runpy
import sys
import threading
import warnings
from pathlib import Path
from unittest import mock

import ch2o
import ch2o_runtime
from ch2o.backend.saving import graphs
from ch2o.testing.comparison import plain, problems
from ch2o.testing.native import call, instantiate
from ch2o.testing.randomness import random_outputs
from ch2o.testing.samples import floats, randomize
from ch2o.testing.verification import compile_graph

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from onnx import helper, numpy_helper

TESTCASES = Path(__file__).parent.parent / "testcases"
ALIKE = [
    "Add Sub Mul Div Max Min",
    "Less LessOrEqual Greater GreaterOrEqual Equal",
    "And Or Xor",
    "Relu Tanh Sigmoid Abs Neg Exp Sqrt Log Floor",
    "ReduceSum ReduceMean ReduceMax ReduceMin",
    "ArgMax ArgMin",
    "Softmax LogSoftmax",
]
OTHERS = {op: sorted(set(ops.split()) - {op}) for ops in ALIKE for op in ops.split()}


def edits(model, rng):
    """Each possible edit of a model, as its kind and a function that makes it."""

    def swap(items):
        items[-2:] = items[-2:][::-1]

    def swap_branches(node):
        a, b = node.attribute
        a.name, b.name = b.name, a.name

    def leave_out(node):
        node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output, node.name))

    def change(tensor, how):
        array = numpy_helper.to_array(tensor).copy()
        at = rng.integers(array.size)
        array.flat[at] = how(array.flat[at])
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def change_attribute(attribute):
        if attribute.ints:
            attribute.ints[rng.integers(len(attribute.ints))] += 1
        elif attribute.type == attribute.FLOAT:
            attribute.f = attribute.f * 2 + 0.01
        else:
            attribute.i = 0 if attribute.i else 1

    for graph in graphs(model.graph):
        tensors = list(graph.initializer)
        for node in graph.node:
            if others := OTHERS.get(node.op_type):
                yield "another operator", setattr, node, "op_type", str(rng.choice(others))
                yield "a node left out", leave_out, node
            if node.op_type in (
                "Sub",
                "Div",
                "Pow",
                "Less",
                "Greater",
                "Where",
                "Concat",
                "MatMul",
            ):
                yield "swapped operands", swap, node.input
            if node.op_type == "If":
                yield "swapped branches", swap_branches, node
            for each in node.attribute:
                if each.type == each.TENSOR:
                    tensors.append(each.t)
                elif each.type in (each.INT, each.INTS, each.FLOAT) and each.name != "to":
                    yield "another attribute", change_attribute, each
        for tensor in tensors:
            array = numpy_helper.to_array(tensor)
            if array.size and array.dtype.kind == "f":
                yield "a weight or constant off by 5%", change, tensor, lambda x: x * 1.05
                yield "a NaN", change, tensor, lambda x: np.nan
            elif array.size and array.dtype.kind == "i" and abs(array).max() < 2**30:
                yield "an integer off by one", change, tensor, lambda x: x + rng.choice([-1, 1])


def answers(graph, calls, stateful):
    """What a graph gives for some calls, with None for a failure."""
    compiled, results = ch2o_runtime.load(graph, threads=1), []
    for inputs in calls:
        if not stateful:
            compiled.reset_states()
        watchdog = threading.Timer(1, compiled.cancel)
        watchdog.start()
        try:
            results.append([plain(call(compiled, inputs))])
        except ch2o_runtime.Error:
            results.append(None)
        watchdog.cancel()
    return results


def cases():
    """The name and the arguments of each call of `generate_testcase` in testcases/."""
    for script in sorted(TESTCASES.glob("*/**/*.py")):
        if script.parent.name != "zoo":
            np.random.seed(0)
            with mock.patch("ch2o.generate_testcase") as generate:
                runpy.run_path(str(script), run_name="__main__")
            for each in generate.call_args_list:
                yield script.stem, each.args[:2], dict(each.kwargs)


def try_edits(tally, count, seed):
    rng = np.random.default_rng(seed)
    for name, (model, inputs), options in cases():
        calls = [inputs, *options.pop("more_inputs", ())]
        stateful, tolerance = options.pop("stateful", False), options.pop("tolerance", 1e-4)
        options.pop("subname", None)
        modes = {mode: options.pop(mode, False) for mode in ("train", "backprop")}
        model = instantiate(model, inputs)
        try:
            right = compile_graph(model, inputs, **modes, **options)
        except ch2o.CompileError:
            continue
        settings = {"tolerance": tolerance, "seed": seed, **modes}
        tally.right(name, ch2o.verify(model, inputs, right, **settings))
        if random_outputs(right):
            continue
        wanted, planted = answers(right, calls, stateful), 0
        for _ in range(5 * count):
            wrong, by_kind = copy.deepcopy(right), collections.defaultdict(list)
            for kind, *edit in edits(wrong, rng):
                by_kind[kind].append(edit)
            if planted == count or not by_kind:
                break
            kind = str(rng.choice(sorted(by_kind)))
            function, *arguments = by_kind[kind][rng.integers(len(by_kind[kind]))]
            function(*arguments)
            try:
                given = answers(wrong, calls, stateful)
            except ch2o_runtime.Error:
                continue  # it does not even load
            if problems(wanted, given, tolerance):
                planted += 1
                tally.wrong(kind, name, ch2o.verify(model, inputs, wrong, **settings))


def dropout_network(weights=0, ratio=0.5, scale=1.0, bias=0.0, activation=F.relu):
    np.random.seed(weights)
    first, second = L.Linear(3, 8), L.Linear(8, 2)
    return lambda x: second(F.dropout(activation(first(x)), ratio)) * scale + bias


def dropout(ratio=0.5, rescale=True, rows=None, poison=0.0):
    def model(x):
        kept = np.random.rand(rows or len(x), x.shape[1]) >= ratio
        y = x * kept / (1 - ratio if rescale else 1)
        return np.where(np.random.rand() < poison, np.nan, y)

    return model


def noise(scale=1.0, flip=False, shared=False, uniform=False, shift=0.0, dtype=np.float64):
    def draw(shape):
        if uniform:
            return np.random.uniform(-(3**0.5), 3**0.5, shape) * scale + shift
        return np.random.normal(shift, scale, shape)

    def model(x):
        first = draw(x.shape)
        x = x[::-1] if flip else x
        return (x + first).astype(dtype), x + (first if shared else draw(x.shape))

    return model


def faint_noise(scale=0.001, **settings):
    return noise(scale, **settings)


def heavy_tails(power=1.0, rare=0.02):
    def model(x):
        ratio = np.random.randn(*x.shape) / np.random.randn(*x.shape)
        return x + ratio, np.exp(3 * power * np.random.randn(3)), np.random.rand(5) < rare

    return model


def sampler(low=0, high=6, stop=0.3, replace=False):
    def model(x):
        rolls = [np.random.randint(low, high)]
        while np.random.rand() > stop:
            rolls.append(np.random.randint(low, high))
        rows = np.random.randint(0, len(x), len(x)) if replace else np.random.permutation(len(x))
        return rolls, x[rows]

    return model


class Counter:
    def __init__(self, start=0, step=1, counts=True, patience=50):
        self.calls, self.step, self.counts, self.patience = start, step, counts, patience

    def __call__(self, x):
        if self.counts:
            self.calls += self.step
        self.last = x * (1 if self.calls < self.patience else 2)
        return self.last


class Tracker:
    def __init__(self, decay=0.9, averages=True, peaks=True, delays=True):
        self.mean, self.peak, self.previous = (np.zeros(3, np.float32) for _ in range(3))
        self.decay, self.averages, self.peaks, self.delays = decay, averages, peaks, delays

    def __call__(self, x):
        if self.averages:
            self.mean = self.decay * self.mean + (1 - self.decay) * x.mean(0)
        peak, previous = np.maximum(self.peak, x.max(0)), self.previous
        self.peak = peak if self.peaks else self.peak
        self.previous = x[0] if self.delays else previous
        return peak, x + previous


class Window:
    def __init__(self, length=3):
        self.seen, self.length = [], length

    def __call__(self, x):
        self.seen = (self.seen + [x.sum()])[-self.length :]
        return np.stack(self.seen).mean()


class Normalized(chainer.Chain):
    def __init__(self, decay=0.9, ratio=0.0, tracks=True, variance=1.0):
        super().__init__(norm=L.BatchNormalization(3, decay=decay, initial_avg_var=variance))
        self.ratio, self.tracks = ratio, tracks

    def forward(self, x):
        x = F.dropout(x, self.ratio) if self.ratio else x
        if self.tracks:
            return self.norm(x)
        return F.batch_normalization(x, self.norm.gamma, self.norm.beta)


def normalized_after_dropout(**settings):
    return Normalized(ratio=0.25, **settings)


def recurrent(resets=False, forgets_cell=False):
    np.random.seed(0)
    lstm = randomize(L.LSTM(3, 2))

    def model(x):
        if resets:
            lstm.reset_state()
        if forgets_cell:
            lstm.c = None
        return lstm(x)

    return model


def sized(count=None, shape=None, only=None, square=False):
    def model(x):
        assert only is None or abs(x.sum() - only) < 1e-4
        gram = x @ x.T
        pairs = np.maximum(gram, 0).sum() / (count or len(x))
        return pairs, x.reshape(shape or -1).sum(), x.sum() / x.shape[1 - square]

    return model


def masked(ignores=False):
    def model(ids, mask):
        return (ids if ignores else ids * mask).sum(1) / ids.shape[1]

    return model


np.random.seed(0)
X, SQUARE = floats(4, 3), floats(4, 4)
TOKENS = [np.int64([[1, 7, 5, 9, 8, 2]]), np.ones((1, 6), np.int64)]
RANDOM, STATE, SIZES = (
    "under randomness",
    "missing or different state",
    "right only for the example",
)
SLIPS = [
    (RANDOM, dropout_network, [X], [{"weights": n} for n in range(1, 9)]),
    (RANDOM, dropout_network, [X], [{"ratio": 0.2}, {"ratio": 0.0}, {"scale": 2.0}]),
    (RANDOM, dropout_network, [X], [{"bias": 0.5}, {"bias": np.nan}, {"activation": F.tanh}]),
    (RANDOM, dropout, [X], [{"ratio": 0.45}, {"rescale": False}, {"rows": 1}]),
    (RANDOM, dropout, [X], [{"poison": 1.0}, {"poison": 0.05}]),
    (RANDOM, noise, [X], [{"scale": 1.3}, {"shift": 0.2}, {"flip": True}, {"shared": True}]),
    (RANDOM, noise, [X], [{"uniform": True}, {"dtype": np.float32}]),
    (RANDOM, faint_noise, [X], [{"flip": True}, {"shift": 0.003}, {"scale": 0.01}]),
    (RANDOM, heavy_tails, [X], [{"power": 2.0}, {"rare": 0.2}]),
    (RANDOM, sampler, [X], [{"low": 1}, {"high": 7}, {"stop": 0.6}, {"replace": True}]),
    (STATE, Counter, [X], [{"start": 1}, {"step": 2}, {"counts": False}, {"patience": 60}]),
    (STATE, Tracker, [X], [{"decay": 0.89}, {"averages": False}, {"peaks": False}]),
    (STATE, Tracker, [X], [{"delays": False}]),
    (STATE, Window, [X], [{"length": 1}, {"length": 2}, {"length": 4}]),
    (STATE, Normalized, [X], [{"decay": 0.99}, {"tracks": False}, {"variance": 2.0}]),
    (STATE, normalized_after_dropout, [X], [{"decay": 0.8}, {"tracks": False}]),
    (STATE, recurrent, [X], [{"resets": True}, {"forgets_cell": True}]),
    (SIZES, sized, [SQUARE], [{"count": 4}, {"shape": 16}, {"square": True}]),
    (SIZES, sized, [SQUARE], [{"only": float(SQUARE.sum())}]),
    (SIZES, masked, TOKENS, [{"ignores": True}]),
]


def try_slips(tally, repeats, seed):
    def verdict(make, inputs, settings, seed):
        graph = ch2o.compile_model(make(**settings), inputs, train=True)
        return ch2o.verify(make(), inputs, graph, train=True, seed=seed)

    for make, inputs in {make: inputs for _, make, inputs, _ in SLIPS}.items():
        for repeat in range(repeats):
            tally.right(make.__name__, verdict(make, inputs, {}, seed + repeat))
    for kind, make, inputs, slips in SLIPS:
        for settings in slips:
            tally.wrong(kind, f"{make.__name__} {settings}", verdict(make, inputs, settings, seed))


class Tally:
    def __init__(self):
        self.planted, self.caught = collections.Counter(), collections.Counter()
        self.tried = self.failed = 0

    def right(self, name, report):
        self.tried += 1
        if not report:
            self.failed += 1
            print(f"failed the right graph of {name}:\n{report}", flush=True)

    def wrong(self, kind, name, report):
        self.planted[kind] += 1
        self.caught[kind] += not report
        if report:
            unreached = ", but listed an unreached branch" if report.unreached else ""
            print(f"missed {kind} in {name}{unreached}", flush=True)

    def __str__(self):
        rows = [f"{kind:32} {self.caught[kind]:4} of {n}" for kind, n in self.planted.items()]
        total = f"caught {self.caught.total()} of {self.planted.total()} faults"
        return "\n".join([*rows, f"{total}, and failed {self.failed} of {self.tried} right graphs"])


def main():
    parser = argparse.ArgumentParser(description="Count the planted faults that verify catches.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--edits", type=int, default=3, help="faults in each case's graph")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each right model here")
    options = parser.parse_args()
    # An edited loop may double an array on every trip.
    resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
    warnings.simplefilter("ignore")
    tally = Tally()
    if options.edits:
        try_edits(tally, options.edits, options.seed)
    if options.repeats:
        try_slips(tally, options.repeats, options.seed)
    print(tally)
    return bool(tally.failed)


if __name__ == "__main__":
    sys.exit(main())
