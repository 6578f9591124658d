"""Runs every case script here, and replays what it wrote on two implementations of ONNX."""

from pathlib import Path

from ch2o.testing import run_script
from ch2o.testing.replay import replay

import pytest

import second_opinion

HERE = Path(__file__).parent
SCRIPTS = {
    path.relative_to(HERE).with_suffix("").as_posix(): path
    for path in sorted(HERE.glob("*/**/*.py"))
    if "__main__" in path.read_text("utf-8")
}
ZOO = [name for name in SCRIPTS if name.startswith("model/zoo/")]
REFERENCE_EXCEPTIONS = {}


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name not in ZOO])
def test_case(name, tmp_path):
    folders = run_script(SCRIPTS[name], tmp_path / "case")
    assert folders or name.startswith("syntax/hazards/")
    for folder in folders:
        assert replay(folder).problems == []
        if name not in REFERENCE_EXCEPTIONS:
            assert list(second_opinion.problems(folder)) == []


@pytest.mark.zoo
@pytest.mark.parametrize("name", ZOO)
def test_zoo(name, tmp_path):
    assert run_script(SCRIPTS[name], tmp_path / "case")
