"""Random programs in which nearly every statement shares an object or changes one in place.

Arrays and their views, lists, dicts and instances move between names and lists, inside branches
and loops. Everything is returned, so a change that misses an alias, or reaches a stranger, shows.
One program in eight keeps some of its objects for the next call.
"""

import random

import numpy as np

PREAMBLE = """\
import copy
import types

import numpy as np


class Node:
    def __init__(self, n, w):
        self.n, self.w, self.log = n, w, []


def record(n, w):
    return {"n": n, "w": w, "seen": [n]}


def summary(records, nodes):
    return (
        [e["n"] + 7 * sum(e["seen"]) + 100 * float(e["w"] @ WEIGHTS) for e in records],
        [e.n + 7 * sum(e.log) + getattr(e, "mark", 0) + 100 * float(e.w @ WEIGHTS) for e in nodes],
    )


WEIGHTS, KEPT = np.float32([1, 3, 5]), types.SimpleNamespace(ss=[], us=[], o=None)


def program(m, i, p, xs, ns):
    j, k, grid = len(m), 1, np.arange(9, dtype=np.float32).reshape(3, 3) + i
    a, b, ms, ys = m.sum(axis=0), np.ones(3, np.float32), [1], [grid[0]]
    r, s, u, v, o = record(1, a), record(i, b * 2), Node(2, b), Node(i, a + 1), None
    rs, ss, us = [record(n, b + n) for n in [0, *ns]], [r], [v]
    xs, rows = [b * 4, *xs], [[n] for n in [2, *ns]]
    groups, book = [[s] for _ in range(j + 1)], {}
"""
RESULT = (
    "j, k, a, b, grid, ns, ms, [sum(e) for e in [*rows, *book.values()]], "
    "np.stack(xs), np.stack(ys), "
    "summary([r, s, *rs, *ss, o or r, *groups[0], *groups[-1]], [u, v, *us])"
)
NAMES = {
    "Int": ["j", "k"],
    "Vector": ["a", "b"],
    "Vectors": ["xs", "ys"],
    "Numbers": ["ns", "ms"],
    "Record": ["r", "s"],
    "Records": ["rs", "ss"],
    "Node": ["u", "v"],
    "small": "0123",
}

# As in `statements.py`. No list of objects is ever empty, so few runs fail.
EXPRESSIONS = {
    "int": [
        "{Int}",
        "i",
        "{small}",
        "len({numbers})",
        "{record}['n']",
        "{node}.n",
        "({int} + 1) % 5",
    ],
    "flag": [
        *["p", "i > {small}", "{int} % 2 == 0", "{int} < {int}", "bool({vector}[0] > 2)"],
        *["o is None", "{record} is {record}", "{node} is not {node}", "{numbers} is {numbers}"],
        "{vector} is {vector}",
    ],
    "vector": [
        *["{Vector}", "{Vector} + 1", "{Vector}[::-1]", "grid[{int} % 3]", "grid[:, {int} % 3]"],
        *["grid.reshape(-1)[{int} % 4 :][:3]", "grid.T[1, ::-1]", "{vector}.copy()", "{node}.w"],
        *["{record}['w']", "xs[{int} % len(xs)]", "ys[-1]", "{vector} if {flag} else {vector}"],
    ],
    "numbers": [
        *["{Numbers}", "[{int}]", "{numbers}[:3]", "{record}['seen']", "{node}.log", "rows[-1]"],
        *["rows[{int} % len(rows)]", "{numbers} if {flag} else {numbers}"],
        "book.get({int} % 3, {numbers})",
    ],
    "record": [
        *["{Record}", "record({int}, {vector})", "rs[{int} % len(rs)]", "ss[{int} % len(ss)]"],
        *["{Records}[-1]", "groups[0][-1]", "dict({record})", "copy.deepcopy({record})", "o or r"],
        *["{record} if {flag} else {record}", "max({Records}, key=lambda e: e['n'])"],
    ],
    "node": [
        *["{Node}", "Node({int}, {vector})", "us[{int} % len(us)]", "us[-1]", "copy.copy({node})"],
        *["{node} if {flag} else {node}"],
    ],
}
# For each sort of object, the statements that share one and those that change one.
STATEMENTS = {
    "arrays": [
        *[
            "{Vector} = {vector}",
            "{Vector}, {Vector} = {vector}, {vector}",
            "{record}['w'] = {vector}",
        ],
        *["{Vectors}.append({vector})", "{Vectors} = {Vectors}[::-1][:4]", "{node}.w = {vector}"],
        *[
            "xs[{int} % len(xs)] = {vector}",
            "grid = grid.T",
            "grid = grid[::-1] if {flag} else grid + 1",
        ],
        *["{Vector} += 1", "{vector}[{int} % 3] = {int}", "{vector}[1:] = {vector}[:2]"],
        *["grid[{int} % 3] -= 2", "{record}['w'] %= 5", "ys[-1] -= 1", "{vector}.fill({int})"],
        "a, b, xs, ys = copy.deepcopy((a, b, xs, ys))",
    ],
    "lists": [
        *["{Numbers} = {numbers}", "{record}['seen'] = {numbers}", "{node}.log = {numbers}"],
        *["rows.append({numbers})", "rows[{int} % len(rows)] = {numbers}", "rows = rows[:2] * 2"],
        *["{numbers}.append({int})", "{numbers}.append({int})", "{numbers}.clear()", "ss = rs"],
        *["{numbers}[:1] = [{int}, 2]", "{Numbers} += {numbers}[:1]", "{numbers}.reverse()"],
        *["rows, ms = copy.deepcopy((rows, ms))", "rows = rows[:2] + copy.deepcopy(rows)[:2]"],
        *["book[{int} % 3] = {numbers}", "book.setdefault({int} % 3, []).append({int})"],
    ],
    "dicts": [
        *["{Record} = {record}", "o = {record}", "o = None", "{Records}.append({record})"],
        *["{Records} = sorted({Records}, key=lambda e: -e['n'])[:3]", "rs.insert(0, ss[-1])"],
        *["{Records} = [e for e in {Records} if e['n'] % 2] + [{record}]", "ss[0] = {record}"],
        *["{Records}.append({Records}.pop(0)) if len(rs) > 1 < len(ss) else None"],
        *["{record}['n'] += 1", "{record}['n'] = {int}", "{record}.update(n={int}, w={vector})"],
        *[
            "s, ss = copy.deepcopy((r, rs + ss[:2]))",
            "groups[{int} % len(groups)].append({record})",
        ],
        *["groups.append({Records})", "{Records} = groups[-1]", "groups = copy.deepcopy(groups)"],
    ],
    "instances": [
        *["{Node} = {node}", "us.append({node})", "us = us[::-1][:3]", "us[-1] = {node}"],
        *["{node}.n += 1", "{node}.n = {int}", "{node}.mark = {int}", "{Int} = {int}"],
        *["k = us.index(u) if u in us else us.count({node})", "us = copy.deepcopy(us)"],
    ],
}
LOOPS = [
    *["for {Int} in range({int} % 3):", "for {Int} in range(2):", "for {Record} in {Records}[:3]:"],
    *["for {Node} in us[:2]:", "for {Vector} in {Vectors}[:3]:", "for {Numbers} in rows[:2]:"],
    *["for {Vector} in grid[{int} % 3 :]:", "for {Record}, {Node} in zip(tuple(rs[:2]), us[:]):"],
]


class _Writer:
    def __init__(self, seed):
        self.random, self.lines, self.depth = random.Random(seed), [], 0
        sorts = self.random.sample(sorted(STATEMENTS), self.random.choice([1, 1, 2, 4]))
        self.simple = [statement for sort in sorts for statement in STATEMENTS[sort]]

    def __getitem__(self, sort):
        if sort in NAMES:
            return self.random.choice(NAMES[sort])
        templates = EXPRESSIONS[sort][: 2 if self.depth > self.random.randint(0, 1) else None]
        self.depth += 1
        text = self.random.choice(templates).format_map(self)
        self.depth -= 1
        return text if text.isalnum() else f"({text})"

    def line(self, indent, template):
        self.lines.append("    " * indent + template.format_map(self))

    def block(self, indent, in_loop, count):
        for _ in range(count):
            roll = self.random.random() + (indent - 1) * 0.12
            if roll > 0.36:
                self.line(indent, self.random.choice(self.simple))
            elif roll < 0.22:
                self.line(indent, self.random.choice(LOOPS))
                self.block(indent + 1, True, self.random.randint(1, 3))
            else:
                self.line(indent, "if {flag}:")
                self.block(indent + 1, in_loop, self.random.randint(1, 2))
                if in_loop and self.random.random() < 0.4:
                    self.line(indent + 1, self.random.choice(["break", "continue"]))


def source(seed):
    """A module that defines `program`."""
    writer = _Writer(seed)
    has_state = seed % 8 == 7
    if has_state:
        writer.line(1, "ss, us, o = KEPT.ss + ss, KEPT.us + us, KEPT.o")
    writer.block(1, False, writer.random.randint(3, 6))
    if has_state:
        writer.line(1, "KEPT.ss, KEPT.us, KEPT.o = ss[::-1][:3], us[:2], o")
    return PREAMBLE + "\n".join(writer.lines) + f"\n    return {RESULT}\n"


def calls(seed, count=8):
    """Arguments for `program`. The first has no empty list, since it gives the types."""
    generator = np.random.default_rng(seed)

    def arguments(least):
        rows, vectors, numbers = generator.integers(least, 4, 3)
        return [
            generator.integers(-2, 3, (rows, 3)).astype(np.float32),
            int(generator.integers(-1, 5)),
            bool(generator.integers(2)),
            list(generator.integers(-2, 3, (vectors, 3)).astype(np.float32)),
            generator.integers(0, 5, numbers).tolist(),
        ]

    return [arguments(int(i == 0)) for i in range(count)]
