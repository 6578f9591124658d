"""Seeded random loops of the kinds that the passes rewrite, against NumPy.

Numbers stay small and whole, so that floats are exact. Each statement adds to a result, so no
failure can be dropped as unused. Set CH2O_RANDOM_LOOPS to try more.
"""

import os
import random
import runpy

from ch2o.optimize.loops import element_writes, ragged_appends, vectorising, wavefronts

import numpy as np
import pytest

from support import assert_matches

PREAMBLE = """\
import numpy as np

W = np.array([[1, 0, -1], [2, 1, 0], [0, -1, 1]], np.float32)


def program(x, order, parts, g, n):
    h, total, count, j = g + 0, np.zeros(3, np.float32), 0, 0
    y, z = x * 2, np.zeros((len(x), 3), np.float32)
    u, halves, wide = np.zeros(4, np.float32), np.ones(2, np.float16), order.sum()
    rows, numbers, blocks, chain = [], [], [], [np.ones(3, np.float32)]
"""
RESULT = "    return h, total, count, y, z, u, halves, wide, rows, numbers, blocks, chain, parts"
# Half the programs work on single elements and slices, of these variables too.
MORE = """\
    table, line = np.ones((len(x) + 1,) * 2, np.float32), np.zeros(2 * len(x) + 1, np.float32)
    other = table * np.arange(len(x) + 1, dtype=np.float32)
    cells, best, where, bits, kept = [np.float32(1)] * len(x), np.float32(0), -1, 5, []
    run, low, seen, past, grown = 0.0, np.inf, False, [np.float32(1), np.float32(2)], x[:0]
    slots, grid = [x[:, 0]] * len(x), [[0] * (len(x) + 1) for _ in range(len(x) + 1)]
"""
MORE_RESULTS = """, (
        (table, other, line, cells, best, where, bits, np.concatenate([line[:0], *kept])),
        (float(run), float(low), bool(seen), past, grown, slots, grid),
    )"""

CHOICES = {
    "index": ["i", "i", "i", "i - 1", "i + 1", "-1 - i", "j", "0", "n", "i // 2", "order[i]"],
    "row": [
        *["x[{index}]", "x[{index}]", "x[i]", "({row} @ W)", "(W @ {row})", "({row} + {row})"],
        *["({row} * {number})", "x[i : i + 1].sum(axis=0)", "x[i - 1 : i + 1].sum(axis=0)"],
        *["({row})[::-1]", "np.maximum({row}, 0)", "y[{index}]", "z[i - 1]", "total", "x.T[:, i]"],
        *["np.concatenate([{row}[1:], {row}[:1]])", "({row}[None] @ W).reshape(-1)", "chain[-1]"],
        *["h.sum(axis=0)", "x.sum(axis=0)", "np.where({row} > 0, {row}, -1)", "W[({index}) % 3]"],
        *[
            "{row}.reshape(n, -1).reshape(-1)",
            "(x[{index}, ::n].sum() * {row})",
            "(u[{index}] * W[0])",
        ],
    ],
    "number": ["i", "count", "n", "int({row}[1])", "int({row}.max())", "len(rows)", "(6 // n)"],
    "flag": ["{number} > 1", "{row}[0] > 0", "i % 2", "n > 2", "i > 0", "i < n and {flag}"],
    "statement": [
        *["total = total + {row} % 5", "total = (total * 2 + {row}) % 7", "h = h + {row} % 3"],
        *["h = (h @ W + {row}) % 5", "count += 1", "count += n", "count += {number} % 3"],
        *["rows.append({row} % 9)", "rows.append(({row} % 4) @ W)", "numbers.append({number})"],
        *["blocks.append(h * 1)", "blocks.append(x[: {index}] + 1)", "blocks.append(h @ W)"],
        *["chain.append((chain[-1] + {row}) % 7)", "y[{index}] = {row} % 9", "z[i] = {row} % 9"],
        *["z[{index}] += {row} % 3", "y[{index}, ({index}) % 3] = {number} % 9", "y[:, i % 3] = i"],
        *["assert {number} != 5", "blocks.append(parts[i] @ W)"],
        *["u[i] = {number} % 9", "u[i] = (u[i - 1] + 1) % 9; count += int(u[i])", "wide += 2**62"],
        *["halves[i % 2] += 1023", "numbers.append(int(wide > 0))", "h = np.tanh(h @ W * 0) + h"],
        *["h = np.maximum((x[i][None] @ W + h @ W).reshape(2, 3), 0)", "h = h[:n] + {row} % 3"],
        *["blocks.append(np.concatenate([x[:0], h]))", "blocks.append({row}.reshape(n, -1) @ W)"],
    ],
    "near": ["i", "i", "i", "i - 1", "i + 1", "i + 1", "i - 2", "-1 - i", "n", "0", "i - n"],
    "other": ["j", "j", "j + 1", "j - 1", "0", "i"],
    "cell": [
        *["x[i, 0]", "x[i, 1]", "x[{near}, j % 3]", "table[{near}, {other}]", "line[{near}]"],
        *["table[{other}, {near}]", "cells[{near}]", "y[{near}, 2]", "x[order[i], order[i] % 3]"],
        *["max({cell}, {cell})", "({cell} - {cell})", "(x[i] @ x[{near}])", "best", "total[1]"],
        *["x[i : i + 2].sum()", "line[i - 2 : i].sum()", "y[i - n : i, 1].sum()", "past[-2]"],
        *["x[i * n : i * n + 2].sum()", "np.float32(count % 5)", "np.float32(run)", "past[i]"],
        *["np.float32(6 // int(order[i]))"],
    ],
    "start": ["i", "2 * i", "2 * i", "i - 1", "i * n", "order[i]", "-2 - i"],
    "step": [
        *["table[{near}, {other}] = ({cell} + {cell}) % 7", "table[{other}, {near}] += {cell} % 3"],
        *["table[i + 1, j + 1] = (table[i, j] + table[i + 1, j] + {cell}) % 7"],
        *["line[{near}] = ({cell} + line[{near}]) % 7", "y[{near}] = (y[{near}] + x[i]) % 7"],
        *["table[:, {near}] = (table[:, {near}] * 2 + {cell}) % 7", "total = total - x[i]"],
        *["cells[{near}] = ({cell} + cells[{near}]) % 7", "cells[i] += x[i, 0]"],
        *["k = {start}; line[k : k + 3] += x[i]", "k = {start}; line[k : k + 2] = {cell} % 5"],
        *["k = {start}; table[k : k + 2, j : j + 2] += {cell} % 3", "where = i", "count += i % 2"],
        *["k = {start}; table[:, k : k + n] += i", "line[count % len(line)] = i; count += 1"],
        *["if (v := {cell}) > best: best, where = v, i", "best = min(best, {cell})"],
        *["bits = (bits >> 1 ^ 9 if (bits ^ int({cell})) & 1 else bits // 2 - n) & (15 - 16 * n)"],
        *["kept.append(x[i][x[i] > {cell}])", "blocks.append(x[x[:, 0] > {cell}])"],
        *["numbers.append(int({cell}) % 9)", "assert {cell} != 3 or i < 2", "z[i, j % 3] = {cell}"],
        *["run += {cell} % 3", "run = (2 * run + {cell}) % 5", "low = min(low, {cell})"],
        *["past.append(({cell} + past[-1]) % 7)", "slots[{near}] = x[i] + {cell}"],
        *["grown = np.concatenate([grown, x[x[:, 0] > {cell}]])", "seen = seen or {cell} > 1"],
        *["if {cell} < low: low, where = {cell}, i", "best += {cell} % 3"],
        *["count += int(min(low, {cell}) - best); low = best = {cell}", "run = low = {cell}"],
        *["best = (best + {cell} / 4 + 3 * 2**22) - 3 * 2**22"],
        *["grid[i + 1][j + 1] = grid[i][j] + int({cell}) % 3", "grid[{near}][{other}] += 1"],
    ],
    "shift": ["", "", " + 1", " + 1", " + 1", " - 1", " + 2"],
    "neighbour": [
        *["table[i + 1, j]", "table[i, j + 1]", "table[i, j]", "table[i{shift}, j{shift}]"],
        *["x[i, j % 3]", "x[j, 0]", "max({neighbour}, {neighbour})", "other[j, i]", "order[j]"],
    ],
    "filling": [
        *["table[i + 1, j + 1] = (table[i + 1, j] * 2 + {neighbour}) % 7"] * 2,
        *["table[i, j] = (table[i, j + 1] * 2 + {neighbour}) % 7", "other[j, i] += {neighbour}"],
        *["other[j + 1, i] = (other[j, i] + {neighbour}) % 5"],
        *["grid[i + 1][j + 1] = (grid[i + 1][j] + grid[i][j{shift}] + int({neighbour})) % 7"],
    ],
    "sweep": ["range(len(x))"] * 4 + ["range(len(x) - 1, -1, -1)", "range(n)", "range(1, len(x))"],
    "test": ["{cell} > 0", "x[i, 2] > 0", "i > 0", "i + 1 < len(x)", "j < i", "n > 2"],
    "head": [
        *["range(len(x))"] * 4,
        *["range(1, len(x))", "range(len(x) - 1)", "range(n)", "order", "range(len(parts))"],
        *["range(len(x) - 1, -1, -1)", "range(len(x) - 2, -1, -1)", "range(n, len(x))"],
        *["range(0, len(x), 2)", "range(len(order))"],
    ],
    "comprehension": [
        "blocks += [np.maximum(p @ W, 0) for p in parts]",
        "parts = [p @ W + 1 for p in parts]",
        "rows += [(p @ W).sum(axis=0) for p in parts]",
        "total = total + np.stack(chain).sum(axis=0)",
    ],
}


class Writer:
    def __init__(self, seed):
        self.random, self.depth, self.lines = random.Random(seed), 0, []
        self.is_fine = seed % 4 > 1
        self.statement = "{step}" if self.is_fine else "{statement}"
        self.flag = "{test}" if self.is_fine else "{flag}"

    def __getitem__(self, sort):
        options = CHOICES[sort][: 1 if self.depth > 3 else None]
        self.depth += 1
        text = self.random.choice(options).format_map(self)
        self.depth -= 1
        return text

    def line(self, indent, template):
        self.lines.append("    " * indent + template.format_map(self) + "\n")

    def loop(self):
        counts = self.random.random() < 0.2
        if counts:
            self.line(1, "i = " + self.random.choice(["0", "1"]))
        limit = self.random.choice(["i < len(x)", "i <= n", "i < len(x) and {flag}"])
        self.line(1, f"while {limit}:" if counts else "for i in {head}:")
        self.block(2, ["break"] if counts else ["break", "continue"])
        if counts:
            self.line(2, "i += 1")

    def nest(self):
        self.line(1, "for i in {sweep}:")
        self.line(2, "for j in {sweep}:")
        branches = self.random.random() < 0.4
        for head in ["if {neighbour} > 1:", "else:"][: self.random.randint(1, 2)]:
            if branches:
                self.line(3, head)
            self.line(3 + branches, "{filling}")

    def block(self, indent, exits):
        for _ in range(self.random.randint(1, 3 if indent == 2 else 2)):
            roll = self.random.random() * (indent - 1)
            if self.is_fine and indent == 2 and roll > 0.7:
                roll = 0  # a table needs an inner loop
            if roll > 0.3:
                self.line(indent, self.statement)
            elif roll < 0.07:
                self.line(
                    indent,
                    "for j in range("
                    + self.random.choice(["i", "len(x)", "len(x)", "i, -1, -1"])
                    + "):",
                )
                self.block(indent + 1, ["break", "continue"])
            elif roll < 0.12:
                self.line(indent, f"if {self.flag}:")
                self.line(indent + 1, self.statement)
                self.line(indent + 1, self.random.choice(exits))
            else:
                for head in [f"if {self.flag}:", "else:"][: self.random.randint(1, 2)]:
                    self.line(indent, head)
                    self.block(indent + 1, exits)


def source(seed):
    writer = Writer(seed)
    for _ in range(writer.random.randint(1, 2)):
        writer.nest() if seed % 8 == 7 else writer.loop()
        if writer.random.random() < 0.3:
            writer.line(1, "{comprehension}")
    more, results = (MORE, MORE_RESULTS) if writer.is_fine else ("", "")
    return "".join([PREAMBLE, more, *writer.lines, RESULT, results, "\n"])


def calls(seed):
    generator = np.random.default_rng(seed)

    def rows(count):
        return generator.integers(-2, 4, (count, 3)).astype(np.float32)

    def arguments(length, parts, n):
        order = generator.integers(-1, max(length - 1, 1), length)
        return rows(length), order, [rows(i % 3) for i in range(parts)], rows(2), n

    sizes = [(4, 5, 2), (6, 7, 3), (1, 1, 0), (0, 0, 0), (0, 2, -1), (3, 3, 1), (2, 0, 4)]
    return [arguments(*each) for each in sizes]


def succeeds(function, arguments):
    try:
        function(*arguments)
    except (AssertionError, IndexError, ValueError, ZeroDivisionError):
        return False
    return True


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CH2O_RANDOM_LOOPS", 60))))
def test_a_random_loop_matches_numpy(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(ragged_appends, "_BLOCK", 2)  # so that a few trips make several blocks
    monkeypatch.setattr(wavefronts, "_SHORTEST", 1)
    monkeypatch.setattr(vectorising, "_BLOCK", 8)
    monkeypatch.setattr(vectorising, "_BUSY", 5)
    monkeypatch.setattr(element_writes, "_SHORT_LOG", 1)
    monkeypatch.setattr(element_writes, "_LOGGED_TIMES", 1)
    path = tmp_path / "program.py"
    while True:
        path.write_text(source(seed))
        program, inputs = runpy.run_path(str(path))["program"], calls(seed)
        if succeeds(program, inputs[0]):
            break
        seed += 1_000_000
    print(source(seed))
    assert_matches(
        program,
        *inputs,
        tolerance=0,
        dynamic_axes={"x": [0], "g": [0]} if seed % 2 else None,
        **({"target": "portable"} if seed % 7 == 6 else {}),
    )
