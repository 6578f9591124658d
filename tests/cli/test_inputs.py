"""The values of --input."""

from ch2o.archives import BadFile
from ch2o.cli.console import UsageError
from ch2o.cli.inputs import Reader
from ch2o.testing.report import describe_inputs

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("my x.npy", np.arange(6, dtype=">f4").reshape(2, 3))
    np.savez("batch.npz", x=np.ones(2), t=np.int32([1]))
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", x=np.array([{}]))
    (tmp_path / "short.npy").write_bytes((tmp_path / "my x.npy").read_bytes()[:-4])
    (tmp_path / "text.npy").write_text("1,2,3")


def parse(*texts):
    positional, named = Reader().call(texts)
    return positional or named


@pytest.mark.parametrize(
    "text, described",
    [
        ("x=float32[1,3]", "x=float32[1,3]"),
        (" x = Float32 [ 1, 3, ] ", "x=float32[1,3]"),
        ("UINT8[]", "uint8[]"),
        ("ﾃﾞｰﾀ=bool[0]", "データ=bool[0]"),
        ("xs=[float16[2], my x.npy, 'my x.npy']", "xs=[float16[2], float32[2,3], float32[2,3]]"),
        ("b={x: batch.npz:t, 'y': (1, )}", "b={x=int32[1], y=[1]}"),
        ("b=batch.npz", "b={x=float64[2], t=int32[1]}"),
        ("batch.npz", "x=float64[2], t=int32[1]"),
    ],
)
def test_arrays(text, described):
    assert describe_inputs(parse(text)) == described


def test_literals_and_given_values():
    texts = "-3", "1e-3", "true", "None", "'a=b, [c'", "(2)", "()", "[1, [2.0]]", "{1: 'x:y'}"
    values = [-3, 1e-3, True, None, "a=b, [c", 2, (), [1, [2.0]], {1: "x:y"}]
    assert repr(parse(*texts)) == repr(values)
    given, saved = parse("int32([[4], [-2]])", "my x.npy")
    assert (given.dtype, given.tolist()) == (np.int32, [[4], [-2]])
    assert saved.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "texts, words",
    [
        (["x=float[2]"], "unknown dtype 'float'"),
        (["x=float32[N,3]"], "'N' is not a size"),
        (["x=float32[-1,3]"], "'-1' is not a size"),
        (["x=float32[1,,3]"], "'' is not a size"),
        (["x=float32[1,3"], "cannot read"),
        (["mode=tanh"], "cannot read 'tanh'"),
        (["x="], "cannot read ''"),
        (["x=uint8([300])"], "uint8 cannot hold"),
        (["x=int32([0.5])"], "int32 cannot hold"),
        (["x=1", "2"], "2 needs a NAME="),
        (["x=1", "batch.npz"], "x is given twice"),
        (["x=batch.npz:y"], "no entry 'y': it has x, t"),
        (["x=objects.npy"], "never unpickles"),
        (["objects.npz"], "never unpickles"),
        (["x=short.npy"], "short.npy is truncated"),
        (["x=text.npy"], "text.npy is not a .npy file"),
    ],
)
def test_mistakes_are_named(texts, words):
    with pytest.raises((BadFile, UsageError), match=words):
        parse(*texts)
