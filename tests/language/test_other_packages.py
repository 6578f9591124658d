"""Progress bars, and code that asks what is installed."""

import importlib
import importlib.metadata
import importlib.util
import inspect
import io
import subprocess
import sys
import warnings

import ch2o_runtime

import numpy as np
import numpy.typing as npt
import pytest
import tqdm.auto
from tqdm import trange

from support import assert_matches, floats, op_types, refusal

ROWS = [(floats(n, 2),) for n in (3, 6, 0)]


@pytest.mark.parametrize("bar_of", [tqdm.tqdm, tqdm.auto.tqdm])
def test_a_progress_bar_hands_on_its_items(bar_of):
    def model(xs):
        total = np.zeros(2, np.float32)
        bar = bar_of(xs, "rows", leave=False)
        for i, x in enumerate(bar):
            total = total * 0.5 + x * i
            bar.set_description(f"row {i}")
            bar.set_postfix(loss=total.sum())
        with bar_of(total=len(xs)) as manual:
            for i in trange(len(xs)):
                manual.update(1)
                bar_of.write(f"at {i}")
                total = total + xs[i]
        return total, len(bar), bool(bar), bar.total, [x for x in bar_of(range(2))]

    assert_matches(model, *ROWS)
    plain = assert_matches(lambda xs: [x + 1 for x in xs], *ROWS)
    shown = assert_matches(lambda xs: [x + 1 for x in bar_of(xs)], *ROWS)
    assert op_types(shown) == op_types(plain)


@pytest.mark.parametrize("disable", [False, True])
def test_a_bar_over_a_generator_that_is_left_early(disable):
    def model(xs):
        rows = (xs + i for i in range(3))
        for first in tqdm.tqdm(rows, disable=disable):
            break
        return first, list(rows)

    assert_matches(model, *ROWS)


class Counting(tqdm.tqdm):
    def update(self, n=1):
        self.calls = 1


def test_what_a_bar_would_do_by_the_clock_is_refused():
    log = io.StringIO()
    assert "state of a progress bar" in refusal(lambda xs: tqdm.tqdm(xs).n, ROWS[0])
    assert "its own `update`" in refusal(lambda xs: list(Counting(xs)), ROWS[0])
    assert "write to a file" in refusal(lambda xs: list(tqdm.tqdm(xs, file=log)), ROWS[0])


def test_probes_for_optional_packages():
    def probes(name):
        try:
            found = [importlib.import_module(name).__name__]
        except ImportError as error:
            found = [error.name]
        try:
            found.append(importlib.metadata.version(name))
        except importlib.metadata.PackageNotFoundError:
            found.append(None)
        try:
            found.append(__import__(name) is sys.modules.get(name))
        except ModuleNotFoundError:
            found.append(None)
        return found, importlib.util.find_spec(name) is not None, name in sys.modules

    def model(x):
        try:
            from an_absent_package import faster
        except ImportError:
            faster = np.tanh
        return faster(x), probes("numpy"), probes("an_absent_package")

    assert_matches(model, *ROWS[:2])


def test_a_package_that_the_model_is_the_first_to_import_gets_its_rules(tmp_path):
    script = tmp_path / "late.py"
    script.write_text(
        "import ch2o, numpy\n"
        "def model(x):\n"
        "    from tqdm import tqdm\n"
        "    return sum(tqdm(x))\n"
        "assert ch2o.verify(model, [numpy.ones(3)])\n"
    )
    subprocess.run([sys.executable, script], check=True, capture_output=True)


class Lazy:
    kind = 1

    def __init__(self):
        self.own = 2

    def __getattr__(self, name):
        return 3


def test_getattr_static_runs_no_code():
    lazy = Lazy()

    def model(x):
        found = [inspect.getattr_static(lazy, name, None) for name in ("kind", "own", "other")]
        return found, [inspect.getattr_static(x, name, None) is None for name in ("sum", "mro")]

    assert_matches(model, ROWS[0])
    assert "which this call sets" in refusal(
        lambda x: inspect.getattr_static(Lazy(), "own"), ROWS[0]
    )


def test_idioms_of_validation():
    def model(x, options):
        try:
            assert x.sum() < 10
        except AssertionError as error:
            if options:
                raise ValueError("too large") from error
            else:
                raise
        if x.sum() < -10:
            exit()
        kind = npt.NDArray[np.float32] | None
        views = options.keys() - {"a": 0}, ["c"] | options.keys(), {1: 2}.items() & [(1, 2)]
        return x, [sorted(view) for view in views], np.array([[None] * 2]).T.shape

    options = {"a": 1, "b": 2}
    calls = [(np.float32([n]), options) for n in (1, 2, 20)]
    with pytest.raises(ch2o_runtime.Error, match="SystemExit"):
        ch2o_runtime.load(assert_matches(model, *calls))(np.float32([-20]), options)


def test_recorded_warnings_are_refused():
    def model(x):
        with warnings.catch_warnings(record=True) as caught:
            y = np.log(x)
        return x if caught else y

    assert "no warnings to record" in refusal(model, ROWS[0])


@pytest.mark.parametrize("few", [0, 1])
def test_a_special_case_for_few_items_may_give_another_dtype(few):
    calls = *ROWS, (floats(1, 2),)
    assert_matches(lambda x: np.zeros(few) if len(x) == few else x.argmax(1), *calls)


def test_a_method_of_what_is_a_list_or_an_array():
    def model(x):
        row = x[0] if len(x) > 3 else [1.0, 2.0]
        return np.array(row.copy(), np.float32)

    assert_matches(model, *ROWS)
