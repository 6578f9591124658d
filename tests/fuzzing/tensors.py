"""Random PyTorch modules: operators, views and writes, inside branches and loops.

Each statement is tried on the example as it is written, and dropped if PyTorch rejects it. The
other calls have other sizes, so PyTorch may well reject those. Values are small whole numbers, on
which arithmetic is exact, so that no branch hangs on rounding. Only the results are inexact.
"""

import copy
import random
import warnings

import numpy as np
import torch

TOLERANCE = 1e-4

# `a` and `b` are tensors, `d` is a dimension, and `i` and `j` are ints, static or not.
VIEWS = """
    {a}[{i}] | {a}[{i}:] | {a}[:{i}] | {a}[..., {i}:{j}] | {a}[::2] | {a}[:, {i}] | {a}[None]
    {a}.mT | {a}.transpose(0, {d}) | {a}.reshape(-1) | {a}.flatten({d}) | {a}.unsqueeze({d})
    {a}.view(-1) | {a}.contiguous() | {a}.mT.contiguous() | {a}.float() | {a}.detach()
    {a}.diagonal() | {a}.narrow({d}, 0, 1) | {a}.select({d}, {i}) | {a}.movedim({d}, 0)
    {a}.ravel() | {a}.split(2, {d})[0] | {a}.unbind({d})[0] | {a}[k[0]]
    torch.from_numpy({a}.numpy()) | F.dropout({a}, training=False) | {a}.type_as({b})
    copy.deepcopy({a}) | copy.deepcopy([{b}, {a}[:1]])[1]
    {a}.unflatten({d}, (1, -1))
"""
COPIES = """
    {a} + {b} | {a} - {b} | {a} * {b} | {a} * {i} | {i} - {a} | {a} * 0.5 | {a} // 2 | {a} % 3
    -{a} | {a} // {b} | {a}.fmod(2) | {a}.div(2, rounding_mode='trunc') | {a} ** 2 | {a}.abs()
    {a}.sign() | {a} > {b} | {a} == {i} | {a} <= 0.5 | ({a} > 0) & ({b} < 2) | ~({a} > 0)
    {a}.logical_not() | {a}.long() | {a}.int() | {a}.double() | {a}.bool() | {a}.long().byte()
    {a}.clone() | {a}.relu() | {a}.clamp(-1, {i}) | {a}.clamp(min={b}) | torch.maximum({a}, {b})
    {a}.round() | {a}.floor() | torch.where({a} > 0, {a}, {b}) | torch.where({a} > 0, 1, 2.0)
    {a}.masked_fill({b} > 0, {i}) | {a}.sum() | {a}.sum({d}) | {a}.sum({d}, keepdim=True)
    {a}.amax({d}) | {a}.min() | {a}.any({d}) | {a}.max({d}).values | {a}.min({d}).indices
    {a}.argmax({d}) | {a}.cumsum({d}) | {a}.median() | {a}.cummax({d})[1] | {a}.count_nonzero({d})
    {a}.sign().prod({d}) | {a}.sign().cumprod({d}) | {a}.sort({d})[0]
    {a}.argsort(dim={d}, descending=True, stable=True) | {a}.topk({i}, {d})[0] | {a}.unique()
    {a}.unique_consecutive() | {a}.nonzero() | {a}[{a} > 0] | {a}[k] | {a}[:, k] | {a}[{i}, k]
    {a}[k, ..., {i}] | {a}[[0, -1]] | {a}.index_select({d}, k) | {a}.take(k)
    {a}.gather({d}, ({b} > 0).long()) | {a}.scatter_add({d}, ({a} > 0).long(), {a})
    {a}.index_add(0, k, {a}[k]) | {a}.index_fill({d}, k, {i}) | F.embedding(k, {a})
    F.one_hot(k, 3) | torch.cat([{a}, {b}], {d}) | torch.stack([{a}, {b}], {d}) | {a}.repeat(2, 1)
    {a}.flip({d}) | {a}.roll({i}, {d}) | {a}.repeat_interleave(2, {d}) | {a}.tril({i})
    {a}.diff(dim={d}) | F.pad({a}, ({i}, 1), value={j}) | F.pad({a}[None], (1, 1), 'reflect')
    {a}.unfold({d}, 2, 1) * 1 | {a}.expand(2, *{a}.shape) + 1 | {a} @ {b}.mT | {a}.mT @ {b}[..., 0]
    F.linear({a}, {b}) | torch.einsum('ij,kj->ik', {a}, {b}) | torch.outer({a}[0], k)
    torch.bucketize({a}, k.sort()[0]) | F.max_pool1d({a}, 2, ceil_mode=True)
    F.adaptive_max_pool1d({a}, 2) | torch.isin({a}, k) | F.avg_pool1d({a}, 2, 1, 1)
    F.conv1d({a}[:, None], self.kernel, padding={i})[:, 0]
    F.interpolate({a}[None], scale_factor=1.5)[0] | torch.arange({i}, len({a}))
    torch.eye(len({a})) | {a}.new_full(({i}, 2), {j}) | torch.zeros_like({a})
    torch.tensor([{i}, {a}.numel()]) | torch.tensor({a}.sum().item())
    torch.tensor({a}.flatten().tolist(), dtype={a}.dtype) | self.memory * {a}.sum()
    torch.bincount(k.abs()) | torch.tensor({a}.shape[::-1])
"""
WRITES = """
    {a} += {b}.clone() | {a} *= {i} | {a}.add_(1) | {a}.neg_() | {a}.clamp_(max={i}) | {a}.zero_()
    {a}[{i}] = {j} | {a}[{i}:] = {b}.clone()[{i}:] | {a}[..., {i}] += 1 | {a}[{a} > 1] = {i}
    {a}[k.unique()] = {i} | {a}.masked_fill_({b} > 0, {i}) | {a}.copy_({b}.clone()) | {a}.fill_({i})
    F.relu({a}, inplace=True) | {a}.index_add_(0, k, {a}[k]) | self.memory += {a}.sum() % 3
    self.memory = self.memory.flip(0) + {i} | torch.add({a}.clone(), 1, out={a})
"""
CONDITIONS = """
    {a}.sum() > {i} | len({a}) > 2 | n > 0 | ({a} > 1).any() | {a}.numel() % 2 | k[0] == {i}
    {a}.shape == {b}.shape | torch.equal({a}, {b}) | int({a}.max()) < {i} | {a}.flatten()[0]
"""
RESULTS = """
    {a} / 3 | {a}.tanh() | {a}.sigmoid() | {a}.float().softmax({d}) | {a}.float().mean({d})
    {a}.float().norm() | F.gelu({a}) + 1 | {a}.logsumexp({d}) | {a}.abs().log1p() | F.softplus({a})
    F.normalize({a}, dim={d}) | F.layer_norm({a}, {a}.shape[-1:], eps=0.1) | {a}.float().var({d})
    F.scaled_dot_product_attention({a}.tanh(), {a}.cos(), {a}, is_causal=n > 0)
    F.interpolate({a}[None, None], (3, 4), mode='bilinear') | F.adaptive_avg_pool1d({a}, 3)
"""
MODULE = """\
import copy

import torch
import torch.nn.functional as F


class Program(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = torch.nn.Parameter(torch.tensor([[[1.0, -1.0]]]))
        self.register_buffer("memory", torch.tensor([1.0, 2.0]))

    def forward(self, x, y, k, n):
        x, y, total = x.clone(), y.clone(), torch.zeros((), dtype=torch.float64)
{body}


program = Program().eval()
"""
# Two bounds that the manual states: strides are not checked, and empty tensors may be.
_STRIDE_ERRORS = ("view size is not compatible", "single memory location")
_OVERLOOKED_IF_EMPTY = (
    "must be at least 1, got 0",
    "out of data bounds",
    "an index is out of bounds",
    "Out of range value",
    "invalid indice",
)
_latest = []  # the program and the arguments that were last run natively


def _choices(table):
    return [each.strip() for line in table.strip().splitlines() for each in line.split(" | ")]


class _Writer:
    def __init__(self, seed):
        self.random, self.example = random.Random(seed), calls(seed)[0]
        self.lines, self.names = [], ["x", "y"]

    def fill(self, table, names=None):
        pick, names = self.random.choice, names or self.names
        ints = ["0", "1", "1", "2", "-1", "n", "len(x) - 1"]
        fields = {"a": pick(names), "b": pick(names), "d": pick([0, 1, -1])}
        return pick(_choices(table)).format(**fields, i=pick(ints), j=pick(ints))

    def assignment(self, name, names=None):
        return _counted(name, self.fill(self.random.choice([VIEWS, COPIES, COPIES]), names))

    def simple(self, names=None):
        if self.random.random() < 0.5:
            write = self.fill(WRITES, names)
            sums = [f"{name}.double().sum()" for name in names or self.names if name in write]
            return [write, f"total = {' + '.join(['total', *sums])}"]
        return self.assignment(self.random.choice(self.names), names)

    def statement(self, fresh):
        kind = self.random.choice("new new new simple simple if for rows while list".split())
        if kind == "new":
            return self.assignment(fresh)
        if kind == "simple":
            return self.simple()
        if kind == "if":
            sides = [_indented(self.simple()) for _ in range(2)]
            return [f"if {self.fill(CONDITIONS)}:", *sides[0], "else:", *sides[1]]
        if kind == "for":
            leave = [f"if {self.fill(CONDITIONS)}:", "    break"] * (self.random.random() < 0.3)
            return ["for _ in range(n):", *_indented([*self.simple(), *leave])]
        if kind == "rows":
            return [
                f"for row in {self.random.choice(self.names)}:",
                *_indented(self.simple(["row"])),
            ]
        if kind == "while":
            body = _indented([*self.simple(), "trips += 1"])
            return ["trips = 0", f"while trips < 2 and {self.fill(CONDITIONS)}:", *body]
        rows, value = self.random.choice(self.names), self.fill(COPIES, ["row"])
        return _counted(fresh, f"torch.stack([{value} for row in {rows}])")

    def runs(self, lines):
        scope = {}
        exec(MODULE.format(body="\n".join(_indented(_indented(lines)))), scope)
        try:
            with warnings.catch_warnings(action="ignore"):
                total = run_natively(scope["program"], self.example)[0]
        except Exception:
            return False
        return abs(total) < 1e4  # past that, float32 is no longer exact

    def text(self):
        for _ in range(self.random.randint(2, 7)):
            fresh = f"v{len(self.names)}"
            lines = self.statement(fresh)
            if self.runs([*self.lines, *lines, "return (total,)"]):
                self.lines += lines
                self.names += [fresh] * lines[0].startswith(fresh)
        kept = self.random.sample(self.names, 2)
        end = f"return total, {', '.join(f'{name}.flatten().double()' for name in kept)}"
        result = f"{end}, {self.fill(RESULTS)}"
        end = result if self.runs([*self.lines, result]) else end
        return MODULE.format(body="\n".join(_indented(_indented([*self.lines, end]))))


def _counted(name, value):
    """Every value is added to the total, since a graph may drop the failure of an unused one."""
    return [f"{name} = {value}", f"total = total + {name}.double().sum()"]


def _indented(lines):
    return [f"    {line}" for line in lines]


def source(seed):
    return _Writer(seed).text()


def calls(seed):
    generator = np.random.default_rng(seed)

    def call(rows, columns, n):
        x, y = torch.from_numpy(generator.integers(-3, 4, (2, rows, columns))).float()
        return [x.clone(), y.clone(), torch.from_numpy(generator.integers(0, 3, 2)), n]

    others = [call(*generator.integers(1, 5, 2), int(generator.integers(0, 3))) for _ in range(4)]
    return [call(3, 4, 1), call(3, 4, 2), *others]


def run_natively(program, arguments):
    _latest[:] = program, arguments
    with torch.no_grad():
        return tuple(each.numpy().copy() for each in program(*arguments))


class _Sizes(torch.overrides.TorchFunctionMode):
    met_empty = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.met_empty |= any(torch.is_tensor(each) and not each.numel() for each in args)
        return function(*args, **(kwargs or {}))


def is_excused(raised, failed):
    if any(words in str(failed) for words in _OVERLOOKED_IF_EMPTY):
        program, arguments = _latest
        with _Sizes() as sizes, torch.no_grad():
            copy.deepcopy(program)(*arguments)
        return sizes.met_empty
    return any(words in str(raised) for words in _STRIDE_ERRORS)
