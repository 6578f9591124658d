import math

import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class CausalTransformer(chainer.Chain):
    def __init__(self):
        blocks = [
            chainer.Chain(norm=L.LayerNormalization(8), qkv=L.Linear(8, 24), mix=L.Linear(8, 8))
            for _ in range(2)
        ]
        super().__init__(embed=L.EmbedID(8, 8), blocks=chainer.ChainList(*blocks))

    def forward(self, words):
        batch, length = words.shape
        angles = np.arange(length)[:, None] / 100 ** (np.arange(4) / 4)
        places = np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)
        h = (self.embed(words) + places).reshape(-1, 8)
        future = np.triu(np.full((length, length), -np.inf, np.float32), 1)
        for block in self.blocks:
            qkv = block.qkv(block.norm(h)).reshape(batch, length, 3, 2, 4)
            q, k, v = F.separate(qkv.transpose(2, 0, 3, 1, 4))
            weights = F.softmax(F.matmul(q, k, transb=True) / math.sqrt(4) + future, axis=-1)
            h = h + F.relu(block.mix(F.swapaxes(weights @ v, 1, 2).reshape(-1, 8)))
        return F.linear(h, self.embed.W).reshape(batch, length, -1)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(CausalTransformer())
    example, *others = [
        [np.random.randint(0, 8, shape).astype("i")] for shape in [(2, 4), (1, 1), (3, 9)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
