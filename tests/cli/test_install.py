"""How `ch2o install-chainer` drives each installer. scripts/check-installs runs the real ones."""

import subprocess
import urllib.request

from ch2o.cli import install
from ch2o.cli.main import main

import pytest


@pytest.fixture
def machine(monkeypatch):
    """An environment without Chainer, with the given installers. Gives what they are asked."""

    def set_up(pip=None, uv=None, status=0):
        asked = []

        def run(command, env, **_):
            flag = "--build-constraint"
            where = command[command.index(flag) + 1] if flag in command else env["PIP_CONSTRAINT"]
            with open(urllib.request.url2pathname(where.split()[-1].removeprefix("file://"))) as f:
                asked.append((" ".join(command), f.read().strip()))
            return subprocess.CompletedProcess(command, status, b"no network")

        monkeypatch.delenv("UV", raising=False)
        monkeypatch.setattr(install, "_installed", {"pip": pip}.get)
        monkeypatch.setattr(install, "_import_failure", lambda: "")
        monkeypatch.setattr(install.shutil, "which", lambda name: uv)
        monkeypatch.setattr(install.subprocess, "run", run)
        return asked

    return set_up


@pytest.mark.parametrize(
    "installers, words",
    [
        ({"pip": "23.2.1"}, "--use-pep517"),
        ({"pip": "26.0.1.post1"}, "--build-constraint"),
        ({"uv": "uv"}, "uv pip install --python"),
    ],
)
def test_each_installer_builds_with_an_older_setuptools(machine, installers, words):
    asked = machine(**installers)
    assert main(["install-chainer"]) == 0
    ((command, constraint),) = asked
    assert words in command and "chainer==7.8.1" in command and constraint == "setuptools<81"


@pytest.mark.parametrize(
    "installers, words", [({}, "-m ensurepip"), ({"pip": "24.0", "status": 1}, "no network")]
)
def test_a_failure_says_why(machine, capsys, installers, words):
    machine(**installers)
    assert main(["install-chainer"]) == 1
    assert words in capsys.readouterr().err
