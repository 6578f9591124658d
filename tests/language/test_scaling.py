"""The work of compiling, counted in evaluated statements, grows gently."""

import runpy

from ch2o.interpreter.syntax import blocks

import pytest

from support import assert_matches


def early_returns(count):
    return "".join(
        f"    n += 1\n    if n % 37 == {i}:\n        return n * {i}\n" for i in range(count)
    )


def elif_ladder(count):
    tests = "".join(f"    elif n == {i}:\n        n = n * {i}\n" for i in range(count))
    return f"    if n < 0:\n        n = 0\n{tests}    else:\n        n = -n\n"


def nested_loops(depth):
    heads = "".join(f"{'    ' * (i + 1)}for i{i} in range(n % 2 + 1):\n" for i in range(depth))
    return f"    total = 0\n{heads}{'    ' * (depth + 1)}total += i0 + 1\n    n = total\n"


def nested_endless_loops(depth):
    heads = "".join(f"{'    ' * (i + 1)}while True:\n" for i in range(depth))
    exits = "".join(
        f"{'    ' * (i + 2)}n += 1\n{'    ' * (i + 2)}if n > 20: break\n"
        for i in range(depth)[::-1]
    )
    return heads + exits


@pytest.mark.parametrize(
    ("body", "size", "growth"),
    [
        (early_returns, 20, 2.5),
        (elif_ladder, 20, 2.5),
        (nested_loops, 5, 6),
        (nested_endless_loops, 4, 8),
    ],
)
def test_twice_the_code_is_not_exponentially_more_work(body, size, growth, tmp_path, monkeypatch):
    counts, run_first = [], blocks._run_first

    def counting(*args):
        counts[-1] += 1
        return run_first(*args)

    monkeypatch.setattr(blocks, "_run_first", counting)
    for scale in (size, 2 * size):
        path = tmp_path / f"code_{scale}.py"
        path.write_text(f"def function(n):\n{body(scale)}    return n\n")
        counts.append(0)
        assert_matches(runpy.run_path(str(path))["function"], [3], [0], [18], [35], [-4], [99])
    assert counts[1] <= growth * counts[0]
