"""Weights from saved models and trainers' snapshots."""

import pickle

from ch2o.archives import BadFile
from ch2o.libraries.chainer.weights import load_weights
from ch2o.testing.samples import randomize

import chainer
import chainer.links as L
import numpy as np
import pytest
from chainer import serializers, training

from support import floats


def network(inputs=3, width=4):
    return chainer.Sequential(L.Linear(inputs, width), L.BatchNormalization(axis=0))


def contents(link):
    serializers.DictionarySerializer(target := {}).save(link)
    return {name: value.tolist() for name, value in target.items()}


@pytest.fixture
def trained():
    model = network()
    model(floats(5, 3))
    return randomize(model)


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "snapshot_iter_2")


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
def test_a_trainers_snapshot_fills_a_lazy_model(save, trained, path, tmp_path):
    optimizer = chainer.optimizers.Adam().setup(L.Classifier(trained))
    batches = chainer.iterators.SerialIterator([(x, np.int32(1)) for x in floats(8, 3)], 4)
    trainer = training.Trainer(training.StandardUpdater(batches, optimizer), (2, "iteration"))
    trainer.out = str(tmp_path)
    trainer.extend(training.extensions.snapshot(savefun=save))
    trainer.run()
    model = network(inputs=None)
    assert load_weights(model, path) == "updater/model:main/predictor/"
    assert contents(model) == contents(trained)


def test_shapes_or_the_user_settle_the_prefix(trained, path):
    other = randomize(trained.copy("copy"))
    serializers.save_npz(path, chainer.Chain(a=trained, b=other, c=L.Linear(3, 9)))
    assert load_weights(L.Linear(3, 9), path) == "c/"
    with pytest.raises(BadFile, match="under a/, b/: choose with --prefix"):
        load_weights(network(), path)
    load_weights(model := network(), path, "/b")
    assert contents(model) == contents(other)


def test_missing_misshapen_and_unused_weights_are_named(trained, path):
    serializers.save_npz(path, trained)
    deeper = chainer.ChainList(L.Linear(3, 4), L.BatchNormalization(4), L.Linear(4, 1))
    with pytest.raises(BadFile, match="lacks 2/W, 2/b"):
        load_weights(deeper, path)
    with pytest.raises(BadFile, match=r"0/W in .* has shape \(4, 3\), but the model needs \(4, 2"):
        load_weights(network(inputs=2), path)
    before = contents(model := chainer.ChainList(L.Linear(3, 4), L.BatchNormalization(5)))
    with pytest.raises(BadFile, match="has shape"):
        load_weights(model, path)
    assert contents(model) == before
    with pytest.warns(UserWarning, match="no place for 1/N, 1/avg_mean"):
        load_weights(chainer.Sequential(L.Linear(3, 4)), path)


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
def test_damaged_files_are_named(save, trained, path):
    save(path, network(inputs=None))
    with pytest.raises(BadFile, match="0/W in .* saved uninitialised"):
        load_weights(network(), path)
    with open(path, "r+b") as stream:
        stream.truncate(500)
    with pytest.raises(BadFile, match="snapshot_iter_2 is truncated or corrupt"):
        load_weights(network(), path)


def test_pickles_are_refused(trained, path):
    with open(path, "wb") as stream:
        pickle.dump(trained, stream)
    with pytest.raises(BadFile, match="never unpickles"):
        load_weights(network(), path)
    with open(path, "wb") as stream:
        np.savez(stream, W=floats(2, 3).astype(object), b=floats(2))
    with pytest.raises(BadFile, match="W in .* holds no array"):
        load_weights(L.Linear(3, 2), path)
