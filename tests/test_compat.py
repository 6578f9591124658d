"""Chainer on today's NumPy, and ch2o without Chainer."""

import importlib.machinery
import importlib.util
import subprocess
import sys

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import numpy as np
import pytest


def test_chainer_computes_and_differentiates():
    x = chainer.Variable(np.float32([[1, -2, 3]]))
    F.sum(F.relu(x) ** 2).backward()
    assert x.grad.tolist() == [[2, 0, 6]]


def test_no_existing_name_changes():
    probe = """
import collections, numpy
before = {module: dict(vars(module)) for module in (collections, numpy)}
import ch2o
assert all(vars(m)[name] is value for m, names in before.items() for name, value in names.items())
assert numpy.float is float and collections.Iterable and numpy.asscalar(numpy.ones(1)) == 1
"""
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_a_missing_chainer_names_the_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "chainer")
    monkeypatch.setattr(importlib.machinery.PathFinder, "find_spec", lambda *_: None)
    assert importlib.util.find_spec("chainer") is None
    with pytest.raises(ModuleNotFoundError, match="ch2o install-chainer"):
        importlib.import_module("chainer")


def test_a_caffe_model_loads_and_compiles(tmp_path):
    from chainer.links.caffe import CaffeFunction
    from chainer.links.caffe.protobuf3 import caffe_pb2

    weights, net = np.float32([[1, -2, 3], [-4, 5, 6]]), caffe_pb2.NetParameter()
    layer = net.layer.add(name="fc", type="InnerProduct", bottom=["x"], top=["h"])
    layer.inner_product_param.num_output, layer.inner_product_param.bias_term = 2, False
    layer.blobs.add(data=weights.ravel().tolist()).shape.dim.extend(weights.shape)
    net.layer.add(name="relu", type="ReLU", bottom=["h"], top=["y"])
    (tmp_path / "net.caffemodel").write_bytes(net.SerializeToString())
    model = CaffeFunction(str(tmp_path / "net.caffemodel"))

    def predict(x):
        return model({"x": x}, ["y"])[0]

    compiled = ch2o_runtime.load(ch2o.compile_model(predict, [weights[:1]]))
    np.testing.assert_allclose(compiled(weights), np.maximum(weights @ weights.T, 0))
