"""Tells a fault of an array program's graph from rounding, and from the bounds in the manual.

Each element is compared by itself, to a few units in its last place. Where that fails, the program
is run natively many more times, with each statement disturbed as much as the manual allows:

    t0 = np.tanh(a0)  # rounds     ->     t0 = settle(np.tanh(shake(a0)))
    t1 = np.floor(t0)

An element is excused only by as much as those runs spread it. So `floor(tanh(20))` may be 0 or 1,
while `floor(tanh(1))` must be 0.
"""

import copy
import inspect
import re
import runpy
import tempfile
import traceback
import warnings
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np

from numpy_rules.table import CANCELS, MAGNIFIES, ROUNDS, SOLVES, UNLESS_EMPTY

_ULPS, _RUNS, _MARGIN = 4, 40, 4
_OPERAND = re.compile(r"\b(?:[atws]\d+|row)\b")
_STATED_FAILURES = (
    "`squeeze` would drop an axis",
    "NumPy 1 does not give",
    "2**62",
    "64 bits",
    "whose number varies must be sorted",
    "the place to insert at is out of bounds",
)
_OVERLOOKED_IF_EMPTY = (
    "out of data bounds",
    "an index is out of bounds",
    "Out of range value in index",
    "differ in size",
    "boolean index did not match",
    "shapes do not match",
    "sample points is empty",
    "negative integer powers",
    "repetitions cannot be negative",
)
_latest = {}  # the judge asks about the call that it last ran natively


def run_natively(program, arguments):
    _latest.update(source=Path(inspect.getfile(program)).read_text(), is_undefined=False)
    _latest.update(arguments=copy.deepcopy(arguments))
    with (
        warnings.catch_warnings(record=True, action="always") as warned,
        np.errstate(invalid="warn"),
    ):
        try:
            return program(*arguments)
        finally:
            said = any("encountered in cast" in str(w.message) for w in warned)
            _latest["is_undefined"] = said or _casts_a_negative_float() or _merges_large_ints()


def _casts_a_negative_float():
    """To uint32. That is undefined, and NumPy does not always warn of it."""
    floats = [x for x in _latest["arguments"] if np.asarray(x).dtype.kind == "f"]
    casts = re.search(r"'u4'|np\.uint32|astype\('uint32'", _latest["source"])
    return bool(casts) and any(np.any(x <= -1) for x in floats)


def _merges_large_ints():
    """Beside floats, `setdiff1d` loses an int that float64 cannot tell from its neighbour."""
    arrays = list(map(np.asarray, _latest["arguments"]))
    has_large = any(x.dtype.kind in "iu" and np.any(abs(x.astype(float)) > 2**53) for x in arrays)
    has_floats = any(x.dtype.kind == "f" for x in arrays)
    return "setdiff1d" in _latest["source"] and has_large and has_floats


def _leaves(value):
    if isinstance(value, list | tuple):
        return [np.array(len(value)), *(leaf for item in value for leaf in _leaves(item))]
    return [np.asarray(value)]


def _types(leaves):
    return [(leaf.dtype, leaf.shape) for leaf in leaves]


def _gap(a, b):
    """How far apart the elements are. It is infinite if only one of a pair is NaN."""
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.maximum(abs(a.astype(float) - b), 1))
    with np.errstate(all="ignore"):
        same = (a == b) | np.isnan(a) & np.isnan(b)
        return np.where(same, 0, np.nan_to_num(abs(a.astype(float) - b), nan=np.inf, posinf=np.inf))


def _slack(x):
    if x.dtype.kind != "f":
        return 0
    limits = np.finfo(x.dtype)
    return _ULPS * float(limits.eps) * np.where(np.isfinite(x), abs(x), 0) + float(limits.tiny)


def differences(want, got):
    wanted, given = _leaves(want), _leaves(got)
    if "np.stack(t" in _latest["source"] and len(wanted) == len(given):
        # NumPy takes an empty list for float64, and a graph for the dtype of its items.
        given = [
            b.astype(float) if a.dtype == float and not b.size else b for a, b in zip(wanted, given)
        ]
    alike = _types(wanted) == _types(given)
    if _latest["is_undefined"]:
        return []
    if alike and all((_gap(a, b) <= _slack(a)).all() for a, b in zip(wanted, given)):
        return []
    runs = _disturbed_runs()
    if not runs or any(run is None or _types(run) != _types(wanted) for run in runs):
        return []
    if not alike:
        return [f"expected {_types(wanted)}, got {_types(given)}"]
    found = []
    for a, b, *others in zip(wanted, given, *runs):
        spread = np.max([_gap(a, other) for other in others], 0)
        if (wrong := _gap(a, b) > _slack(a) + _MARGIN * spread).any():
            found.append(
                f"at {np.argwhere(wrong)[0]}, expected {a[wrong][:4]!r}, got {b[wrong][:4]!r}"
            )
    return found


def is_excused(raised, failed):
    if _latest["is_undefined"] or any(words in str(failed) for words in _STATED_FAILURES):
        return True
    if any(words in str(failed) for words in _OVERLOOKED_IF_EMPTY) and _meets_an_empty_array():
        return True
    has_no_elements = not all(np.size(each) for each in _latest["arguments"])
    if "is out of bounds for axis" in str(raised) and has_no_elements:
        return True
    if re.search(r"broadcast together.*[(,]0[,)]", str(raised)) and "out=" in _latest["source"]:
        return True  # a result that is written to no elements is unused
    runs = _disturbed_runs()
    if not runs or any((run is None) != (raised is not None) for run in runs):
        return True
    return raised is not None and _fails_if_all_is_used(raised)


def _meets_an_empty_array():
    """Whether NumPy's result, for some statement, has no elements."""
    scope = {}
    exec(_keeping_all(_latest["source"]), scope)
    with warnings.catch_warnings(action="ignore"):
        results = scope["program"](*copy.deepcopy(_latest["arguments"]))
    return not all(leaf.size for leaf in _leaves([results, _latest["arguments"]]))


def _keeping_all(source):
    results = sorted(set(re.findall(r"\bt\d+(?= = )", source)))
    return re.sub(r"return .*", f"return {', '.join(results)},", source)


def _fails_if_all_is_used(raised):
    """An operation whose values are unused may be dropped, and its failure with it."""
    source = _latest["source"]
    frames = traceback.extract_tb(raised.__traceback__)
    line = next(frame.lineno for frame in frames if frame.name == "program")
    lines = source.splitlines()  # those after the statement that raised may overwrite its result
    end = next(i for i in range(line, len(lines)) if re.match(r"    (?!else)\S", lines[i]))
    keeping = _keeping_all("\n".join([*lines[:end], lines[-1], ""]))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "keeping.py")).write_text(keeping)
        try:
            graph = ch2o.compile_model(runpy.run_path(str(path))["program"], _latest["arguments"])
            ch2o_runtime.load(graph, threads=1)(*_latest["arguments"])
        except (ch2o.CompileError, ch2o_runtime.Error):
            return keeping != source
    return False


def _disturbed_runs():
    """The leaves of each run's result, or None where it raises. No runs, if the result is open."""
    noise = _Noise()
    scope = {"shake": noise.shake, "settle": noise.settle}
    exec("\n".join(map(_disturbed, _latest["source"].splitlines())), scope)
    runs = []
    for _ in range(_RUNS):
        noise.operands = []
        arguments = [
            noise.flip_signs(x, only_negative=True) for x in copy.deepcopy(_latest["arguments"])
        ]
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                runs.append(_leaves(scope["program"](*arguments)))
            except _Open:
                return []
            except Exception:
                runs.append(None)
    return runs


def _disturbed(line):
    code, _, accuracy = line.partition("  # ")
    if assigned := re.fullmatch(r"( +(?:t\d+|item) = )(.*)", code):
        start, value = assigned.groups()
        if accuracy:
            value = _OPERAND.sub(lambda name: f"shake({name[0]}, {accuracy!r})", value)
        return f"{start}settle({value}, {accuracy!r}, {code!r})"
    if accuracy:  # it writes to its first operand
        target = _OPERAND.search(code)[0]
        return f"{code}; settle(shake({target}, {CANCELS!r}, {target}), '')"
    return line


def _is_nearly_singular(x):
    is_square = x.ndim > 1 and x.size and x.shape[-1] == x.shape[-2]
    return is_square and (np.linalg.cond(x) > 1e15).any()


class _Open(Exception):
    """The manual does not promise NumPy's result for this operand."""


class _Noise:
    def __init__(self):
        self.draws = np.random.default_rng(0)
        self.operands = []  # of the statement that is running

    def _rounding(self, x):
        steps = self.draws.integers(-_ULPS, _ULPS + 1, np.shape(x))
        return steps * float(np.finfo(np.asarray(x).dtype).eps)

    def shake(self, x, accuracy, into=None):
        """An operand, off in its last bits. Only cancellation makes a small integer matter."""
        if not isinstance(x, np.ndarray | np.generic | float):
            return x
        sizes = abs(np.asarray(x, float))
        if (
            accuracy == SOLVES
            and not np.isfinite(x).all()
            or accuracy == UNLESS_EMPTY
            and not sizes.size
        ):
            raise _Open
        if accuracy == SOLVES and _is_nearly_singular(np.asarray(x, float)):
            raise _Open
        if accuracy in (MAGNIFIES, SOLVES) and np.asarray(x).dtype.kind != "f":
            x = x.astype(float if accuracy == SOLVES else np.result_type(x.dtype, np.float16))
        self.operands.append(np.array(x))
        if np.asarray(x).dtype.kind != "f":
            return x
        is_exact = (accuracy == ROUNDS) & (np.rint(x) == x) & (sizes < 2048)
        shaken = np.where(is_exact, x, x * (1 + self._rounding(x)))
        return _stored(shaken, copy.copy(x) if into is None else into)

    def settle(self, result, accuracy, code=""):
        """A statement's result, off in its last bits, and with other signs on zeros and NaN."""
        result, self.operands = self._settled(result, accuracy, code), []
        return result

    def _settled(self, x, accuracy, code):
        if isinstance(x, list | tuple):
            return type(x)(self._settled(item, accuracy, code) for item in x)
        if np.asarray(x).dtype.kind != "f":
            return x
        if accuracy:
            # NumPy takes a determinant through its logarithm, which costs it some more digits.
            digits = 32 + np.nan_to_num(abs(np.log(abs(x))), posinf=0) if accuracy == SOLVES else 1
            noisy = x * (1 + self._rounding(x) * digits)
            x = _stored(
                noisy if accuracy == ROUNDS else self._reordered(noisy, x, code), copy.copy(x)
            )
        return self.flip_signs(x)

    def _reordered(self, noisy, x, code):
        """What another order of the terms may do: cancel other digits, or overflow on the way."""
        sizes = [abs(each[np.isfinite(each) & (each != 0)].astype(float)) for each in self.operands]
        most = [each.max(initial=0) for each in sizes]
        if widened := re.search(r"astype\('u([248])", code):  # a negative integer becomes large
            wrapped = 256.0 ** int(widened[1])
            most = [
                max(size, wrapped * (each < 0).any()) for size, each in zip(most, self.operands)
            ]
        unshaken = [size for size, each in zip(most, self.operands) if each.dtype.kind != "f"]
        scale = max(
            [0, *most, np.prod(unshaken) if unshaken and re.search("@|dot|mul", code) else 0]
        )
        error = scale * self._rounding(x)
        vanishes = (abs(noisy) < abs(error)) & (self._rounding(x) > 0)
        noisy = np.where(vanishes, 0, noisy + error)

        logs = np.log(np.concatenate([[1], *sizes]))
        reach = 2 * logs.max()  # the logarithm of the largest intermediate result
        if re.search("prod|multiply", code):
            reach = max(logs[logs > 0].sum(), -logs[logs < 0].sum())
        if reach > np.log(float(np.finfo(np.asarray(x).dtype).max)):
            return np.where(self._rounding(x) > 0, self.draws.choice([0, np.nan]), noisy)
        if "dot(" in code and any(each.size == 1 for each in self.operands):
            return np.where(self._rounding(x) > 0, self._skipping(x), noisy)
        return noisy

    def _skipping(self, x):
        """BLAS skips a product with a scalar 0, even if the other factor is not finite."""
        return np.where(
            (x == 0) & any(not np.isfinite(each).all() for each in self.operands), np.nan, x
        )

    def flip_signs(self, x, only_negative=False):
        if np.asarray(x).dtype.kind != "f" or isinstance(x, np.ndarray) and not x.flags.writeable:
            return x
        signless = ((x == 0) | np.isnan(x)) & (np.signbit(x) | (not only_negative))
        return _stored(np.where(signless & (self.draws.random(np.shape(x)) < 0.5), -x, x), x)


def _stored(contents, x):
    """`x` with other contents. An array is changed in place, so that its views stay so."""
    if not isinstance(x, np.ndarray):
        return type(x)(contents)
    x[...] = contents
    return x
