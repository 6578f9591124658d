"""Runs every case script here, and replays what it wrote on two implementations of ONNX."""

import warnings
from pathlib import Path

from ch2o.graph import saving
from ch2o.testing import layout, run_script
from ch2o.testing.replay import compare_output, replay

import pytest
from onnx.reference import ReferenceEvaluator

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
            assert list(reference_problems(folder)) == []


@pytest.mark.zoo
@pytest.mark.parametrize("name", ZOO)
def test_zoo(name, tmp_path):
    assert run_script(SCRIPTS[name], tmp_path / "case")


def reference_problems(folder):
    import ch2o_runtime

    session = ch2o_runtime.load(folder / layout.MODEL).session
    evaluator = ReferenceEvaluator(saving.read(folder / layout.MODEL))
    for data_set in layout.data_set_folders(folder):
        feed = layout.read_values(data_set, "input", session.get_inputs())
        wanted = layout.read_values(data_set, "output", session.get_outputs())
        with warnings.catch_warnings(action="ignore"):
            given = evaluator.run(None, feed)
        for (name, want), got in zip(wanted.items(), given, strict=True):
            for each in compare_output(name, want, got, layout.Settings.read(folder)):
                if each.problem:
                    yield f"{data_set.name}, {each.where}: {each.problem}"
