"""Labels, objects and nested lists as results."""

import collections
import dataclasses

import ch2o
import ch2o_runtime
from ch2o.cli.main import main

import numpy as np
import pytest

from language.programs import Programs, calls_of, rows, vec
from support import assert_matches, floats, nodes

program = Programs()
NAMES = [f"class_{i}, kind {i % 7}" for i in range(100)]
BY_NUMBER, PAIRS = dict(enumerate(NAMES)), [(name, i / 2) for i, name in enumerate(NAMES)]
LIMITS, VECTOR = dict(PAIRS), np.array(NAMES)


@program
def label_or_out_of_range(n):
    return NAMES[n * 30], PAIRS[n], VECTOR[n], VECTOR[:6][n]


@program
def label_or_a_default(n):
    return BY_NUMBER.get(n * 30, "unknown"), BY_NUMBER.get(n * 30)


@program
def best_labels(x):
    best = np.argsort(-x, kind="stable")[:3]
    return [(NAMES[i], float(x[i])) for i in best], {NAMES[i]: x[i] for i in best}


@program
def edited_labels(n):
    name = NAMES[n]
    return name.replace("_", " ").title(), f"<{name}>", name.split(",")[1].strip(), len(name)


@program
def compared_labels(n):
    name = NAMES[n]
    return name == NAMES[3], name in NAMES[:2], name < NAMES[2 * n], LIMITS[name], name is None


@program
def label_with_effects(n):
    seen = {"kind 3": 0}
    seen.pop(BY_NUMBER[n % 4][-6:], None)
    return len(seen), int(NAMES[n + 7][6:8])


@program
def labels_cross_a_loop(ns):
    last = "start"
    for n in ns:
        if n > 1:
            last = NAMES[n]
    return last, sorted({NAMES[n] for n in ns}), [f"is {'ab'[n % 2]}" for n in ns if n > 9]


@program
def joined_labels(ns):
    words, letters = " ".join(NAMES[n] for n in ns), "".join(["_abcdefg"[n] for n in ns if n])
    return words, [f"{NAMES[n]} or {'ab'[n % 2]}: {letters}" + words for n in ns]


@program
def arrays_as_nested_lists(m):
    return m.tolist(), (m[:, None, None] * m[:, None] * m).tolist()


@program
def lists_of_lists(xs):
    return [[x * i for i in range(len(x))] for x in xs], [tuple(x.tolist()) for x in xs]


@program
def choices_deep_in_lists(xs):
    return [[[x if v > 1 else None if v > 0 else "low" for v in x] for _ in x] for x in xs]


@program
def lists_of_constants(x):
    return ["hit" for v in x if v > 0], [[None] * int(abs(v)) for v in x], [[] for _ in x]


test_matches_python = program.test()


@dataclasses.dataclass
class Detection:
    box: object
    score: float
    label: str


def detections(m):
    return [Detection(row, float(row[0]), NAMES[i]) for i, row in enumerate(m) if row[0] > 0]


def nested_objects(m):
    return Detection([Detection(len(m), v, "a" if v > 0 else None) for v in m[:, 0]], 0.5, "all")


@pytest.mark.parametrize("function", [detections, nested_objects])
def test_objects_in_a_list_give_all_their_fields(function):
    compiled = ch2o_runtime.load(assert_matches(function, *calls_of(function)))
    whole = dataclasses.asdict(Detection(function(rows(4)), 0, ""))["box"]
    np.testing.assert_equal(compiled(rows(4)), whole)


@pytest.mark.parametrize(
    ("function", "version"),
    [
        (lambda y: NAMES[:64][y.argmax()], 1),
        (lambda y: (NAMES[:3] * 40)[y.argmax()], 1),
        (lambda y: [y.tolist() for _ in y], 1),
        (lambda y: NAMES[:65][y.argmax()], 2),
        (lambda y: {int(v): v for v in y}, 2),
        (lambda y: [[y for _ in y] for _ in y], 2),
        (lambda y: "".join("ab"[int(v > 0)] for v in y), 2),
        (lambda y: [None for _ in y], 2),
    ],
)
def test_only_what_is_new_needs_version_2(function, version, tmp_path):
    first, *others = calls_of(function)
    ch2o.generate_testcase(function, first, output_dir=tmp_path, more_inputs=others[:2])
    assert main(["check", str(tmp_path)]) == 0
    assert ch2o_runtime.load(tmp_path / "model.onnx").signature["version"] == version


def test_a_label_takes_a_few_nodes():
    names = [f"word_{i}" for i in range(2000)]
    assert len(nodes(assert_matches(lambda n: names[n].split("_")[1], [3], [-1], [2000]))) < 40


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [name for name, score in zip(NAMES, x) if score > 0],
        lambda x: [{"name": name, "at": i} for i, name in enumerate(NAMES) if x[i % len(x)] > 0],
        lambda x: max(scores := dict(zip(NAMES, x)), key=scores.get),
        lambda x: collections.Counter(NAMES[:7][int(v) % 7] for v in x),
    ],
)
def test_a_loop_that_chooses_labels_is_not_unrolled(function):
    assert len(nodes(assert_matches(function, [floats(100)], [floats(5)], [floats(200)]))) < 200


class PerTrack:
    def __init__(self):
        self.recent = collections.defaultdict(lambda: collections.deque(maxlen=2))
        self.batches = [[vec(1)], [vec(2, 3), vec()]]

    def __call__(self, k, xs):
        self.recent[k].append(np.float32(len(xs)) * np.ones(2))
        self.batches = [self.batches[-1], xs]
        return np.mean(self.recent[k], 0), self.batches


def test_nested_lists_of_recent_inputs_as_state():
    assert_matches(PerTrack(), *calls_of(PerTrack()) * 2, stateful=True)


class Window:
    def __init__(self):
        self.recent = collections.deque([np.zeros(2)], maxlen=3)

    def __call__(self, x):
        self.recent.appendleft(x)
        self.recent.rotate(-1)
        reverse = self.recent.copy()
        reverse.reverse()
        return np.array(self.recent), np.concatenate(reverse), np.mean(self.recent, 0)


class Wrapped:
    data = ()

    def __call__(self, x):
        self.data = [*self.data[-2:], x]
        return np.array(Sequence(self.data))


@dataclasses.dataclass
class Sequence:
    items: list

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[i]


@pytest.mark.parametrize("model", [Window, Wrapped])
def test_numpy_sees_the_recent_inputs_in_any_sequence(model):
    assert_matches(model(), *([vec(i, -i)] for i in range(5)), stateful=True)
