"""Random NumPy programs: short chains of the rows of `numpy_rules/table.py`.

    def program(n0, a0, a1):
        t0 = a0.T @ a1.astype('f4')  # cancels
        t1 = t0
        for step in range(n0):
            t1 = np.roll(t1, step, 0)
        return t1,

Each statement is run on the example as it is written, and is drawn again if NumPy rejects it.
Inputs are added as they are needed. The example's axes have the sizes 2, 3 and 4, and each further
call maps those to others, so that most shapes still fit. `arrays_oracle.py` judges the results.
"""

import copy
import functools
import random
import re
import warnings

import numpy as np

from fuzzing.arrays_oracle import differences, is_excused, run_natively  # noqa: F401  for the judge
from numpy_rules.table import CASES, TABLE

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
_COMMON = [*DTYPES, *["f4"] * 6, *["f8"] * 3, "i4", "i8", "i8"]
_SIZES = (2, 3, 4)
_EDGE_FLOATS = [0, -0.0, 1, -1, 0.5, 2.5, -1.5, 8.4, -15, 100, 1e-6, np.inf, -np.inf, np.nan]
_EDGE_BOUNDS = [2**31 - 1, 2**31, -(2**31), 2**40, -(2**61)]
_LITERALS = ["0", "1", "2", "-1", "6", "0.5", "-2.5", "1.0", "True", "100", "2**62 + 5", "1e-3"]
_SUBJECTS = {"v": (1,), "m": (2,), "square": (2, 2, 3), "x": (0, 1, 1, 2, 2, 2, 3, 4)}
_HOLE = re.compile(r"\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}")
_MOST_ELEMENTS, _TRIES, _CALLS = 600, 60, 7


def is_available(name):
    """Whether the installed NumPy has the function."""
    owner, path = (np.ndarray, name[1:]) if name[:1] == "." else (np, name)
    for part in filter(None, path.split(".")):
        owner = vars(owner).get(part) if owner is not None else None
    return owner is not None


_CASES = [case for case in CASES if is_available(case[0])]
_EVERYDAY = [case for case in _CASES if not case[0] or case[1] in TABLE["Products"][:4]]
_EVERYDAY += [case for case in _CASES if case[0] in ("maximum", "clip", "astype", "reshape", "sum")]


def values(rng, shape, dtype, style):
    """An array of "plain" numbers, of "small" ones with ties, or with "edge" values among them."""
    dtype, draws = np.dtype(dtype), np.random.default_rng(rng.getrandbits(32))
    if dtype.kind == "b":
        return np.asarray(draws.random(shape) < 0.5)
    if dtype.kind == "f":
        x = draws.integers(-3, 4, shape) if style == "small" else draws.normal(0, 2, shape)
        edges = [*_EDGE_FLOATS, *[np.finfo(dtype).max, np.finfo(dtype).tiny] * (rng.random() < 0.3)]
    else:
        limits, reach = np.iinfo(dtype), 3 if style == "small" else 20
        x = draws.integers(max(-reach + 1, limits.min), reach, shape)
        edges = [0, limits.max, limits.min, limits.max - 1, limits.max // 3, limits.min // 2 + 1]
    x = np.array(x, dtype)
    if style == "edge":
        x = np.where(draws.random(shape) < 0.4, draws.choice(np.array(edges, dtype), shape), x)
    return x


class Program:
    """A program that is being written, with its variables' values for the example."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.constants, self.lines = [], []
        self.example, self.variables = {}, {}  # of the inputs, and of all the names so far

    def text(self):
        body = "\n".join(self.lines)
        results = [name for name in self.variables if name[0] == "t"]
        returned = [
            t for t in results if t not in self.variables.get("read", ()) or t == results[-1]
        ]
        lines = [f"def program({', '.join(self.example)}):", *body.splitlines()]
        function = "\n    ".join([*lines, f"return {', '.join(returned)},"])
        return "\n".join(["import numpy as np", *self.constants, "", function, ""])

    def spoil_inputs(self):
        """Overwrite the arrays at the end, which shows each result that shares their memory."""
        for name, x in self.example.items():
            if isinstance(x, np.ndarray):
                self.lines = [f"{name} = {name}.copy()", *self.lines, f"{name}[...] = 1"]

    def add(self, name, row, alone=False):
        """Append a statement, if one is found that NumPy accepts."""
        for _ in range(_TRIES * (5 if alone else 1)):
            draft = _Statement(self, name, row, alone)
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    lines = draft.write()
                    variables = draft.run(lines)
            except Exception:
                continue
            if _count(variables[draft.result]) <= _MOST_ELEMENTS:
                self.example |= draft.inputs
                self.constants += draft.constants
                self.variables = variables
                if "out" not in draft.filled:
                    unread = {draft.result} if self.rng.random() < 0.85 else set(variables)
                    read = set(re.findall(r"\bt\d+", "\n".join(lines))) - unread
                    variables["read"] = variables.get("read", set()) | read
                else:
                    variables["read"] = set()  # any of them may have changed
                self.lines += lines
                return True
        return False

    def calls(self):
        calls = [list(self.example.values())]
        for style in self.rng.choices(["plain", "small", "edge", "edge"], k=_CALLS - 1):
            choices = self.rng.choice([[0, 1, 2, 3], [1, 2, 3, 4, 5], [1, 2, 3, 4, 5], [2, 3, 9]])
            sizes = {size: self.rng.choice(choices) for size in _SIZES}
            calls.append([self._varied(*each, sizes, style) for each in self.example.items()])
        return calls

    def _varied(self, name, example, sizes, style):
        rng = self.rng
        if name[0] == "b" and style == "edge":
            return rng.choice(_EDGE_BOUNDS)
        if type(example) is int:
            return rng.choice([example, example, sizes.get(example, 1), rng.randint(-3, 5)])
        if type(example) is float:
            return values(rng, (), "f8", style).item()
        shape = [
            sizes.get(n, n) if rng.random() < 0.98 else rng.randint(0, 3) for n in example.shape
        ]
        x = values(rng, shape, example.dtype, "small" if name[0] == "i" else style)
        return x[()] if isinstance(example, np.generic) else x


def _count(value):
    return (
        sum(map(_count, value)) + len(value) if isinstance(value, list | tuple) else np.size(value)
    )


class _Statement:
    """One try at filling a row. It changes nothing of the program."""

    def __init__(self, program, name, row, alone):
        self.rng, self.name, self.row, self.alone = program.rng, name, row, alone
        self.variables = dict(program.variables)
        self.result = f"t{sum(name[0] == 't' for name in self.variables)}"
        self.inputs, self.constants, self.filled = {}, [], {}
        self.counter = None  # the name of the loop's counter

    def run(self, lines):
        variables = {"np": np, **copy.deepcopy(self.variables)}  # a rejected write leaves no trace
        for name, x in self.variables.items():
            if isinstance(x, np.ndarray):
                variables[name].flags.writeable = x.flags.writeable
        exec("\n".join(lines), variables)
        return {name: variables[name] for name in (*self.variables, self.result)}

    def evaluate(self, text):
        return eval(text, {"np": np, **self.variables})

    def write(self):
        rng, t = self.rng, self.result
        kind = next((k for k in ("out", *_SUBJECTS) if f"{{{k}}}" in self.row.call), "x")
        shape = self.shape(rng.choice(_SUBJECTS.get(kind, (1, 2, 2, 3))))
        if kind == "square":
            shape = (*shape[:-1], shape[-2])
        form = "plain" if self.alone else rng.choice(["plain"] * 6 + ["if", "if", "for", "rows"])
        needs_subject = f"{{{kind}}}" in self.row.call or "{y}" in self.row.call
        subject = "0"
        if needs_subject:
            fits = (lambda x: x.ndim == len(shape)) if kind in "vm" else (lambda x: True)
            subject = self.array(shape, (lambda x: x.shape == shape) if kind == "square" else fits)
        if kind == "out":
            return self.writing(subject, form)
        if form == "for" and needs_subject:
            self.counter = "step"
            self.variables[t] = start = self.evaluate(subject)
            body = self.assignment(t, kind, t)
            self.expect_alike(start, body)
            return [f"{t} = {subject}", f"for step in range({self.integer(False)}):", f"    {body}"]
        if form == "rows" and needs_subject:
            self.variables["row"] = self.evaluate(subject)[0]
            body = self.assignment("item", kind, "row")
            del self.variables["row"]
            lines = [f"{t} = []", f"for row in {subject}:", f"    {body}", f"    {t}.append(item)"]
            return [*lines, f"{t} = np.stack({t})"]
        first = self.assignment(t, kind, subject)
        if form != "if":
            return [first]
        self.filled = {}
        second = rng.choice([self.assignment(t, kind, subject), f"{t} = {subject}[::-1]"])
        self.expect_alike(self.run([first])[t], second)
        return [f"if {self.condition()}:", f"    {first}", "else:", f"    {second}"]

    def writing(self, subject, form):
        t, rng = self.result, self.rng
        start = subject if subject[0] == "t" and rng.random() < 0.6 else f"{subject}.copy()"
        self.variables[t] = self.evaluate(start)
        target = t + rng.choice(
            ["", "", "", ".T", "[::-1]", "[1:]", "[0]", ".reshape(-1)", "[..., ::2]"]
        )
        self.counter = "step" if form in ("for", "rows") else None
        line = self.line("out", target)
        if not all(isinstance(self.evaluate(each), np.ndarray) for each in (t, target)):
            raise TypeError("a scalar cannot be written to")
        self.run(["step = 1", line])  # the example may not reach it
        if form == "plain":
            return [f"{t} = {start}", line]
        trips = f"len({t})" if form == "rows" else self.integer(False)
        header = f"if {self.condition()}:" if form == "if" else f"for step in range({trips}):"
        return [f"{t} = {start}", header, f"    {line}"]

    def expect_alike(self, value, line):
        other = self.run(["step = 1", line])[self.result]
        if (value.dtype, value.shape) != (other.dtype, other.shape):
            raise ValueError("the two paths give different types")

    def assignment(self, target, kind, subject):
        return f"{target} = {self.line(kind, subject)}"

    def line(self, kind, subject):
        self.subject = np.asarray(self.evaluate(subject))
        self.filled[kind] = subject
        call, name = self.row.call, self.name
        if name[:1] == ".":
            call = re.sub(r"\{f\}\((\{\w+\})(, )?", r"\1{f}(", call)
        self.filled["f"] = name if name[:1] == "." else f"np.{name}".replace("np.ufunc", "")
        return self.fill(call) + (f"  # {self.row.accuracy}" if self.row.accuracy else "")

    def fill(self, text):
        return _HOLE.sub(lambda match: self.hole(match[1]), text)

    def hole(self, spelling):
        if spelling not in self.filled:
            masked = _HOLE.sub(lambda match: match[0].replace("|", "\0"), spelling)
            if "|" in masked:
                text = self.fill(self.rng.choice(masked.split("|")).replace("\0", "|"))
            else:
                text = str(self.drawn(spelling))
            self.filled[spelling] = text
        return self.filled[spelling]

    def drawn(self, hole):
        rng, shape = self.rng, self.subject.shape
        match hole:
            case "y" if rng.random() < 0.3:
                return self.scalar()
            case "y":
                tail = shape[rng.choice([0, 0, rng.randint(0, len(shape))]) :]
                return self.array(tuple(1 if rng.random() < 0.15 else n for n in tail))
            case "z":
                return self.array(shape)
            case "mask":
                return f"({self.array(shape)} > {rng.choice([0, 1])})"
            case "other":
                return self.array(self.shape(rng.randint(0, 2)))
            case "w":
                return self.array(self.shape(1))
            case "u":
                return self.array((shape[int(self.hole("axis"))],))
            case "rhs":
                batch = rng.choice([(), shape[:-2], self.shape(1)])
                return self.array(rng.choice([shape[-1:], (*batch, shape[-1], *self.shape(1))]))
            case "i" | "iv" | "iz":
                places = {"i": self.shape(rng.randint(0, 2)), "iv": self.shape(1), "iz": shape}
                return self.indices(places[hole])
            case "n" | "n2":
                return self.integer()
            case "s":
                return self.scalar()
            case "shape":
                return f"({''.join(self.integer() + ', ' for _ in range(rng.randint(0, 3)))})"
            case "axis" | "axis2":
                return rng.randrange(-len(shape), len(shape)) if shape else 0
            case "axes":
                several = tuple(rng.sample(range(len(shape)), rng.randint(0, len(shape))))
                return rng.choice([None, self.hole("axis"), self.hole("axis"), several])
            case "index":
                return ", ".join(self.index_part(n) for n in shape[: rng.randint(1, 3)]) or "..."
            case "slice":
                return self.slice()
            case "dtype":
                return repr(rng.choice(_COMMON))
            case "flag":
                return rng.random() < 0.5
        raise SystemExit(f"the table has an unknown hole, {{{hole}}}")

    def shape(self, rank):
        return tuple(self.rng.choice([*_SIZES * 3, 1]) for _ in range(rank))

    def new_input(self, letter, value):
        name = f"{letter}{len(self.variables)}"
        while name in self.variables:
            name += "0"
        self.inputs[name] = self.variables[name] = value
        return name

    def arrays(self):
        found = self.variables.items()
        return [n for n, x in found if n[0] in "at" and isinstance(x, np.ndarray | np.generic)]

    def array(self, shape, fits=None):
        """An earlier variable that fits, or a new input or constant, perhaps cast or transposed."""
        rng = self.rng
        found = [name for name in self.arrays() if name != self.result]
        found = [n for n in found if (fits or (lambda x: x.shape == shape))(self.variables[n])]
        if found and rng.random() < (0.85 if fits else 0.4):
            return rng.choice([*found, *[found[-1]] * len(found)])
        dtype = rng.choice(_COMMON)
        if not fits and rng.random() < 0.6:
            dtype = self.subject.dtype
        transposed = len(shape) > 1 and rng.random() < 0.25
        x = values(rng, shape[::-1] if transposed else shape, dtype, "plain")
        if not fits and rng.random() < 0.1:
            name = f"w{len(self.variables)}"
            self.variables[name] = x
            self.constants.append(f"{name} = np.array({x.tolist()}, '{x.dtype}')")
        else:
            name = self.new_input("a", x[()] if rng.random() < 0.5 else x)
        name += ".T" * transposed
        if not self.alone and rng.random() < 0.15:
            name += f".astype({rng.choice(_COMMON)!r})" + f".astype('{x.dtype}')" * rng.randint(
                0, 1
            )
        return name

    def indices(self, shape):
        dtype = self.rng.choice(["i8", "i8", "i4", "i4", "i1", "u1", "u4"])
        return self.new_input("i", values(self.rng, shape, dtype, "small"))

    def integer(self, counts=True):
        rng, number = self.rng, self.rng.choice([-2, -1, 0, 1, 1, 2, 2, 2, 3, 3, 4])
        sized = [name for name in self.arrays() if self.variables[name].ndim and name[0] == "a"]
        match rng.randrange(6):
            case 0 | 1 if counts and self.counter:
                return self.counter
            case 0 | 1 if counts:
                return str(number)
            case 2 if sized:
                return f"(len({rng.choice(sized)}){rng.choice(['', '', ' - 1', ' // 2', ' - 2'])})"
            case 3 if rng.random() < 0.4:
                return self.new_input("i", np.int64(number))
        return self.new_input("n", number)

    def scalar(self):
        rng = self.rng
        match rng.randrange(6):
            case 0:
                return self.integer()
            case 1:
                return self.new_input("s", 1.5)
            case 2:
                return self.new_input("a", values(rng, (), rng.choice(_COMMON), "plain")[()])
        return f"({rng.choice(_LITERALS)})"

    def slice(self):
        rng = self.rng

        def bound():
            if rng.random() < 0.2:
                return self.new_input("b", rng.randint(-2, 4))
            return rng.choice(["", self.integer()]) if rng.random() < 0.7 else ""

        step = rng.choice(["", "", "2", "-1", "-1", "-2", None])
        return f"{bound()}:{bound()}:{bound() if step is None else step}"

    def index_part(self, size):
        rng = self.rng
        match rng.randrange(10):
            case 0 | 1 | 2:
                return self.slice()
            case 3 | 4 | 5:
                return self.integer()
            case 6:
                return self.indices(self.shape(rng.randint(1, 2)))
            case 7:
                return f"{self.array((size,))} > 0"
        return rng.choice([":", ":", "None", "...", "[0, -1]"])

    def condition(self):
        if (found := self.arrays()) and self.rng.random() < 0.6:
            name = self.rng.choice([each for each in found if each != self.result])
            return self.rng.choice(
                [f"{name}.size > 3", f"({name} > 1).any()", f"({name} > 0).all()"]
            )
        return f"{self.integer(False)} > 1"


def of_row(name, row, seed):
    """The source and the calls of a program that is only this row."""
    program = Program(f"{name} {row.call} {seed}")
    assert program.add(name, row, alone=True), "NumPy accepts no call of this form"
    if seed % 3 == 2:
        program.spoil_inputs()
    return program.text(), program.calls()


@functools.lru_cache(1)
def _written(seed):
    program = Program(seed)
    rng, wanted = program.rng, program.rng.choice([1, 2, 2, 3, 3, 4])
    while wanted or not program.example:
        added = program.add(*rng.choice(_EVERYDAY if rng.random() < 0.4 else _CASES))
        wanted = max(wanted - added, 0)
    if rng.random() < 0.1:
        program.spoil_inputs()
    return program.text(), program.calls()


def source(seed):
    return _written(seed)[0]


def calls(seed):
    return _written(seed)[1]
