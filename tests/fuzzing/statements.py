"""Random programs with nested control flow, containers, aliasing and indexing.

Numbers stay small and whole, so that floats are exact and both sides take the same branches. An
operation that may fail feeds `check`, which is always returned, so its failure cannot be dropped.
"""

import random

import numpy as np

INTS, FLOATS, FLAGS = ["i", "j", "k"], ["s", "t"], ["p", "q"]
VECTORS = ["a", "b", "c"]  # float32[3]
NUMBER_LISTS, VECTOR_LISTS = ["ns", "ms"], ["xs", "ys"]
NAMES = [*INTS, *FLOATS, *FLAGS, *VECTORS, *NUMBER_LISTS, *VECTOR_LISTS]
NAMES += ["m", "v", "o", "pair", "check", "table", "groups", "records", "stages"]

PREAMBLE = """\
import numpy as np


class Box:
    def __init__(self, n, w):
        self.n, self.w = n, w

    def bump(self, by):
        self.n = (self.n + by) % 13
        return self.n

    __call__ = bump


def steps(count, skip):
    for step in range(count):
        if step != skip:
            yield step * 2


def shifted(n, by=3):
    return (n + by) % 7


def relay(*args, **options):
    return shifted(*args, **options) + len(options)


def program(m, v, i, s, p, xs, ns):
    j, k, t, q, check, o = 2, len(m), 0.5, False, 0, None
    a, b, c = np.ones(3, np.float32), np.arange(3, dtype=np.float32), m.sum(axis=0)
    ys, ms, pair = [], [1, 2], (i, b + 1)
    d, box = {"n": 1, "w": a * 2}, Box(i, b * 3)
    table, groups = [[0] * (k + 1) for _ in range(k + 1)], [[a + 2]]
    records, stages = [{"n": n, "seen": [n]} for n in [0, *ns]], []
"""
RESULTS = [name for name in NAMES if name not in ("groups", "stages")] + ["d", "box.n", "box.w"]
RESULTS += ["[sum(group, np.zeros(3, np.float32)) for group in groups]", "np.array(ms)"]

# In a template, {name} is a fresh expression of that sort and {Name} is a variable.
EXPRESSIONS = {
    "int": [
        *["{Int}", "{Int}", "{small}", "{small}", "len({sized})", "box.n", "d['n']", "pair[0]"],
        *["({int} + {int}) % 11", "({int} * {int}) % 7 - 3", "{int} - {small}", "{int} // 2"],
        *["min({int}, {int})", "max({int}, {int})", "abs({int})", "int({float})", "int({flag})"],
        *["({int} if {flag} else {int})", "sum({Numbers}) % 9", "int(v.sum()) % 5", "m.shape[0]"],
        *["({int} or {small})", "({int} and {int})", "d.get('extra', {int})", "({int} ^ {int})"],
        *["sum(1 for e in v if e > {int})", "max({Numbers}, default={int})", "box.bump({int})"],
        *["(ns[-1] if ns else {int})", "int({vector}.argmax())"],
        "relay({int}, **(dict(by={int}) if {flag} else dict()))",
        *["table[{row}][{row}]", "records[{record}]['n']", "len(groups[-1])"],
    ],
    "float": [
        *["{Float}", "{Float}", "{small} * 0.5", "float({int})", "({float} + {float}) % 8"],
        *["float({vector}[{lane}])", "float({vector}.sum()) % 16", "-{float}", "{float} // 2"],
        *["max({float}, {float})", "({float} if {flag} else {float})"],
    ],
    "flag": [
        *["{Flag}", "{int} < {int}", "{int} == {int}", "{int} % 2 == 0", "{float} > {float}"],
        *["not ({flag})", "(({flag}) and ({flag}))", "(({flag}) or ({flag}))", "o is None"],
        *["{int} <= {int} < {int}", "bool({vector}[{lane}] > {small})", "bool({Numbers})"],
        *["{int} in {Numbers}", "any(e > {int} for e in {Numbers})", "'extra' in d"],
        *["bool(({vector} > {vector}).any())", "{int} in (1, 3, k)", "len({sized}) > {small}"],
    ],
    "vector": [
        *["{Vector}", "{Vector}", "box.w", "d['w']", "pair[1]", "{Vector}[::-1]"],
        *["({vector} + {vector}) % 16", "({vector} * {int}) % 8", "({vector} - {small})"],
        *["{vector}.copy()", "np.maximum({vector}, {vector})", "m.sum(axis=0) % 16"],
        *["np.where({vector} > {small}, {vector}, {vector})", "({vector} if {flag} else {vector})"],
        *["{vector}[[2, 0, {lane}]]", "np.full(3, {int}, np.float32)", "np.sort({vector})"],
        *["(o if o is not None else {vector})", "(sum({Vectors}, {vector}) % 16)"],
    ],
    "row": ["0", "-1", "{int} % len(table)"],
    "record": ["0", "-1", "{int} % len(records)"],
    "lane": ["0", "1", "-1", "({int}) % 3"],
    "sized": ["m", "v", "{Numbers}", "{Vectors}", "v[v > {int}]", "m[{int}:]"],
}
SIMPLE = [
    *["{Int} = {int}", "{Int} = {int}", "{Float} = {float}", "{Flag} = {flag}"],
    *["{Int} += {small}", "{Int}, {Int} = {int}, {int}", "box.n = {int}", "d['n'] += {small}"],
    *["{Vector} = {vector}", "{Vector} = ({vector} + {small}) % 16", "box.w = {vector}"],
    *["{Vector}, {Vector} = {Vector}, {Vector}", "d['w'] = {vector}", "pair = {int}, {vector}"],
    *["o = {vector}", "o = None", "d['extra'] = {int}", "d.pop('extra', None)"],
    *["box = Box({int}, {vector})", "{Numbers}.append({int})", "{Vectors}.append({vector} + 1)"],
    *["{Numbers} = {Numbers}[:4] + [{int}]", "{Numbers} = {Numbers}[{int}:]"],
    *["{Numbers}.insert({int}, {int})", "{Numbers}.reverse()", "{Numbers} = sorted({Numbers})"],
    *["{Numbers} = [(e + {int}) % 7 for e in {Numbers} if e != {int}]", "{Numbers}.clear()"],
    *["{Vectors} = [(e * 2 + {vector}) % 16 for e in {Vectors}]", "{Vectors} = {Vectors}[::-1]"],
    *["{Vectors} = [row + 1 for row in m]", "v = v[v != {int}]", "v = np.append(v[:5], {int})"],
    *["m = m[::-1] + 0", "m = np.concatenate([m[:4], {vector}[None]])", "v = (v + {int}) % 7"],
    *["check = (check + {Numbers}[{int}]) % 97", "check = (check + {int} // {int}) % 97"],
    *["check = (check + int(m[{int}, {lane}])) % 97", "check = (check + {Numbers}.pop()) % 97"],
    *["assert {int} != 6, 'six'", "{Numbers} = list({Numbers})", "{Numbers} = [{int}, {int}]"],
    *["table[{row}][{row}] = {int}", "records[{record}]['n'] += {small}", "{Numbers}.insert(0, 1)"],
    *["records.append(dict(n={int}, seen={Numbers}[1:]))", "groups.append({Vectors}[:-1])"],
    *["{Vectors} = [e + 1 for e in groups[{int} % len(groups)]]", "v = np.array({Numbers}, int)"],
    *["({flag}) and stages.append(Box({int}, b))", "{Int} = sum(f({small}) for f in stages) % 9"],
]
# These change an array in place or share a list, so that aliasing decides the answer.
ALIASING = [
    *["{Vector} += {small}", "{Vector}[{lane}] = {int}", "{Vector}[1:] = {vector}[:2]"],
    *["{Vector} %= 4", "box.w -= 1", "d['w'][{lane}] += 1", "{Vectors}.append({Vector})"],
    *["m[:, {lane}] = {int}", "m[{int}:] += 1", "v[v > {int}] = {small}", "ms = ns", "ys = xs"],
    *["{Vector} = m[-1] if len(m) else {vector}", "({Numbers} if {flag} else {Numbers}).append(1)"],
    *["table[{row}] = table[{row}]", "records[{record}]['seen'].append({int})"],
    *["records.append(records[{record}])", "{Numbers} = records[{record}]['seen']"],
    *["records[{record}]['seen'] += {Numbers}[:2]", "groups[{int} % len(groups)] += {Vectors}[:2]"],
    *["({flag}) and stages.append(box)"],
]
LOOPS = [
    ("for {Int} in range({int} % 4):", None),
    ("for {Int} in range({small}):", None),
    ("for {Int} in range({int} % 5, {int} % 3, -1):", None),
    ("for {Int} in {Numbers}[:3]:", None),
    ("for {Int} in steps({int} % 4, {int}):", None),
    ("for {Int} in ({int}, {int}):", None),
    ("for {Int}, row in enumerate(m[:3]):", "{Vector} = row + 1"),
    ("for row in reversed({Vectors}[:3]):", "{Vector} = ({vector} + row) % 16"),
    ("for record in records[:3]:", "record['n'] = (record['n'] + {int}) % 9"),
    ("for e, {Int} in zip(v[:3], {Numbers}[:]):", "{Int} = int(e)"),
]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.depth, self.serial = [], 0, 0
        self.simple = SIMPLE + ALIASING * self.random.choice([0, 0, 1, 2])
        results = self.random.sample(RESULTS, self.random.randint(2, 8))
        self.result = ", ".join(dict.fromkeys(["check", *results]))

    def __getitem__(self, sort):
        pools = {"Int": INTS, "Float": FLOATS, "Flag": FLAGS, "Vector": VECTORS}
        pools |= {"Numbers": NUMBER_LISTS, "Vectors": VECTOR_LISTS, "small": "01234"}
        if sort in pools:
            return self.random.choice(pools[sort])
        templates = EXPRESSIONS[sort]
        if self.depth > self.random.randint(0, 2):
            templates = templates[:2]
        self.depth += 1
        text = self.random.choice(templates).format_map(self)
        self.depth -= 1
        return text if text.isalnum() or sort == "sized" else f"({text})"

    def line(self, indent, template):
        self.lines.append("    " * indent + template.format_map(self))

    def block(self, indent, in_loop, exit_with, count=None):
        for _ in range(count or self.random.randint(1, 3)):
            self.statement(indent, in_loop, exit_with)

    def statement(self, indent, in_loop, exit_with):
        roll = self.random.random() + (indent - 1) * 0.1
        if indent > 4 or roll > 0.5:
            self.line(indent, self.random.choice(self.simple))
        elif roll < 0.2:
            self.loop(indent, exit_with)
        elif roll < 0.23:
            self.function(indent)
        elif roll < 0.25:
            self.line(indent, "try:")
            self.block(indent + 1, in_loop, exit_with)
            self.line(indent, "finally:")
            self.line(indent + 1, "box.n = {int}")
        elif roll < 0.38:
            self.conditional(indent, in_loop, exit_with)
        else:
            exits = [f"return {exit_with}"] + ["break", "continue"] * 2 * in_loop
            self.line(indent, "if {flag}:")
            if self.random.random() < 0.4:
                self.block(indent + 1, in_loop, exit_with, 1)
            self.line(indent + 1, self.random.choice(exits))

    def conditional(self, indent, in_loop, exit_with):
        tails = self.random.choice([[], ["else:"], ["elif {flag}:"], ["elif {flag}:", "else:"]])
        for head in ["if {flag}:", *tails]:
            self.line(indent, head)
            self.block(indent + 1, in_loop, exit_with)

    def loop(self, indent, exit_with):
        self.serial += 1
        head, first = self.random.choice(LOOPS)
        if self.random.random() < 0.25:
            fuel = f"fuel{self.serial}"
            self.line(indent, f"{fuel} = {{small}}")
            head = self.random.choice([f"while {fuel} and {{flag}}:", "while True:"])
            first = f"if ({fuel} := {fuel} - 1) < 0: break"
        has_first_trip = head == "while True:" and self.random.random() < 0.6
        begun, spare = f"begun{self.serial}", f"spare{self.serial}"
        if has_first_trip:
            self.line(indent, f"{begun} = False")
        self.line(indent, head)
        if has_first_trip:
            self.line(indent + 1, f"if {begun}:")
            self.line(indent + 2, f"{spare} = {{vector}}")
            self.line(indent + 2, f"{{Vector}} = {spare}")
            self.line(indent + 1, f"{begun} = True")
        if first:
            self.line(indent + 1, first)
        self.block(indent + 1, True, exit_with)
        if self.random.random() < 0.2:
            self.line(indent, "else:")
            self.block(indent + 1, False, exit_with, 1)

    def function(self, indent):
        self.serial += 1
        name = f"inner{self.serial}"
        self.line(indent, f"def {name}(extra={{int}}):")
        self.line(indent + 1, f"nonlocal {', '.join(NAMES)}, box")
        self.block(indent + 1, False, "{int}")
        self.line(indent + 1, "return extra")
        self.line(indent, f"{{Int}} = {name}()")


def source(seed):
    """A module that defines `program`."""
    writer = _Writer(seed)
    writer.block(1, False, writer.result, writer.random.randint(3, 7))
    writer.line(1, f"return {writer.result}")
    return PREAMBLE + "\n".join(writer.lines) + "\n"


def calls(seed, count=6):
    """Arguments for `program`. The first has no empty list, since it gives the types."""
    generator = np.random.default_rng(seed)

    def arguments(least):
        def size():
            return int(generator.integers(least, 5))

        def floats(*shape):
            return generator.integers(-4, 5, shape).astype(np.float32)

        return [
            floats(size(), 3),
            generator.integers(-3, 6, size()),
            int(generator.integers(-3, 6)),
            int(generator.integers(-6, 7)) / 2,
            bool(generator.integers(2)),
            [floats(3) for _ in range(size())],
            generator.integers(-3, 6, size()).tolist(),
        ]

    return [arguments(int(i == 0)) for i in range(count)]
