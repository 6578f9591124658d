"""Random programs over Python's object protocols.

A program draws a few themes. Each gives members for a class `A` and its subclass `B`, helpers,
expressions and statements, and these are mixed with those of the other themes. Every protocol
method may call `mark`, which folds its argument into a hash, so the order of effects is part of the
result. The model is an object that keeps some of what it makes, and is called several times.
"""

import dataclasses
import random
import re
import textwrap

import numpy as np

PREAMBLE = """\
import collections, contextlib, contextvars, copy, dataclasses, functools, itertools
import operator, threading, weakref
import numpy as np

trace = 0

def mark(value):
    global trace
    trace = (trace * 31 + value) % 10007
    return value

class Problem(Exception):
    pass
"""
INITIALISER = """\
def __init__(self, a, b):
    self.a, self.b, self.items = a, b, [a, 1]
"""
MODEL = """\
class Model:
    def __init__(self):
        self.count, self.kept = 0, {Class}(1, 2)

    def __call__(self, n, flag, x):
        global trace
        trace, i, j = 0, {start}, len(x)
        p, q, ns = A(n, {small}), {Class}({small}, j), [1, {start}]
"""
RESULT = "return trace, i, j, p.a, q.a, q.b, sum(p.items), sum(q.items), len(ns), sum(ns)"


@dataclasses.dataclass
class Theme:
    """In a template, `{name}` is a fresh piece of that sort, and a line `...` is a block.

    One alternative is drawn from each group of `members` and of `helpers`.
    """

    members: list[list[str]] = dataclasses.field(default_factory=list)
    helpers: list[list[str]] = dataclasses.field(default_factory=list)
    setup: str = ""
    result: str = ""
    sorts: dict[str, list[str]] = dataclasses.field(default_factory=dict)


BASE = {
    "small": list("01234"),
    "start": ["n", "2"],
    "Class": ["A", "B"],
    "Int": ["i", "j"],
    "Obj": ["p", "q"],
    "obj": ["p", "q", "p", "q", "self.kept"],
    "atom": ["n", "i", "j", "{small}", "{obj}.a", "{obj}.b", "self.count"],
    "int": ["{atom}", "mark({int})", "({int} + {int}) % 7", "({int} if {flag} else {int})"],
    "flag": ["flag", "{atom} > {small}", "{int} % 2 == 0"],
    "own": ["self.a", "self.b", "{small}", "mark(self.a)", "(self.a + {small}) % 5"],
    "effect": ["pass", "mark({small})", "mark(self.b)", "self.b = (self.b + 1) % 5"],
    "note": ["pass", "mark({small})"],
    "error": ["Problem", "ValueError", "KeyError", "IndexError", "AttributeError"],
    "iterable": ["ns[:3]", "range({atom} % 4)", "{obj}.items[:3]", "map(int, x)", "({atom}, 3)"],
    "statement": [
        *["{Int} = {int}", "mark({int})", "{obj}.a = {int}", "{obj}.items.append({int})"],
        *["self.count = (self.count + {int}) % 5", "{Obj} = {Class}({int}, {int})"],
        *["if {flag}:\n    ...", "if {flag}:\n    ...\nelse:\n    ..."],
        *["for {Int} in {iterable}:\n    ...", "ns.append({int})"],
    ],
}

ITERATION = Theme(
    members=[
        [
            "def __iter__(self):\n    {effect}\n    yield {own}\n    {effect}\n    yield {own}",
            "def __iter__(self):\n    return iter([{own}, {own}])",
            "def __getitem__(self, k):\n    {effect}\n    return (self.a, 1, {own})[k]\n"
            "def __len__(self):\n    return {small}",
            "def __iter__(self):\n    return Countdown({own} % 4)",
        ]
    ],
    helpers=[
        [
            "class Countdown:\n    def __init__(self, left):\n        self.left = left\n"
            "    def __iter__(self):\n        return self\n"
            "    def __next__(self):\n        if self.left <= 0:\n            raise StopIteration\n"
            "        self.left -= 1\n        return {noted}(self.left)"
        ]
    ],
    setup="it = iter({iterable})",
    sorts={
        "noted": ["mark", "int"],
        "iterable": [
            *["{obj}", "{obj}", "it", "it", "Countdown({small})", "map(mark, {iterable})"],
            *["(e + {atom} for e in {iterable})", "itertools.islice({iterable}, {small})"],
            *["(a - b for a, b in zip({iterable}, {iterable}))", "filter(None, {iterable})"],
            *[
                "itertools.chain({iterable}, {iterable})",
                "(k * e for k, e in enumerate({iterable}))",
            ],
            "map(sum, itertools.zip_longest({iterable}, {iterable}, fillvalue=1))",
            "itertools.takewhile(lambda e: e < 3, {iterable})",
        ],
        "int": ["sum({iterable})", "next(it, {small})", "max({iterable}, default=0)"],
        "flag": ["{atom} in {iterable}", "any(e > 1 for e in {iterable})", "all({iterable})"],
        "statement": [
            *["it = iter({iterable})", "ns = list({iterable})", "mark(next(it, 5))"],
            "for e in {iterable}:\n    if mark(e) > {small}:\n        break",
        ],
    },
)
GENERATORS = Theme(
    helpers=[
        [
            "def steps(count):\n    {note}\n    for k in range(count):\n"
            "        yield k + {small}\n        {note}",
            "def steps(count):\n    try:\n        yield count\n        {note}\n        yield 1\n"
            "    finally:\n        mark(9)",
            "def steps(count):\n    yield from (1, count)\n    if count > 1:\n        return\n"
            "    yield mark(2)",
            "def steps(count):\n    inner = (mark(k) for k in range(count + 1))\n"
            "    def outer():\n        yield from inner\n"
            "    for k in outer():\n        if k > {small}:\n            break\n"
            "    yield from inner",
        ],
        [
            f"def totals(step):\n    total = {start}\n    for _ in range(3):\n"
            f"        {change}\n        yield total"
            for start in ("[0]", "np.zeros(1, int)")
            for change in ("total[0] += step", "total = total.copy(); total[0] += step")
        ],
    ],
    setup="made = steps({small})",
    sorts={
        "iterable": [
            *["steps({atom} % 4)", "steps({small})", "made"],
            "(int(t[0]) + e for t, e in zip(totals({atom}), {iterable}))",
            "(int(t[0]) for t in list(totals({atom})))",
        ],
        "int": ["next(made, {small})", "sum({iterable})"],
        "statement": ["mark(next(made, 5))", "made = steps({small})", "ns = [*{iterable}]"],
    },
)
EXCEPTIONS = Theme(
    helpers=[
        [
            "def risky(value):\n    {note}\n    if value > {small}:\n"
            "        raise {error}(value)\n    return value",
            "def risky(value):\n    try:\n        return mark((1, 2, 3)[value])\n"
            "    except {error}:\n        {note}\n        raise",
            "def risky(value):\n    return mark(6 // value)",
        ]
    ],
    sorts={
        "caught": ["{error}", "Exception", "({error}, ZeroDivisionError)", "LookupError"],
        "known": ["{small}", "{small}", "{small}", "{atom}"],
        "statement": [
            "try:\n    ...\n    {Int} = risky({known})\nexcept {caught}:\n    ...",
            "try:\n    risky({known})\nexcept {caught}:\n    ...\nelse:\n    ...",
            "try:\n    ...\nfinally:\n    mark({int})",
            "try:\n    raise Problem({int}, {atom})\nexcept Problem as problem:\n"
            "    {Int} = problem.args[{small} % 2]",
            "try:\n    try:\n        risky({known})\n    finally:\n        ...\n"
            "except Exception:\n    ...",
        ],
    },
)
COPYING = Theme(
    members=[
        [
            *["", "", "def __copy__(self):\n    return type(self)({own}, {own})"],
            "def __deepcopy__(self, memo):\n    made = memo[id(self)] = A({own}, self.b)\n"
            "    made.items = copy.deepcopy(self.items, memo)\n    return made",
            "def __getstate__(self):\n    return dict(self.__dict__, b={own})",
            "def __reduce__(self):\n    return A, ({own}, {own})",
        ],
        ["", "def __setstate__(self, state):\n    self.__dict__.update(state)\n    {effect}"],
    ],
    sorts={
        "copier": ["copy.copy", "copy.deepcopy"],
        "int": ["{copier}({obj}).b", "len({copier}({obj}).items)"],
        "statement": [
            *["{Obj} = {copier}({obj})", "p, q = {copier}([{obj}, {obj}])"],
            *["{Obj}, ns = {copier}(({Obj}, {Obj}.items))", "ns = {copier}(ns)"],
            *["{copier}({obj}).items.append(1)", "{copier}(vars({obj}))['a'] = {int}"],
            "self.kept = copy.deepcopy({Obj})",
        ],
    },
)
NAMESPACES = Theme(
    members=[["", "c = {small}"]],
    sorts={
        "name": ["'c'", "'d'"],
        "holder": ["{obj}", "{obj}", "self", "{Class}"],
        "int": [
            *["len(vars({obj}))", "getattr({holder}, {name}, {small})", "len(vars(self))"],
            *["{obj}.__dict__.get({name}, 5)", "ord(list(vars({Obj}))[-1][0])"],
        ],
        "flag": ["hasattr({holder}, {name})", "{name} in vars({holder})"],
        "statement": [
            *["setattr({holder}, {name}, {int})", "vars({obj})[{name}] = {int}"],
            *["vars({obj}).pop({name}, None)", "{obj}.__dict__.update(a={int}, d={atom})"],
            "{Obj}.a = vars(p).pop('a'); p.a = {small}",
        ],
    },
)
CACHES = Theme(
    members=[
        ["@functools.cached_property\ndef lazy(self):\n    return {own}"],
        [
            "@{cache}\ndef recall(self, k):\n    return k + {small}",
            "@{cache}\ndef recall(self, k):\n    return k + {own}",
        ],
    ],
    helpers=[["@{cache}\ndef table(k):\n    return [k, {small}]"]],
    sorts={
        "cache": ["functools.cache", "functools.lru_cache", "functools.lru_cache(maxsize=1)"],
        "int": ["{obj}.lazy", "{obj}.lazy", "{obj}.recall({small})", "sum(table({atom}))"],
        "statement": ["mark({obj}.recall({atom}))", "vars({obj}).pop('lazy', None)"],
    },
)
DESCRIPTORS = Theme(
    members=[
        [
            "level = Field()",
            "@property\ndef level(self):\n    return {own}\n"
            "@level.setter\ndef level(self, value):\n    self.b = value\n    {effect}",
        ],
        [
            "@classmethod\ndef make(cls, k):\n    return cls(k, {small})",
            "@staticmethod\ndef make(k):\n    return A({small}, k)",
        ],
        [
            "ghost = {small}",
            "def __getattr__(self, name):\n    if name != 'ghost':\n"
            "        raise AttributeError(name)\n    return {own}",
            "@property\ndef ghost(self):\n    {note}\n    raise AttributeError",
        ],
        ["", "", "def __setattr__(self, name, value):\n    object.__setattr__(self, name, value)"],
    ],
    helpers=[
        [
            "class Field:\n    def __get__(self, owner, cls):\n        return mark(owner.a) + 1\n"
            + setter
            for setter in (
                "",
                "    def __set__(self, owner, value):\n        owner.b = mark(value)",
            )
        ]
    ],
    sorts={
        "int": ["{obj}.level", "getattr({obj}, 'ghost', 7)", "{obj}.make({atom}).a"],
        "statement": ["{obj}.level = {int}", "{obj}.level += 1", "{Obj} = {obj}.make({int})"],
    },
)
OPERATORS = Theme(
    members=[
        [
            "def __add__(self, other):\n    return {own} if {accepts} else NotImplemented",
            "def __add__(self, other):\n    return {own}",
        ],
        ["def __radd__(self, other):\n    return {own} + 5"],
        ["def __imul__(self, k):\n    self.a = self.a * k % 7\n    return self", ""],
        ["def __mul__(self, k):\n    return A({own}, k)"],
        [
            "",
            "__hash__ = object.__hash__\ndef __eq__(self, other):\n"
            "    return self.b == {small} if {accepts} else NotImplemented",
        ],
        ["def __lt__(self, other):\n    return {own} < other.a"],
        ["", "def __bool__(self):\n    return {own} > 1"],
        ["def __index__(self):\n    return {own} % 2"],
        ["def __call__(self, k):\n    {effect}\n    return k + {own}"],
    ],
    sorts={
        "accepts": ["type(other) is A", "self.a > 1", "isinstance(other, A)"],
        "int": [
            *["({obj} + {obj})", "({atom} + {obj})", "{obj}({int})", "(4, 5)[{obj}]"],
            *["len(x[{obj} :])", "len(range({obj}))", "min({obj}, {obj}).b"],
        ],
        "flag": [
            *["{obj} == {obj}", "{obj} != {obj}", "{obj} > {obj}", "bool({obj})"],
            *["{obj} in [{obj}]", "{obj} is {obj}"],
        ],
        "statement": ["{Obj} *= {atom}", "{Obj} = {obj}"],
    },
)
CONTEXTS = Theme(
    members=[
        ["def __enter__(self):\n    {effect}\n    return {own}"],
        [
            f"def __exit__(self, cls, error, trace):\n    {{effect}}\n    return {answer}"
            for answer in ("None", "cls is Problem", "True")
        ],
    ],
    helpers=[
        [
            "@contextlib.contextmanager\ndef scope(k):\n    " + body
            for body in (
                "mark(k)\n    yield k + 1\n    {note}",
                "try:\n        yield mark(k)\n    finally:\n        {note}",
                "token = SETTING.set(k)\n    try:\n        yield k\n"
                "    finally:\n        SETTING.reset(token)",
            )
        ],
        ["SETTING, LOCAL = contextvars.ContextVar('setting', default=1), threading.local()"],
        ["LOCK = threading.RLock()"],
    ],
    sorts={
        "manager": ["{obj}", "scope({atom})", "contextlib.nullcontext({atom})"],
        "int": ["SETTING.get()", "getattr(LOCAL, 'value', 3)", "weakref.ref({obj})().a"],
        "statement": [
            *["with {manager} as {Int}:\n    ...", "with {manager}, {manager}:\n    ..."],
            *["with LOCK:\n    ...", "LOCAL.value = {int}", "SETTING.set({int})"],
            "with contextlib.suppress(Problem), {manager}:\n    ...\n    raise Problem",
        ],
    },
)
CLOSURES = Theme(
    members=[["def bump(self, k):\n    {effect}\n    return k + {own}"]],
    helpers=[
        [
            "def counter(total):\n    def add(k):\n        nonlocal total\n"
            "        total = (total + k) % 9\n        return total\n    return add"
        ],
        [
            "def counted(function):\n    @functools.wraps(function)\n    def wrapper(k):\n"
            "        wrapper.calls += 1\n        return function(k) + wrapper.calls\n"
            "    wrapper.calls = 0\n    return wrapper"
        ],
    ],
    setup="f = g = counter({atom})",
    sorts={
        "Function": ["f", "g"],
        "function": [
            *["{Function}", "counter({atom})", "(lambda k: k + {atom})", "{obj}.bump", "mark"],
            *["(lambda k, m={atom}: k * m % 7)", "functools.partial(operator.sub, {atom})"],
            *["counted({function})", "({function} if {flag} else {function})"],
            "[lambda k: k + e for e in range(3)][{small} % 3]",
        ],
        "int": ["{Function}({int})", "{function}({atom})"],
        "iterable": ["map({function}, {iterable})"],
        "statement": ["{Function} = {function}", "mark({Function}({atom}))"],
    },
)
MAPPINGS = Theme(
    helpers=[
        [
            *["Table = dict", "Table = collections.OrderedDict", "Table = collections.UserDict"],
            *(
                f"class Table({base}):\n    def __{name}item__(self, key, *value):\n"
                f"        mark(ord(key))\n        return super().__{name}item__(key, *value)"
                for base in ("dict", "collections.OrderedDict")
                for name in ("get", "set")
            ),
        ],
        ["@dataclasses.dataclass(order=True)\nclass Pair:\n    u: int\n    v: int = {small}"],
    ],
    setup="d = Table(u={atom}, v=1); view = d.values()",
    sorts={
        "key": ["'u'", "'v'", "'w'"],
        "int": [
            *["d.get({key}, 4)", "len(view)", "d.setdefault({key}, {atom})", "d.pop({key}, 2)"],
            *["dataclasses.replace(Pair({atom}), v={atom}).v", "len(vars(Pair({atom})))"],
        ],
        "flag": ["{key} in d", "d == dict(v=1, u={atom})", "Pair({atom}) < Pair({atom}, 2)"],
        "iterable": ["list(view)", "[ord(key) for key in d]", "list(dict(d).values())"],
        "statement": [
            *["d[{key}] = {int}", "d.update(w={int})", "d = d.copy()", "d |= dict(u={atom})"],
            "for key in d:\n    d[{key}] = mark(ord(key))",
        ],
    },
)
KEYS = Theme(
    helpers=[
        [
            *["Counts = dict", "Counts = collections.OrderedDict", "Counts = collections.Counter"],
            "Counts = functools.partial(collections.defaultdict, int)",
        ]
    ],
    setup="c = Counts({{{small}: 1}}); groups = collections.defaultdict(list)",
    result="dict(c), dict(groups)",
    sorts={
        "Key": ["{atom} % 3", "{atom} % 3", "np.int32({atom} % 3)", "{small}", "{other}"],
        "other": ["({atom} % 2, {atom} % 2)", "{atom} / 2", "'u'", "tuple(ns[:2])"],
        "int": ["c.get({Key}, 4)", "len(c)", "c.setdefault({Key}, {atom})", "c.pop({Key}, 2)"],
        "flag": ["{Key} in c", "{atom} in c.values()", "len(groups[{atom} % 3]) > 0"],
        "iterable": [
            "list(c.values())",
            "list(groups[{atom} % 3])",
            "[len(g) for g in groups.values()]",
        ],
        "statement": [
            *["c[{Key}] = {int}", "c[{Key}] = {int}", "c[{Key}] += 1", "c = c.copy()"],
            *["groups[{atom} % 3].append({int})", "groups[{atom} % 3] += [{atom}]"],
            *["c.update({{e % 3: e for e in {iterable}}})", "if c:\n    mark(c.popitem()[1])"],
            *["for key in c:\n    c[key] = mark(c[key] + 1)", "groups[{atom} % 3] = ns"],
        ],
    },
)
LABELS = Theme(
    helpers=[[f"NAMES = [f'{{{{k % 9}}}} of {{{{k}}}}' for k in range({n})]" for n in (5, 70)]],
    setup="name, names = NAMES[{small}], []",
    result="name, names",
    sorts={
        "label": ["name", "NAMES[{int} % 5]", "NAMES[{atom} % 5 - 3]", "{edited}"],
        "edited": ["NAMES[{atom} % 5].upper()", "NAMES[n].split()[{small} % 3]", "'none'"],
        "int": ["len({label})", "ord({label}[-1])", "names.count({label})"],
        "flag": ["{label} == {label}", "{label} < {label}", "{label} in NAMES[:3]"],
        "statement": ["name = {label}", "names.append({label})", "names.sort()"],
    },
)
RECURSION = Theme(
    members=[
        [
            "def climb(self, k):\n    {effect}\n    return {own} if k <= 0 else self.climb(k - 1)",
            "def climb(self, k):\n    if k > 0:\n        {effect}\n        k = self.climb(k - 2)\n"
            "    return k",
        ]
    ],
    helpers=[
        [
            "def fall(k, total=0):\n    {note}\n    if k <= 0:\n        return total\n"
            "    return fall(k - 1, total=(total + k) % 7)",
            "def fall(k):\n    return k < 1 or rise(mark(k) - 2)\n"
            "def rise(k):\n    return fall(k + 1) if k % 3 else {small}",
        ],
        ["def fill(items, k):\n    if k > 0:\n        items.append(k)\n        fill(items, k - 2)"],
    ],
    sorts={
        "int": ["int(fall({atom} % 9))", "{obj}.climb({atom} % 9)"],
        "statement": ["fill(ns, {atom} % 9)", "fill({obj}.items, {int} % 5)"],
    },
)
MIXTURES = Theme(
    setup="rows = []",
    result="rows, np.array(rows, float)",
    sorts={
        "number": ["{atom}", "{atom} / 2", "np.float32({atom})", "np.int8({small})", "({flag})"],
        "mixed": ["{number}", "({number} if {flag} else {number})"],
        "row": ["[{mixed}, {mixed}]", "([{mixed}, 1] if {flag} else (0, {number}))"],
        "table": ["rows", "[{row} for e in {iterable}]", "[{row}, {row}, {row}]"],
        "int": ["int(2 * np.sum({table}))", "np.array([{row}, {row}]).itemsize"],
        "statement": ["rows.append({row})", "mark(ord(np.array({table}).dtype.kind))"],
    },
)
THEMES = [ITERATION, GENERATORS, EXCEPTIONS, COPYING, NAMESPACES, CACHES, DESCRIPTORS]
THEMES += [OPERATORS, CONTEXTS, CLOSURES, MAPPINGS, KEYS, LABELS, RECURSION, MIXTURES]


class _Writer:
    def __init__(self, seed):
        self.random, self.depth, self.nesting = random.Random(seed), 0, 0
        self.themes = self.random.sample(THEMES, self.random.choice([1, 2, 2, 3]))
        self.is_set_up = False

    def __getitem__(self, sort):
        """A theme's own templates are drawn more often than the base's."""
        plain = BASE.get(sort, [])
        themed = [each for theme in self.themes for each in theme.sorts.get(sort, [])]
        if plain and (self.depth > self.random.randint(1, 2) or not self.is_set_up):
            templates = {"int": plain[:1], "flag": plain[:2]}.get(sort, plain)
        else:
            templates = themed if not plain or themed and self.random.random() < 0.65 else plain
        self.depth += 1
        text = self.random.choice(templates).format_map(self)
        self.depth -= 1
        return f"({text})" if sort == "flag" and " " in text else text

    def block(self, count):
        self.nesting += 1
        statements = []
        while len(statements) < count:
            text = self["statement"]
            if self.nesting < 3 or "..." not in text:
                statements.append(re.sub(r"( +)\.\.\.", self._inner_block, text))
        self.nesting -= 1
        return "\n".join(statements)

    def _inner_block(self, match):
        return textwrap.indent(self.block(self.random.randint(1, 2)), match[1])

    def drawn(self, groups):
        return [self.random.choice(group).format_map(self) for group in groups]


def source(seed):
    writer = _Writer(seed)
    members = [group for theme in writer.themes for group in theme.members]
    overridden = [group for group in members if writer.random.random() < 0.4]
    parts = [
        PREAMBLE,
        *writer.drawn(group for theme in writer.themes for group in theme.helpers),
        "class A:",
        textwrap.indent("\n".join([INITIALISER, *writer.drawn(members)]), "    "),
        "class B(A):",
        textwrap.indent("\n".join(["pass", *writer.drawn(overridden)]), "    "),
        MODEL.format_map(writer),
    ]
    body = [theme.setup.format_map(writer) for theme in writer.themes if theme.setup]
    writer.is_set_up = True
    results = [RESULT, *(theme.result for theme in writer.themes if theme.result)]
    body += [writer.block(writer.random.randint(2, 5)), ", ".join(results)]
    return "\n".join([*parts, textwrap.indent("\n".join(body), " " * 8), "\nprogram = Model()\n"])


def calls(seed, count=5):
    generator = np.random.default_rng(seed)
    return [
        [
            int(generator.integers(0, 5)),
            bool(generator.integers(2)),
            generator.integers(0, 5, generator.integers(0 if i else 2, 4)),
        ]
        for i in range(count)
    ]
