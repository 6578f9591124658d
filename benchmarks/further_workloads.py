"""More models, each with its hand-built graph, to show that the passes are not fitted to a few."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
from graph_writer import BOOL, FLOAT, INT32, INT64, Graph, gate_blocks, linear, typed
from workloads import floats, roughened

if TYPE_CHECKING:
    from workloads import Workload


class LanguageModel(chainer.Chain):
    """Two of Chainer's stateful LSTM links, a word at a time."""

    def __init__(self, size: int, vocabulary: int) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(vocabulary, size)
            self.first = L.LSTM(size, size)
            self.second = L.LSTM(size, size)
            self.out = L.Linear(size, vocabulary)

    def forward(self, words):
        self.first.reset_state()
        self.second.reset_state()
        return F.stack([self.out(self.second(self.first(self.embed(word)))) for word in words])


def language_model(rng: np.random.Generator) -> Workload:
    words = rng.integers(0, 1000, (100, 2)).astype(np.int32)
    return roughened(LanguageModel(200, 1000), rng), (words,)


def language_model_graph(model: Any) -> onnx.ModelProto:
    g = Graph()
    x = g.Gather(model.embed.W, g.input(INT32, "time", "batch"))
    for cell in (model.first, model.second):
        w, r, b = (gate_blocks(p.array) for p in (cell.upward.W, cell.lateral.W, cell.upward.b))
        b = np.concatenate([b, np.zeros_like(b)])
        x = g.Squeeze(g.LSTM(x, w[None], r[None], b[None], hidden_size=cell.state_size), [1])
    y = g.Add(g.MatMul(x, model.out.W.array.T), model.out.b)
    return g.model(typed(y, FLOAT, "time", "batch", model.out.out_size))


class GRUEncoder(chainer.Chain):
    """A `while` loop over the second axis, from a state that the caller gives."""

    def __init__(self, size: int) -> None:
        super().__init__()
        with self.init_scope():
            self.cell = L.StatelessGRU(size, size)

    def forward(self, x, h):
        t = 0
        while t < x.shape[1]:
            h = self.cell(h, x[:, t])
            t += 1
        return h


def gru_encoder(rng: np.random.Generator) -> Workload:
    return roughened(GRUEncoder(128), rng), (floats(rng, 4, 150, 128), floats(rng, 4, 128))


def gru_encoder_graph(model: Any) -> onnx.ModelProto:
    def gates(name: str, part: str) -> np.ndarray:
        z, r, n = (model.cell[name + gate].__dict__[part].array for gate in ("_z", "_r", ""))
        return np.concatenate([-z, r, n])[None]  # ONNX's update gate keeps; Chainer's replaces

    g, size = Graph(), model.cell.U.out_size
    x, h = g.input(FLOAT, "batch", "time", size), g.input(FLOAT, "batch", size)
    b = np.concatenate([gates("W", "b"), gates("U", "b")], axis=1)
    operands = gates("W", "W"), gates("U", "W"), b, "", g.Unsqueeze(h, [0])
    _, h = g.GRU(g.Transpose(x, perm=[1, 0, 2]), *operands, hidden_size=size, results=2)
    return g.model(typed(g.Squeeze(h, [0]), FLOAT, "batch", size))


class Tagger(chainer.Chain):
    """A network on each word of each sentence of a list."""

    def __init__(self, size: int, vocabulary: int, tags: int) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(vocabulary, size)
            self.hidden = L.Linear(size, 4 * size)
            self.out = L.Linear(4 * size, tags)

    def forward(self, sentences):
        return [F.softmax(self.out(F.tanh(self.hidden(self.embed(x))))) for x in sentences]


def tagger(rng: np.random.Generator) -> Workload:
    sentences = [rng.integers(0, 2000, n).astype(np.int32) for n in rng.integers(1, 8, 64)]
    return roughened(Tagger(256, 2000, 40), rng), (sentences,)


def tagger_graph(model: Any) -> onnx.ModelProto:
    g, each = Graph(), Graph()
    sentences = g.input(INT32, "length", sequence=True)
    length = each.Shape(each.input(INT32, "length"))
    lengths = g.ConcatFromSequence(
        g.SequenceMap(sentences, body=each.graph(typed(length, INT64, 1))), axis=0
    )
    x = g.Gather(model.embed.W, g.ConcatFromSequence(sentences, axis=0))
    y = g.Softmax(linear(g, model.out, g.Tanh(linear(g, model.hidden, x))))
    tags = g.SplitToSequence(y, lengths)
    return g.model(typed(tags, FLOAT, "length", model.out.out_size, sequence=True))


class AttentionScorer(chainer.Chain):
    """A decoder that is given its words. Attention keeps the cell from being fused."""

    def __init__(self, size: int, vocabulary: int) -> None:
        super().__init__()
        self.size = size
        with self.init_scope():
            self.embed = L.EmbedID(vocabulary, size)
            self.word = L.Linear(size, size)
            self.context = L.Linear(size, size, nobias=True)
            self.out = L.Linear(size, vocabulary)

    def forward(self, memory, words):
        h = self.xp.zeros((1, self.size), dtype=np.float32)
        scores = []
        for t in range(len(words)):
            context = F.matmul(F.softmax(F.matmul(h, memory, transb=True)), memory)
            h = F.tanh(self.word(self.embed(words[t : t + 1])) + self.context(context))
            scores.append(F.log_softmax(self.out(h)))
        return F.concat(scores, axis=0)


def attention_scorer(rng: np.random.Generator) -> Workload:
    args = 0.2 * floats(rng, 30, 256), rng.integers(0, 2000, 50).astype(np.int32)
    return roughened(AttentionScorer(256, 2000), rng), args


def attention_scorer_graph(model: Any) -> onnx.ModelProto:
    g, b, size = Graph(), Graph(), model.size
    memory, words = g.input(FLOAT, "length", size), g.input(INT32, "steps")
    inputs = linear(g, model.word, g.Gather(model.embed.W, words))
    step, go, h = b.input(INT64), b.input(BOOL), b.input(FLOAT, 1, size)
    context = b.MatMul(b.Softmax(b.Gemm(h, memory, transB=1)), memory)
    h = b.Tanh(b.Gemm(context, model.context.W, b.Gather(inputs, step), transB=1))
    body = b.graph(typed(go, BOOL), h, b.Identity(h))
    _, hs = g.Loop(g.Size(words), "", np.zeros((1, size), np.float32), body=body, results=2)
    y = g.LogSoftmax(linear(g, model.out, g.Reshape(hs, [-1, size])))
    return g.model(typed(y, FLOAT, "steps", model.out.out_size))


WORKLOADS: dict[str, Callable[[np.random.Generator], Workload]] = {
    "language_model": language_model,
    "gru_encoder": gru_encoder,
    "tagger": tagger,
    "attention_scorer": attention_scorer,
}
HAND_BUILT: dict[str, Callable[[Any], onnx.ModelProto]] = {
    "language_model": language_model_graph,
    "gru_encoder": gru_encoder_graph,
    "tagger": tagger_graph,
    "attention_scorer": attention_scorer_graph,
}
