"""Installs Chainer, whose setup.py needs the `pkg_resources` that setuptools has dropped."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ch2o.cli.console import Failure, Outcome, step

_VERSION = "7.8.1"
_SETUPTOOLS = "setuptools<81"
_REQUIREMENTS = [f"chainer=={_VERSION}", _SETUPTOOLS]  # chainer.testing imports pkg_resources too
_FIRST_PIP_WITH_BUILD_CONSTRAINTS = (25, 3)


def install_chainer(options: argparse.Namespace) -> Outcome:
    if _installed("chainer") != _VERSION or _import_failure():
        with step(f"installing Chainer {_VERSION}"), tempfile.TemporaryDirectory() as folder:
            constraints = Path(folder, "constraints.txt")
            constraints.write_text(_SETUPTOOLS + "\n")
            _install(constraints.as_uri())  # both installers split a path at its spaces
        if failure := _import_failure():
            raise Failure(f"Chainer is installed, but does not import:\n{failure}")
    return Outcome(
        f"Chainer {_VERSION} is installed in {sys.prefix}. Import ch2o before it.",
        {"version": _VERSION, "prefix": sys.prefix},
    )


def _install(constraints: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", *_REQUIREMENTS]
    if pip_version := _installed("pip"):
        release = tuple(map(int, re.findall(r"\d+", pip_version)[:2]))
        if release >= _FIRST_PIP_WITH_BUILD_CONSTRAINTS:
            _run([*pip, "--build-constraint", constraints])
        else:
            own = os.environ.get("PIP_CONSTRAINT", "")
            _run([*pip, "--use-pep517"], PIP_CONSTRAINT=f"{own} {constraints}")
    elif uv := os.environ.get("UV") or shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable, *_REQUIREMENTS]
        _run([*command, "--build-constraint", constraints])
    else:
        raise Failure(
            "this environment has no pip, and uv is not on the PATH: "
            f"run `{sys.executable} -m ensurepip`, and try again"
        )


def _run(command: list[str], **variables: str) -> None:
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        output = done.stdout.decode(errors="replace").rstrip()
        raise Failure(f"`{' '.join(command)}` failed:\n{output}")


def _installed(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _import_failure() -> str:
    probe = [sys.executable, "-c", "import ch2o, chainer.testing"]
    done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    return done.stderr.strip() if done.returncode else ""
