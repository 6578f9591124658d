"""Times each row of the table against NumPy, on large arrays, to find the rules that are slow.

    cd tests && python -m numpy_rules.timing [NAME...]

A row is tried on a vector and on a matrix, with the first of its spellings that NumPy accepts. What
NumPy does in no time, such as a view, is compared with a copy, since a graph has to make one.
"""

import functools
import runpy
import sys
import tempfile
import time
import warnings
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np

from fuzzing import arrays
from numpy_rules.table import CASES

SHAPES = {1: (90_000,), 2: (300, 300)}
SQUARE, SHORT = (100, 100), (30,)  # for work that is cubic, and for the second of two vectors


class _Large(arrays._Statement):
    """Fills a row with large operands of one dtype, and with small positive constants."""

    def __init__(self, program, name, row, rank, dtype):
        super().__init__(program, name, row, alone=True)
        self.dtype = dtype
        self.large = SQUARE if "linalg" in name and "norm" not in name else SHAPES[rank]

    def shape(self, rank):
        return SHORT if self.filled else self.large

    def array(self, shape, fits=None):
        return self.new_input("a", arrays.values(self.rng, shape, self.dtype, "plain"))

    def indices(self, shape):
        return self.new_input("i", np.random.default_rng(0).integers(3, size=shape))

    def integer(self, counts=True):
        return str(self.rng.randint(1, 3))

    def slice(self):
        return self.rng.choice(["1:", "::2", "::-1"])

    def scalar(self):
        return "2"

    def drawn(self, hole):
        if hole in ("y", "dtype"):
            return self.hole("z") if hole == "y" else repr(self.dtype)
        return super().drawn(hole)


def _written(name, row, rank):
    """The program with this row alone, or None if NumPy accepts none."""
    for dtype in ["f8"] * 6 + ["i8", "u1"] * 2:
        program = arrays.Program(f"{name} {dtype} {np.random.randint(1000)}")
        draft = _Large(program, name, row, rank, dtype)
        try:
            program.lines = draft.write()
            program.variables, program.example = draft.run(program.lines), draft.inputs
        except Exception:
            continue
        return program
    return None


def seconds(function):
    """The least of a few calls, or of fewer if they are slow."""
    times = []
    while len(times) < 2 or len(times) < 5 and sum(times) < 0.03:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def _timed(program, path):
    path.write_text(program.text())
    function, arguments = runpy.run_path(str(path))["program"], list(program.example.values())
    graph = ch2o_runtime.load(ch2o.compile_model(function, arguments), threads=1)
    native, compiled = (seconds(functools.partial(f, *arguments)) for f in (function, graph))
    return compiled, max(native, seconds(arguments[0].copy))


def main(names):
    np.random.seed(0)
    warnings.simplefilter("ignore")
    cases = [(name, row) for name, row in CASES if not names or name in names]
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, row) in enumerate(cases):
            is_method = name[:1] == "." and name[1:] in row.names.split()
            ranks = [2] if "{m}" in row.call or "{square}" in row.call else [1]
            for rank in [] if is_method else [1, 2] if "{axis}" in row.call else ranks:
                program = _written(name, row, rank) or _written(name, row, 2)
                if program is None or not program.example:
                    continue
                line = program.lines[-1].partition("  #")[0].removeprefix("t0 = ")
                shapes = ", ".join(f"{x.dtype}{list(x.shape)}" for x in program.example.values())
                try:
                    compiled, native = _timed(program, Path(folder, f"p{number}_{rank}.py"))
                except (ch2o.CompileError, ch2o_runtime.Error) as error:
                    print(f"{line}: {error}", file=sys.stderr)
                    continue
                print(f"{compiled / native:7.1f} {1e3 * compiled:8.2f} ms  {line}  on {shapes}")


if __name__ == "__main__":
    main(sys.argv[1:])
