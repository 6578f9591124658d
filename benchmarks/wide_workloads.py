"""Language models of the sizes that people run, written as a Chainer user would write them.

Each takes a request of a few sentences. The weights are random.
"""

from __future__ import annotations

from collections.abc import Callable

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

PAD, BOS, EOS = 0, 1, 2
WORDS = 10_000


def embed_each(embed, xs):
    """One lookup for all the sentences, as in Chainer's own examples."""
    sections = np.cumsum([len(x) for x in xs[:-1]], dtype=np.int32)
    return F.split_axis(embed(F.concat(xs, axis=0)), sections, 0)


class LanguageModel(chainer.Chain):
    """Scores each sentence of a padded batch, a word at a time."""

    def __init__(self, size: int = 650) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(WORDS, size)
            self.l1 = L.LSTM(size, size)
            self.l2 = L.LSTM(size, size)
            self.out = L.Linear(size, WORDS)

    def forward(self, words):
        self.l1.reset_state()
        self.l2.reset_state()
        score = self.xp.zeros(len(words), np.float32)
        for t in range(words.shape[1] - 1):
            h = self.l1(F.dropout(self.embed(words[:, t])))
            h = self.l2(F.dropout(h))
            following = words[:, t + 1]
            chances = F.log_softmax(self.out(F.dropout(h)))
            score = score + F.select_item(chances, following) * (following != PAD)
        return score


class Seq2seq(chainer.Chain):
    def __init__(self, size: int = 512, layers: int = 2) -> None:
        super().__init__()
        with self.init_scope():
            self.embed_source = L.EmbedID(WORDS, size)
            self.embed_target = L.EmbedID(WORDS, size)
            self.encoder = L.NStepLSTM(layers, size, size, 0.1)
            self.decoder = L.NStepLSTM(layers, size, size, 0.1)
            self.out = L.Linear(size, WORDS)

    def forward(self, xs, max_length=20):
        h, c, _ = self.encoder(None, None, embed_each(self.embed_source, xs))
        ys = self.xp.full(len(xs), BOS, np.int32)
        result = []
        for _ in range(max_length):
            h, c, outputs = self.decoder(h, c, F.split_axis(self.embed_target(ys), len(xs), 0))
            ys = self.xp.argmax(self.out(F.concat(outputs, axis=0)).array, axis=1).astype(np.int32)
            result.append(ys)
            if (ys == EOS).all():
                break
        return self.xp.stack(result, axis=1)


class EncoderLayer(chainer.Chain):
    def __init__(self, size: int, heads: int, activation: Callable) -> None:
        super().__init__()
        self.heads, self.activation = heads, activation
        with self.init_scope():
            self.query = L.Linear(size, size)
            self.key = L.Linear(size, size)
            self.value = L.Linear(size, size)
            self.mix = L.Linear(size, size)
            self.up = L.Linear(size, 4 * size)
            self.down = L.Linear(4 * size, size)
            self.norm1 = L.LayerNormalization(size)
            self.norm2 = L.LayerNormalization(size)

    def forward(self, x, mask):
        """`x` has a row for each word of each sentence."""
        batch, length = mask.shape[0], mask.shape[-1]
        q, k, v = (
            F.transpose(F.reshape(link(x), (batch, length, self.heads, -1)), (0, 2, 1, 3))
            for link in (self.query, self.key, self.value)
        )
        scores = F.matmul(q, k, transb=True) / q.shape[-1] ** 0.5
        weights = F.dropout(F.softmax(scores + mask, axis=3), 0.1)
        attended = F.reshape(F.transpose(F.matmul(weights, v), (0, 2, 1, 3)), x.shape)
        x = self.norm1(x + F.dropout(self.mix(attended), 0.1))
        return self.norm2(x + F.dropout(self.down(self.activation(self.up(x))), 0.1))


class Encoder(chainer.Chain):
    """Classifies each sentence of a padded batch by its first word's last state."""

    def __init__(self, words: int, size: int, layers: int, activation: Callable) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(words, size)
            self.position = L.EmbedID(512, size)
            self.norm = L.LayerNormalization(size)
            self.layers = chainer.ChainList(
                *[EncoderLayer(size, size // 64, activation) for _ in range(layers)]
            )
            self.pool = L.Linear(size, size)
            self.out = L.Linear(size, 5)

    def forward(self, words):
        batch, length = words.shape
        x = self.embed(words) + self.position(self.xp.arange(length, dtype=np.int32))
        x = self.norm(F.reshape(x, (batch * length, -1)))
        mask = (words == PAD).astype(np.float32)[:, None, None, :] * -10000
        for layer in self.layers:
            x = layer(x, mask)
        return self.out(F.tanh(self.pool(F.reshape(x, (batch, length, -1))[:, 0])))


def gelu(x):
    return 0.5 * x * (1 + F.erf(x / 2**0.5))


class TextCNN(chainer.Chain):
    def __init__(self, size: int = 300, filters: int = 100) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(WORDS, size)
            self.windows = chainer.ChainList(
                *[L.Convolution2D(size, filters, (n, 1), pad=(n - 1, 0)) for n in (3, 4, 5)]
            )
            self.hidden = L.Linear(3 * filters, size)
            self.out = L.Linear(size, 5)

    def forward(self, words):
        x = F.transpose(self.embed(words), (0, 2, 1))[:, :, :, None]
        h = F.concat([F.max(window(x), axis=2) for window in self.windows], axis=1)
        return self.out(F.dropout(F.relu(self.hidden(F.relu(h)))))


def padded(sentences: list[np.ndarray]) -> np.ndarray:
    return chainer.dataset.concat_examples(sentences, padding=PAD)


# How to make each model, and its argument from a list of sentences.
WORKLOADS: dict[str, tuple[Callable, Callable]] = {
    "LSTM language model": (LanguageModel, padded),
    "seq2seq, greedy": (Seq2seq, list),
    "Transformer": (lambda: Encoder(WORDS, 512, 6, F.relu), padded),
    "BERT-base": (lambda: Encoder(30_522, 768, 12, gelu), padded),
    "text CNN": (TextCNN, padded),
}
