"""Handlers give Python's answer or are refused, and exceptions keep their values."""

import contextlib

import chainer
import chainer.functions as F
import numpy as np
import pytest

from language.programs import vec
from support import assert_matches, refusal

CALLS = [vec(1, 2, 3), 1], [vec(4, 5), 0], [vec(6), 3]
RIGHT, CAUGHT = [], []


def collected(cases):
    return lambda function: cases.append(function) or function


class Found(Exception):
    pass


class Detailed(KeyError):
    def __init__(self, value, scale):
        super().__init__("detailed", value + 1)
        self.scale = scale

    def __str__(self):
        return f"scaled by {self.scale}"


class Exits:
    def __init__(self, verdict):
        self.verdict = verdict

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        return trace is not None and self.verdict


class ExitsByLambda(Exits):
    __exit__ = lambda *arguments: True  # noqa: E731


class Replaces(Exits):
    def __exit__(self, kind, error, trace):
        if kind is not None:
            raise Found


class Checked:
    def __init__(self, n):
        self.n = n

    @property
    def positive(self):
        if self.n < 1:
            raise AttributeError("positive")
        return self.n


@contextlib.contextmanager
def forgiving():
    try:
        yield
    except IndexError:
        pass


@collected(RIGHT)
def arguments_keep_their_values(x, n):
    try:
        raise Found(x * 2, n, [n])
    except Found as found:
        found.args[2].append(1)
        return found.args


@collected(RIGHT)
def attributes_and_the_base_class_keep_theirs(x, n):
    try:
        raise Detailed(x, n * 2)
    except LookupError as error:
        return error.args[1] * error.scale, len(error.args)


@collected(RIGHT)
def builtin_attributes_keep_theirs(x, n):
    return StopIteration(x).value, AttributeError("a", obj=n).obj, OSError(2, "no", n).filename


@collected(RIGHT)
def exception_with_its_own_text_fails_the_run(x, n):
    if n > 2:
        raise Detailed(x, n)
    return x


@collected(RIGHT)
def exception_crosses_a_branch(x, n):
    kept = Found(x) if n else Found(-x)
    return kept.args[0]


@collected(RIGHT)
def missing_key_is_the_argument(x, n):
    try:
        return {"a": x}[7]
    except KeyError as error:
        return x * error.args[0]


@collected(RIGHT)
def handler_with_a_loop_raises_again(x, n):
    try:
        y = x[n]
    except Exception:
        for hook in (None, abs):
            if hook is None:
                continue
            hook(1)
        raise
    return y


@collected(RIGHT)
def earlier_handler_raises_again(x, n):
    try:
        try:
            return x[n]
        except IndexError:
            raise
        except LookupError:
            return x[0]
    except KeyError:
        return x[0]


@collected(RIGHT)
def handler_raises_what_nothing_catches(x, n):
    try:
        try:
            return x[n]
        except IndexError as error:
            raise ValueError(f"bad index: {error}") from error
    except KeyError:
        return x[0]


@collected(RIGHT)
def suppresses_something_else(x, n):
    with contextlib.suppress(KeyError):
        x = x + x[n]
        x = {}["missing"]
    return x


@collected(RIGHT)
def exit_decides_at_run_time(x, n):
    with Exits(n > 0):
        raise Found
    return x


@collected(RIGHT)
def rule_that_breaks_on_what_numpy_rejects(x, n):
    try:
        return np.sum(x, axis="rows")
    except TypeError:
        return x


@collected(RIGHT)
def chainer_raises_its_own_class(x, n):
    try:
        try:
            return F.matmul(np.ones((2, 3), "f"), chainer.Variable(np.ones((2, 3), "f")))
        except ValueError:
            return x
    except chainer.utils.type_check.InvalidType:
        return -x


@collected(RIGHT)
def numpy_never_raises_a_runtime_error(x, n):
    try:
        return x + x[:n]
    except RuntimeError:
        return x


@collected(CAUGHT)
def slice_with_step_zero(x, n):
    try:
        return x[::n]
    except ValueError:
        return x


@collected(CAUGHT)
def outer_handler_catches_what_the_inner_raises(x, n):
    try:
        try:
            return x[n]
        except IndexError:
            raise Found from None
    except Found:
        return x[0]


@collected(CAUGHT)
def outer_handler_catches_what_exit_raises(x, n):
    try:
        with Replaces(None):
            return x[n]
    except Found:
        return x[0]


@collected(CAUGHT)
def finally_returns_only_after_a_failure(x, n):
    done = False
    try:
        x[n]
        done = True
    finally:
        if not done:
            return 0  # noqa: B012
    return 1


@collected(CAUGHT)
def suppressed(x, n):
    with contextlib.suppress(LookupError):
        return x[n]
    return x[0]


@collected(CAUGHT)
def swallowed_by_a_lambda(x, n):
    with ExitsByLambda(None):
        return x[n]
    return x[0]


@collected(CAUGHT)
def swallowed_by_a_generator(x, n):
    with forgiving():
        return x[n]
    return x[0]


@collected(CAUGHT)
def swallowed_by_hasattr(x, n):
    return hasattr(Checked(n), "positive")


@collected(CAUGHT)
def chainers_type_check(x, n):
    try:
        return chainer.Variable(x) + x[:n]
    except chainer.utils.type_check.InvalidType:
        return x


@collected(CAUGHT)
def loss_without_classes(x, n):
    try:
        return F.softmax_cross_entropy(np.zeros((0, len(x)), "f"), np.zeros(0, "i"))
    except ValueError:
        return x


@pytest.mark.parametrize("function", RIGHT)
def test_gives_pythons_answer(function):
    assert_matches(function, *CALLS)


@pytest.mark.parametrize("function", CAUGHT)
def test_failure_that_python_would_catch_is_refused(function):
    text = refusal(function, CALLS[0])
    assert "would be caught" in text and text.startswith("test_exceptions.py:")


def class_chosen_at_run_time(x, n):
    try:
        raise Found
    except Found if n else KeyError:  # noqa: B030
        return x


def reads_the_cause(x, n):
    try:
        raise Found from KeyError()
    except Found as found:
        return found.__cause__ is None


def reads_a_rules_wording(x, n):
    try:
        return x + np.ones((2, 3)) * x[0] @ np.ones((2, 3))
    except ValueError as error:
        return x * len(error.args[0])


@pytest.mark.parametrize("function", [class_chosen_at_run_time, reads_the_cause])
def test_what_is_not_known_of_an_exception_is_refused(function):
    assert "would raise it too" not in refusal(function, CALLS[0])


def test_a_rules_wording_never_stands_for_numpys():
    assert_matches(reads_a_rules_wording, *CALLS)
