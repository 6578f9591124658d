"""A long compilation says what it is doing. Here every compilation counts as long."""

import io
import logging

import ch2o
from ch2o import progress

import numpy as np
import pytest


class Terminal(io.StringIO):
    def isatty(self):
        return True


def deep(x):
    for _ in range(60):
        x = np.tanh(x) + 1
    return x


def refused(x):
    return deep(x).tobytes()


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)


def test_the_logger_hears_of_the_line(at_once, caplog, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with caplog.at_level(logging.INFO, "ch2o"):
        ch2o.compile_model(deep, [np.ones(2)])
    assert "compiling for" in caplog.text and "test_progress.py:20" in caplog.text
    assert not terminal.getvalue()


def test_a_terminal_is_left_clean_for_the_error(at_once, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with pytest.raises(ch2o.CompileError):
        ch2o.compile_model(refused, [np.ones(2)])
    *_, last, blank, end = filter(None, [*terminal.getvalue().split("\r"), "end"])
    assert last.startswith("ch2o: compiling for") and blank == " " * len(last.rstrip())


def test_a_pipe_gets_nothing(at_once, capsys):
    ch2o.compile_model(deep, [np.ones(2)])
    assert capsys.readouterr().err == ""
