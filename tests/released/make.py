"""Wrote the files beside it, when run with release 0.1.0. They are never to be written again.

The expected results come from Chainer, not from the graphs.
"""

from pathlib import Path

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

HERE = Path(__file__).parent


class Running(chainer.Chain):
    def __init__(self):
        super().__init__()
        self.seen = []
        with self.init_scope():
            self.lstm = L.LSTM(2, 2)

    def forward(self, x, gains):
        assert len(gains), "no gains"
        self.seen.append(x.sum())
        return {"h": self.lstm(x) * sum(gains), "mean": sum(self.seen) / len(self.seen)}


def clipped_rows(rows, limit):
    return [np.minimum(row, limit) for row in rows if len(row)]


def classifier():
    return L.Classifier(L.Linear(2, 3), accfun=F.accuracy)


def main():
    np.random.seed(0)
    xs, t = np.random.normal(size=(3, 4, 2)).astype(np.float32), np.int32([0, 1, 2, 1])
    expected = {"xs": xs, "t": t}

    model = Running()
    ch2o.save(ch2o.compile_model(model, [xs[0], [1.0, 2.0]]), HERE / "running.onnx")
    compiled = ch2o_runtime.load(HERE / "running.onnx")
    results = [model(x, [0.5]) for x in xs]
    expected["h"] = [result["h"].array for result in results]
    expected["mean"] = [result["mean"] for result in results]
    for x in xs[:2]:
        compiled(x, [0.5])
    np.savez(HERE / "states.npz", **compiled.get_states())

    ch2o.generate_testcase(
        clipped_rows,
        [[xs[0, 0], xs[1, :, 0]], 0.5],
        output_dir=HERE / "case",
    )

    model = classifier()
    optimizer = chainer.optimizers.Adam(0.1).setup(model)
    ch2o.save(ch2o.compile_training_step(model, optimizer, [xs[0], t]), HERE / "step.onnx")
    step = ch2o_runtime.load(HERE / "step.onnx")
    for x in xs[:2]:
        step(x, t)
    np.savez(HERE / "checkpoint.npz", **step.get_states())
    for x in xs:
        optimizer.update(model, x, t)
    np.savez(HERE / "expected.npz", **expected, loss=model.loss.array, W=model.predictor.W.array)


if __name__ == "__main__":
    main()
