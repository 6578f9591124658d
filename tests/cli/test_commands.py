"""The commands, from their arguments to their output and exit status."""

import json
import os
import shlex
import subprocess
import sys
import types
from pathlib import Path

import ch2o_runtime
from ch2o import copy_weights
from ch2o.cli.main import main
from ch2o.graph.builder import Builder
from ch2o.testing.comparison import problems

import chainer
import chainer.links as L
import numpy as np
import onnx
import onnxruntime
import pytest

from support import floats

MODELS = """\
import chainer
import chainer.functions as F
import chainer.links as L

import ch2o

print("importing")


class Net(chainer.Chain):
    def __init__(self, width=2):
        super().__init__(fc=L.Linear(3, width))

    def forward(self, x, times=1):
        return F.relu(self.fc(x)) * times


def unsupported(x):
    return x + len(input())


def broken():
    return {}["key"]


if __name__ == "__main__":
    ch2o.generate_testcase(Net, [F.identity(Net().xp.ones((2, 3), "f"))], subname="net")
"""


@pytest.fixture
def ch2o(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds models.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", ["ch2o"])
    Path("models.py").write_text(MODELS)

    def run(line, status=0):
        returned = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert returned == status, out + err
        return types.SimpleNamespace(out=out, err=err, json="--json" in line and json.loads(out))

    yield run
    for name in [name for name in sys.modules if name.startswith(("models", "package"))]:
        del sys.modules[name]


def test_compile_run_and_inspect(ch2o):
    saved, x = L.Classifier(chainer.Chain(fc=L.Linear(3, 5))), floats(4, 3)
    chainer.serializers.save_npz("weights.npz", saved)
    np.save("x.npy", x)
    out = ch2o("compile 'models.py:Net(5)' --weights weights.npz -i x=float32[1,3] -i times=2").out
    assert "axis 1 of x is 3, pinned by models.py:15" in out
    assert "times: int" in out and "generated 1" in out and "importing" not in out

    wanted = np.maximum(saved.predictor.fc(x).array, 0) * 3
    (result,) = ch2o("run model.onnx -i x=x.npy -i times=3 -o y.npz --json").json["results"]
    assert np.allclose(result["values"], wanted, atol=1e-5)
    assert np.allclose(np.load("y.npz")["result"], wanted, atol=1e-5)
    assert (
        "call[1]: float32[1, 5]"
        in ch2o("run model.onnx -i x.npy -i times=1 --and -i float32[1,3] -i 1").out
    )
    assert "`x` must have dtype float32" in ch2o("run model.onnx -i int8[1,3] -i 1", 1).err

    assert "pinned by models.py:15" in ch2o("inspect model.onnx").out
    assert ch2o("inspect model.onnx --json").json["operators"]["Relu"] == 1


def test_quantize(ch2o):
    np.save("x.npy", floats(2, 64))
    Path("models_wide.py").write_text("import chainer.links as L\nnet = L.Linear(64, 64)\n")
    arguments = "models_wide:net -i x.npy --quantize int8"
    out = ch2o(f"compile {arguments}").out
    assert "example (float32[2,64]): match" in out and "of the largest value" in out
    assert "quantised:\n  int8" in ch2o("inspect model.onnx").out
    ch2o(f"testcase {arguments} -o case")
    ch2o("check case")
    assert "--quantize is for inference" in ch2o(f"compile {arguments} --gradients", 2).err


def test_options_reach_the_compiler(ch2o):
    options = "--dynamic x=0:batch --fixed times --output-names y --opset 20 --no-verify --json"
    report = ch2o(f"compile models:Net -i x=float32[2,3] -i times=2 {options}").json
    assert report["inputs"] == {"x": "float32[batch, 3]"} and list(report["outputs"]) == ["y"]
    assert (report["opset"], report["verification"]) == (20, None)


@pytest.mark.parametrize(
    "spec",
    [
        "models.py:Net().forward",
        "models.py:lambda x: F.sigmoid(x[:, :2])",
        "models.py:chainer.Sequential(Net(), F.tanh)",
        "package/my folder/net.py:Net",
        "package/inner.py:Net",
        "package.inner : Net",
    ],
)
def test_specs(ch2o, spec):
    Path("package/my folder").mkdir(parents=True)
    Path("package/__init__.py").write_text(MODELS)
    Path("package/inner.py").write_text("from . import Net")
    Path("package/my folder/models_beside.py").write_text(MODELS)
    Path("package/my folder/net.py").write_text("from models_beside import Net")
    ch2o(f"compile '{spec}' -i x=float32[1,3] --no-verify")
    compiled = ch2o_runtime.load("model.onnx")
    assert compiled(floats(4, 3)).shape == (4, 2)
    assert compiled.input_names == ["x"]


def test_star_args_take_the_names_of_their_inputs(ch2o):
    inputs = "-i image=float32[2,3] -i label=int32[2]"
    assert "by position" in ch2o(f"compile 'models.py:L.Classifier(Net())' {inputs}").err
    assert ch2o(f"run model.onnx {inputs}").out.startswith("result: float32[]")


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("models.py:unsupported -i x=float32[2]", 1, "   19 |     return x + len(input())"),
        ("models.py:broken -i x=float32[2]", 1, 'line 23, in broken\n    return {}["key"]'),
        ("models.py:Nett -i x=float32[2]", 1, "name 'Nett' is not defined"),
        ("models.py:3", 1, "cannot be called"),
        ("models.py:Net", 1, "missing a required argument: 'x'"),
        ("models.py:Net -i y=float32[1,3]", 1, "do not fit the parameters (x, times=1)"),
        ("models.py:Net -i x=float32[1,4]", 1, "models.py:15"),
        ("models.py:Net -i x=none.npy", 1, "none.npy: No such file"),
        ("models.py:Net -i x=float32[1,3] --weights models.py", 1, "neither an npz nor"),
        ("none.py:Net", 1, "none.py: no such file"),
        ("none:Net", 1, "No module named 'none'"),
        ("models.py:Net -i x=float32[1,3] --weights ./model.onnx", 2, "would overwrite"),
        ("models.py:Net -i x=float32[1,3] -o .", 2, "is a folder"),
        ("models.py:Net -i float32[1,3] -i x=1", 2, "by position and by name"),
        ("models.py", 2, "file.py:EXPRESSION"),
        ("models.py:Net -i x=real[1,3]", 2, "unknown dtype"),
    ],
)
def test_a_failure_shows_none_of_our_frames_and_keeps_the_file(ch2o, arguments, status, words):
    Path("model.onnx").write_text("earlier")
    done = ch2o(f"compile {arguments} --json", status)
    assert done.json["ok"] is False and words in done.json["error"] in done.err
    assert "Traceback" not in done.err and "ch2o/" not in done.err
    assert Path("model.onnx").read_text() == "earlier"


@pytest.mark.parametrize("command", ["compile models.py:Net -i float32[1,3]", "testcase models.py"])
def test_a_fault_of_ours_is_reported_as_ours(ch2o, monkeypatch, command):
    monkeypatch.setattr(Builder, "emit", lambda *args, **options: {}["planted"])
    err = ch2o(f"{command} -o out", 3).err
    assert "fault in ch2o" in err and "KeyError: 'planted'" in err and "Traceback" in err


def test_verbose_shows_restarts_and_passes(ch2o):
    command = "compile models.py:Net -i float32[1,3]"
    err = ch2o(f"{command} --verbose").err
    assert "restart" in err.lower() and "models.py:15" in err and "Relu" in err
    assert "Relu" not in ch2o(command).err


def test_weights_reach_the_link_that_a_function_uses(ch2o):
    chainer.serializers.save_npz("weights.npz", saved := chainer.Chain(fc=L.Linear(3, 2)))
    Path("models_in_use.py").write_text(
        "from models import Net\nnet, other = Net(), Net()\n"
        "def one(x): return net(x)\ndef two(x): return one(x) + other(x)"
    )
    options, x = "-i float32[1,3] --weights weights.npz", floats(2, 3)
    ch2o(f"compile models_in_use.py:one {options}")
    assert not problems(np.maximum(saved.fc(x).array, 0), ch2o_runtime.load("model.onnx")(x))
    assert "this uses Net, Net" in ch2o(f"compile models_in_use.py:two {options}", 1).err


OBJECTS = """\
import dataclasses, math
from models import *

@dataclasses.dataclass
class Options:
    scale: int
    offset: object = 0

def scaled(x, options):
    return x.array * options.scale + options.offset

def pairs(x):
    return x * math.comb(len(x), 2)

def halve(n):
    while n != 0:
        n //= 2
    return n

def alike(x):
    return {"a.b": x, "a": {"b": -x}, 1: x + 1, "1": x + 2}

def clipped(model):
    optimizer = chainer.optimizers.SGD(0.5).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(0.1))
    return optimizer

def normalised():
    return chainer.Sequential(L.Linear(3, 4), L.BatchNormalization(4), L.Linear(4, 2))
"""


@pytest.fixture
def objects(ch2o):
    Path("models_2.py").write_text(OBJECTS)


def test_inputs_may_be_variables_and_objects_of_the_models_file(ch2o, objects):
    np.save("x.npy", x := floats(2))
    inputs = "-i 'Variable(x.npy)' -i 'options=Options(3, float32([1]))' --fixed options"
    ch2o(f"compile models_2.py:scaled {inputs}")
    (result,) = ch2o("run model.onnx -i 'Variable(x.npy)' --json").json["results"]
    assert np.allclose(result["values"], x * 3 + 1)
    assert "unknown dtype 'Options'" in ch2o("run model.onnx -i 'Options(3)'", 2).err
    assert "'Option' is not defined" in ch2o("compile models_2.py:halve -i 'Option(3)'", 2).err
    assert "ZeroDivisionError" in ch2o("compile models_2.py:halve -i 'Options(1/0)'", 1).err


@pytest.mark.parametrize("replacement", ["lambda n, k=2: n * (n - 1) // k", "models_3.py:comb"])
def test_overrides(ch2o, objects, replacement):
    Path("models_3.py").write_text("def comb(n, k): return n * (n - 1) // 2")
    command = "compile models_2.py:pairs -i float32[3]"
    assert "--override FUNCTION=" in ch2o(command, 1).err
    ch2o(f"{command} --override 'math.comb={replacement}'")
    assert ch2o_runtime.load("model.onnx")(np.ones(5, np.float32))[0] == 10


def test_gradients(ch2o):
    ch2o("compile models.py:Net -i float32[2,3] --gradients")
    assert ch2o_runtime.load("model.onnx")(floats(4, 3))[1].keys() == {"/fc/W", "/fc/b"}
    ch2o("compile 'models.py:lambda x: F.square(x)' -i 'Variable(float32[2])' --gradients --wrt x")
    assert np.allclose(ch2o_runtime.load("model.onnx")(x := floats(3))[1]["x"], 2 * x)


@pytest.mark.parametrize("optimizer", ["chainer.optimizers.Adam", "clipped"])
def test_a_training_step_and_its_checkpoint(ch2o, objects, optimizer):
    x, t = floats(6, 3), np.int32([0, 1, 1, 0, 1, 0])
    inputs = "-i float32[4,3] -i int32[4]"
    ch2o(f"compile 'models_2.py:L.Classifier(normalised())' {inputs} --optimizer {optimizer}")
    step = ch2o_runtime.load("model.onnx")
    assert step(x, t) > step(x, t)
    np.savez("tuned.npz", **step.get_states())

    done = ch2o("compile models_2.py:normalised -i float32[1,3] --weights tuned.npz")
    assert "warning" not in done.err
    copy_weights(step, model := L.Classifier(sys.modules["models_2"].normalised()))
    with chainer.using_config("train", False):
        assert not problems(model.predictor(x).array, ch2o_runtime.load("model.onnx")(x))


def test_a_time_limit_stops_run_and_check(ch2o, objects):
    ch2o("testcase models_2.py:halve -i 4 -o case")
    assert "time limit of 0.1 s" in ch2o("run case/model.onnx -i=-4 --timeout 0.1", 1).err
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(-4)), "case/test_data_set_0/input_0.pb")
    assert "time limit of 0.1 s" in ch2o("check case --timeout 0.1", 1).out


def test_results_whose_keys_look_alike_are_all_kept(ch2o, objects):
    ch2o("compile models_2.py:alike -i float32[1]")
    (result,) = ch2o("run model.onnx -i 'float32([5])' -o out.npz --json").json["results"]
    assert sorted(each.item() for each in np.load("out.npz").values()) == [-5, 5, 6, 7]
    assert len(result) == 4


def test_an_output_never_replaces_a_file_that_the_command_reads(ch2o, objects):
    np.savez("batch.npz", x=floats(1, 3))
    Path("link.npz").symlink_to("batch.npz")
    ch2o("compile models.py:Net -i batch.npz --no-verify")
    onnx.save(
        onnx.load("model.onnx"),
        "m.onnx",
        save_as_external_data=True,
        location="m.data",
        size_threshold=0,
    )
    for command in [
        "run model.onnx -i batch.npz -o link.npz",
        "run m.onnx -i batch.npz -o m.data",
        "compile models.py:Net -i x=batch.npz:x -o batch.npz",
        "compile models_2.py:Net -i batch.npz -o models.py",
    ]:
        assert "would overwrite" in ch2o(command, 2).err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
def test_paths_need_not_be_unicode(ch2o):
    sys.stderr.reconfigure(errors="backslashreplace")  # as a process's own is
    name = os.fsdecode("実験".encode("cp932"))
    Path(f"models{name}.py").write_text("def double(x): return x * 2")
    ch2o(f"testcase models{name}.py:double -i float32[2] -o {name} --json")
    for command in (
        f"check {name}",
        f"run {name}/model.onnx -i float32[1]",
        f"inspect {name}/model.onnx",
    ):
        ch2o(f"{command} --json")


def test_a_graph_that_fails_verification_is_not_written(ch2o):
    out = ch2o("compile 'models.py:lambda x, i: x[i]' -i float32[2] -i 7", 1).out
    assert "IndexError" in out and not Path("model.onnx").exists()


def test_testcase_and_check(ch2o):
    assert ch2o("testcase models.py -o out/script --json").json["cases"] == ["out/script_net"]
    ch2o("testcase models.py:Net -i float32[1,3] --and -i float32[4,3] -o out/spec")
    assert [case["data_sets"] for case in ch2o("check out --json").json["cases"]] == [1, 2]
    Path("out/spec/test_data_set_1/output_0.pb").write_bytes(
        Path("out/spec/test_data_set_0/output_0.pb").read_bytes()
    )
    assert ch2o("check out/script_net out/spec", 1).out.endswith("1 passed, 1 failed\n")
    assert "holds no test case" in ch2o("check out/spec/test_data_set_0", 1).err


@pytest.mark.parametrize("subject", ["models.py", "models.py:Net -i float32[2,3]"])
def test_testcase_with_gradients(ch2o, subject):
    (folder,) = ch2o(f"testcase {subject} --backprop -o out --json").json["cases"]
    assert len(list(Path(folder).glob("*/output_*.pb"))) == 3
    ch2o(f"check {folder}")


def test_a_script_that_generates_nothing_fails(ch2o):
    Path("idle.py").write_text("import sys\nsys.exit(0)\n")
    assert "generated no test case" in ch2o("testcase idle.py -o out", 1).err


def test_inspect_names_a_bad_file(ch2o):
    assert "models.py: Not an ONNX model" in ch2o("inspect models.py", 1).err


def test_a_new_process_takes_a_script_that_imports_chainer_first(ch2o):
    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "ch2o", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "chainer.links" in run("testcase", "models.py", "-o", "out")
    assert "chainer" not in run("check", "out_net")


@pytest.mark.zoo
@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2_w1"])
def test_a_zoo_model_is_a_plain_graph_for_a_bare_session(ch2o, name):
    from chainercv2.model_provider import get_model

    chainer.serializers.save_npz("weights.npz", model := get_model(name))
    spec = f"""'chainercv2.model_provider:get_model("{name}")'"""
    report = ch2o(f"compile {spec} --weights weights.npz -i x=float32[1,3,224,224] --json").json
    assert not {"If", "Loop"} & report["operators"].keys()
    session = onnxruntime.InferenceSession("model.onnx")
    for x in floats(1, 3, 224, 224), floats(3, 3, 224, 224):
        with chainer.using_config("train", False):
            assert problems(model(x).array, *session.run(None, {"x": x})) == []


PROFILED = """\
import numpy as np


def model(x, n):
    y = np.sin(x)
    for _ in range(n):
        y = np.cos(y)
        if y.sum() > -5:
            y = np.maximum(y @ np.eye(4, dtype="f") + np.ones(4, "f"), 0)
    return y
"""


def test_profile_gives_each_line_the_nodes_that_it_ran(ch2o):
    Path("loop.py").write_text(PROFILED)
    ch2o("compile loop.py:model -i float32[3,4] -i 2 --no-verify")
    counts = []
    for trips in 0, 1, 7:
        lines = ch2o(f"profile model.onnx -i float32[1,4] -i {trips} --json").json["lines"]
        counts.append({each["line"]: each["nodes_run"] for each in lines})
        assert all(each["seconds"] >= 0 for each in lines)
    assert [each["loop.py:5"] for each in counts] == [1, 1, 1]
    assert "loop.py:7" not in counts[0] and counts[2]["loop.py:7"] == 7 * counts[1]["loop.py:7"]
    operators = {each["line"]: each["operators"] for each in lines}
    assert "Loop" in operators["loop.py:6"] and "FusedGemm" in operators["loop.py:9"]
    assert "loop.py:7  Cos" in ch2o("profile model.onnx -i float32[3,4] -i 2").out
    assert "model.onnx" in ch2o("profile missing/model.onnx", status=1).err
