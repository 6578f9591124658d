"""`verify`, test cases, weights and the commands, for PyTorch."""

import argparse
import dataclasses
import inspect
import json
import shlex
import subprocess
import sys
from pathlib import Path

import ch2o
import ch2o_runtime
from ch2o.archives import BadFile
from ch2o.cli.main import main
from ch2o.libraries.torch.weights import load_weights
from ch2o.testing.comparison import plain, problems
from ch2o.testing.native import Native
from ch2o.testing.replay import replay
from ch2o.testing.samples import randomize

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from support import floats


def tensor(*shape):
    return torch.from_numpy(floats(*shape))


class Net(nn.Module):
    def __init__(self, width=2):
        super().__init__()
        self.first, self.norm, self.drop = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout()
        self.second = nn.Linear(4, width)

    def forward(self, x):
        h = self.norm(self.first(x))
        return self.second(self.drop(torch.tanh(h)))

    def best(self, x):
        return self(x).max(1)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
        self.head.weight = self.embed.weight


def contents(model):
    return {name: each.tolist() for name, each in model.state_dict().items()}


@dataclasses.dataclass
class Scored:
    scores: torch.Tensor
    label: torch.Tensor


def test_a_module_a_method_and_a_function_verify():
    model = randomize(Net()).eval()

    def scored(x):
        return Scored(scores := model(x), scores.argmax(1))

    for subject in model, model.best, scored:
        report = ch2o.verify(subject, [tensor(2, 3).requires_grad_() * 2])
        assert {call.status for call in report.calls} == {"match"} and len(report.calls) == 5
    assert [each.where for each in report.calls[0].outputs] == [
        "result['scores']",
        "result['label']",
    ]


def test_a_wrong_weight_is_traced_to_its_layer():
    model, x = randomize(Net()).eval(), tensor(2, 3)
    graph = ch2o.compile_model(model, [x])
    model.norm.running_mean += 1
    assert "layer norm" in ch2o.verify(model, [x], graph).calls[0].divergence


def test_training_is_compared_and_leaves_no_trace():
    model, x = Net(), tensor(6, 3)
    before, generator = contents(model), torch.get_rng_state()
    graph = ch2o.compile_model(model, [x], train=True)
    assert ch2o.verify(model, [x], graph, train=True, generated=0)
    assert contents(model) == before and generator.equal(torch.get_rng_state())
    model.norm.momentum = 0.5
    assert "state norm.running_mean" in str(ch2o.verify(model, [x], graph, generated=0))


def test_a_native_run_puts_every_tensor_back():
    model, total = nn.Module(), torch.zeros(2)
    for name in "rebound", "written", "repointed", "reshaped":
        model.register_buffer(name, torch.zeros(2))

    def change(x):
        model.rebound, model.repointed.data = x, x + 1
        model.written += x
        model.reshaped.unsqueeze_(0)
        total.add_(x)
        return x.neg_()

    before, x = contents(model), torch.ones(2)
    assert Native(change).run([[x]])[0].tolist() == [-1, -1]
    assert (contents(model), total.tolist(), x.tolist()) == (before, [0, 0], [1, 1])


def test_a_lazy_module_is_lazy_again_after_a_native_run():
    model = nn.LazyLinear(2)
    Native(model).run([[tensor(1, 3)]])
    assert model.has_uninitialized_params() and model(tensor(1, 5)).shape == (1, 2)


def test_a_test_case_holds_pytorchs_results_and_its_state(tmp_path):
    model, calls = nn.BatchNorm1d(3), [[tensor(4, 3)], [tensor(5, 3)]]
    options = {"more_inputs": calls[1:], "stateful": True, "train": True}
    ch2o.generate_testcase(model, calls[0], None, tmp_path, **options)
    assert (replay(tmp_path).data_sets, replay(tmp_path).problems) == (2, [])


def prefixed(prefix, model):
    return {prefix + name: each for name, each in model.state_dict().items()}


def checkpoint(model, path):
    optimizer = {"state": {0: {"exp_avg": tensor(4, 3)}}, "param_groups": [{"params": [0]}]}
    extras = {"args": argparse.Namespace(data=Path("data")), "best": np.float64(0.9), "epoch": 3}
    weights = nn.DataParallel(model).state_dict()
    torch.save({"optimizer": optimizer, "state_dict": weights, **extras}, path)


def shards(model, path):
    names = {name: f"part{i % 2}.safetensors" for i, name in enumerate(model.state_dict())}
    for file in set(names.values()):
        part = {name: each for name, each in model.state_dict().items() if names[name] == file}
        safetensors.torch.save_file(part, Path(path).with_name(file))
    Path(path).write_text(json.dumps({"weight_map": names}))


def old_style(model, path):
    weights = {name: x for name, x in model.state_dict().items() if "num_batches" not in name}
    torch.save(weights, path, _use_new_zipfile_serialization=False)


@pytest.mark.parametrize(
    "save, prefix",
    [
        (lambda model, path: torch.save(model.state_dict(), path), ""),
        (lambda model, path: safetensors.torch.save_file(prefixed("net.", model), path), "net."),
        (lambda model, path: torch.save([prefixed("_orig_mod.", model), 3], path), "0._orig_mod."),
        (checkpoint, "state_dict.module."),
        (shards, ""),
        (old_style, ""),
    ],
)
def test_weights_load_as_people_save_them(tmp_path, save, prefix):
    save(trained := randomize(Net()), path := str(tmp_path / "weights.index.json"))
    assert load_weights(model := Net(), path) == prefix
    assert contents(model) == contents(trained)


def test_tied_lazy_and_half_precision_weights(tmp_path):
    path = str(tmp_path / "weights")
    safetensors.torch.save_model(trained := Tied().bfloat16(), path)
    load_weights(model := Tied(), path)
    assert contents(model) == contents(trained) and model.head.weight.dtype == torch.float32
    torch.save((trained := nn.Linear(3, 2)).state_dict(), path)
    load_weights(model := nn.LazyLinear(2), path)
    assert contents(model) == contents(trained)


def truncated(save):
    def write(path):
        save(Net().state_dict(), path)
        Path(path).write_bytes(Path(path).read_bytes()[:-40])

    return write


def saving(make):
    return lambda path: torch.save(make(), path)


@pytest.mark.parametrize(
    "write, words",
    [
        (saving(lambda: Net(5).state_dict()), r"second.weight in .* has shape \(5, 4\), but"),
        (saving(lambda: dict([*Net().state_dict().items()][:-1])), "lacks second.bias"),
        (saving(lambda: {"a": Net().state_dict(), "b": Net().state_dict()}), "a., b.: choose"),
        (saving(lambda: {k: v.long() for k, v in Net().state_dict().items()}), "has dtype"),
        (saving(lambda: nn.Linear(3, 2)), "holds a torch.nn.modules.linear.Linear, and loading"),
        (saving(lambda: {"epoch": 3}), "it has no arrays"),
        (truncated(torch.save), "truncated or corrupt"),
        (truncated(safetensors.torch.save_file), "truncated or corrupt"),
        (lambda path: Path(path).write_text("version 1"), "neither safetensors nor"),
        (lambda path: Path(path).touch(), "is empty"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(tmp_path, write, words):
    write(path := str(tmp_path / "weights.pt"))
    before = contents(model := Net())
    with pytest.raises(BadFile, match=words):
        load_weights(model, path)
    assert contents(model) == before


def test_weights_that_the_model_ties_must_agree(tmp_path):
    path = str(tmp_path / "weights.pt")
    torch.save({"embed.weight": tensor(9, 4), "head.weight": tensor(9, 4)}, path)
    with pytest.raises(BadFile, match="ties embed.weight to head.weight"):
        load_weights(Tied(), path)


MODELS = f"""\
import numpy as np
import torch
from torch import nn

{inspect.getsource(Net)}

nets = [Net()]

def helper(x):
    return nets[0](x)

def on_tensors(x):
    return helper(x) * 1

def on_arrays(x):
    return helper(torch.from_numpy(x)).numpy()

def variance(x):
    return x.var(0)

def numpys_variance(x):
    return np.asarray(x.var(0))
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds torch_models.py, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", ["ch2o"])
    Path("torch_models.py").write_text(MODELS)

    def run(line):
        status = main(shlex.split(line))
        printed = "".join(capsys.readouterr())
        assert status == 0, printed
        return printed

    yield run
    for name in [name for name in sys.modules if name.startswith("torch_models")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", ["Net", "Net().forward", "on_tensors", "on_arrays"])
def test_compile_loads_weights_and_evaluates(command, name):
    torch.save((trained := randomize(Net()).eval()).state_dict(), "weights.pt")
    printed = command(f"compile torch_models.py:{name} --weights weights.pt -i float32[2,3]")
    assert "loaded 34 parameters" in printed and "warning" not in printed
    x = tensor(5, 3)
    assert not problems(plain(trained(x)), ch2o_runtime.load("model.onnx")(x))


def test_train_leaves_the_mode_alone(command):
    printed = command("compile torch_models.py:Net -i float32[2,3] --train --no-verify")
    assert "state:\n  norm." in printed


@pytest.mark.parametrize("name, correction", [("variance", 1), ("numpys_variance", 0)])
def test_a_function_without_layers_gets_what_its_code_is_written_for(command, name, correction):
    command(f"compile torch_models.py:{name} -i float32[4,3]")
    x = floats(5, 3)
    assert not problems(x.var(0, ddof=correction), ch2o_runtime.load("model.onnx")(x))


def test_the_commands_need_no_chainer_and_give_the_same_file(command):
    script = "import sys; from ch2o.cli.main import main; "
    script += "sys.exit(main(sys.argv[1:]) or 'chainer' in sys.modules)"
    line = "testcase torch_models.py:Net -i float32[2,3] -o"
    subprocess.run([sys.executable, "-c", script, *line.split(), "alone"], check=True)
    command(f"{line} beside")
    assert Path("alone/model.onnx").read_bytes() == Path("beside/model.onnx").read_bytes()
    assert "2 passed" in command("check alone beside")
