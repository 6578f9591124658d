"""Runs the scripts that generate test cases, and tells which folders they wrote."""

from __future__ import annotations

import contextvars
import dataclasses
import os
import runpy
import sys
from pathlib import Path

from ch2o.pyvalue import PyValue


@dataclasses.dataclass
class ScriptRun:
    """What `generate_testcase` knows of the script that calls it."""

    options: dict[str, PyValue] = dataclasses.field(default_factory=dict)
    written: list[Path] = dataclasses.field(default_factory=list)


_MAIN_SCRIPT = ScriptRun()
current_run = contextvars.ContextVar("current_run", default=_MAIN_SCRIPT)


def run_script(
    script: str | os.PathLike[str], output_dir: str | os.PathLike[str], **options: PyValue
) -> list[Path]:
    """Do as `python script output_dir` does, and give the folders of the cases that it generated.

    `options` replace those of its calls of `generate_testcase`.
    """
    run = ScriptRun(options)
    token, argv, path = current_run.set(run), sys.argv, sys.path[:]
    sys.argv = [os.fspath(script), os.fspath(output_dir)]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        runpy.run_path(os.fspath(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    finally:
        sys.argv, sys.path[:] = argv, path
        current_run.reset(token)
    return list(dict.fromkeys(run.written))
