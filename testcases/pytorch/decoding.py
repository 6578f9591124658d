"""Decoding."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_cases import BOS, EOS, floats, generate, longs, shapes, tokens


class GreedyAttentionDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, 12)
        self.encoder = nn.GRU(12, 12, batch_first=True)
        self.cell = nn.GRUCell(24, 12)
        self.out = nn.Linear(12, 8)

    def forward(self, source, max_len: int):
        memory, h = self.encoder(self.embed(source))
        h = h[0]
        token = torch.full((1,), BOS, dtype=torch.long)
        result = []
        for step in range(max_len):
            weights = torch.softmax(torch.bmm(memory, h.unsqueeze(2)), dim=1)
            context = (weights * memory).sum(1)
            h = self.cell(torch.cat([self.embed(token), context], dim=-1), h)
            logits = self.out(h)
            logits[:, EOS] += 0.3 * (step - source.size(1))
            token = logits.argmax(-1)
            result.append(token)
            if token.item() == EOS:
                break
        return torch.cat(result)


class BeamSearchWithShrinkingBeam(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, 8)
        self.cell = nn.LSTMCell(8, 8)
        self.out = nn.Linear(8, 6)

    def forward(self, h, width: int, max_len: int):
        c = torch.zeros_like(h)
        seqs = torch.full((1, 1), BOS, dtype=torch.long)
        scores = torch.zeros(1)
        finished, finished_scores = [], []
        for step in range(max_len):
            h, c = self.cell(self.embed(seqs[:, -1]), (h, c))
            logp = scores[:, None] + F.log_softmax(3 * self.out(h), dim=-1)
            scores, flat = logp.view(-1).topk(width)
            parent = torch.div(flat, logp.size(1), rounding_mode="floor")
            word = flat % logp.size(1)
            seqs = torch.cat([seqs[parent], word[:, None]], dim=1)
            done = (word == EOS) | (step == max_len - 1)
            for i in done.nonzero().flatten():
                finished.append(seqs[i])
                finished_scores.append(scores[i] / (step + 1) ** 0.7)
            width -= int(done.sum())
            if width == 0:
                break
            seqs, scores = seqs[~done], scores[~done]
            h, c = h[parent[~done]], c[parent[~done]]
        best = int(torch.stack(finished_scores).argmax())
        return finished[best], finished_scores[best]


class TransducerGreedy(nn.Module):
    def __init__(self):
        super().__init__()
        self.blank, self.max_symbols = 0, 3
        self.encoder = nn.Linear(5, 8)
        self.embed = nn.Embedding(4, 8)
        self.predictor = nn.LSTM(8, 8)
        self.joint = nn.Sequential(nn.Tanh(), nn.Linear(8, 4))

    def forward(self, frames):
        encoded = self.encoder(frames)
        g, state = self.predictor(self.embed(torch.tensor([[self.blank]])))
        labels, times = [], []
        for t in range(encoded.size(0)):
            emitted = 0
            while emitted < self.max_symbols:
                k = self.joint(encoded[t] + 4 * g[0, 0]).argmax().item()
                if k == self.blank:
                    break
                labels.append(k)
                times.append(t)
                g, state = self.predictor(self.embed(torch.tensor([[k]])), state)
                emitted += 1
        return torch.tensor(labels, dtype=torch.long), torch.tensor(times, dtype=torch.long)


def ctc_greedy(logits, lengths):
    results = []
    for path, length in zip(logits.argmax(-1), lengths):
        merged = torch.unique_consecutive(path[:length])
        results.append(merged[merged != 0])
    return results


class CachedAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x, past=None):
        B, T, C = x.shape
        q, k, v = self.qkv(self.norm(x)).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        if past is not None:
            k, v = torch.cat([past[0], k], dim=2), torch.cat([past[1], v], dim=2)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=past is None)
        return x + self.proj(y.transpose(1, 2).reshape(B, T, C)), (k, v)


class GenerateWithKVCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, 16)
        self.position = nn.Embedding(32, 16)
        self.blocks = nn.ModuleList(CachedAttention(16, 2) for _ in range(2))
        self.head = nn.Linear(16, 8)

    def forward(self, ids, max_new: int):
        cache = [None] * len(self.blocks)
        alive = torch.ones(ids.size(0), dtype=torch.bool)
        new = ids
        for _ in range(max_new):
            positions = torch.arange(ids.size(1) - new.size(1), ids.size(1), device=ids.device)
            x = self.embed(new) + self.position(positions)
            for i, block in enumerate(self.blocks):
                x, cache[i] = block(x, cache[i])
            new = self.head(x[:, -1]).argmax(-1).masked_fill(~alive, 0)[:, None]
            ids = torch.cat((ids, new), dim=1)
            alive &= new[:, 0] != EOS
            if not alive.any():
                break
        return ids


def nucleus_filter(logits, history, top_p: float):
    seen = logits.gather(1, history)
    logits = logits.scatter(1, history, torch.where(seen < 0, seen * 1.3, seen / 1.3))
    ordered, order = logits.sort(descending=True)
    drop = ordered.softmax(-1).cumsum(-1) > top_p
    drop[..., 1:] = drop[..., :-1].clone()
    drop[..., 0] = False
    logits[drop.scatter(1, order, drop)] = -float("inf")
    return logits.softmax(-1)


if __name__ == "__main__":
    generate(
        GreedyAttentionDecoder,
        lambda r: [
            (tokens(r, 1, n, high=8), m) for n, m in [(5, 12), (3, 20), (9, 2), (1, 9), (6, 15)]
        ],
    )
    generate(
        BeamSearchWithShrinkingBeam,
        lambda r: [
            (floats(r, 1, 8), *rest) for rest in [(3, 8), (2, 14), (4, 3), (1, 10), (3, 12)]
        ],
    )
    generate(TransducerGreedy, shapes((6, 5), (11, 5), (1, 5), (6, 5)))
    generate(
        ctc_greedy,
        lambda r: [
            (floats(r, 2, 9, 4), longs(9, 6)),
            (floats(r, 3, 14, 4), longs(14, 1, 8)),
            (floats(r, 1, 5, 6), longs(5)),
        ],
    )
    generate(
        GenerateWithKVCache,
        lambda r: [(tokens(r, *s, high=8), n) for s, n in [((2, 4), 6), ((1, 7), 12), ((3, 2), 9)]],
    )
    generate(
        nucleus_filter,
        lambda r: [
            (2 * floats(r, *s), tokens(r, s[0], n, low=0, high=s[1]), p)
            for s, n, p in [((2, 10), 3, 0.8), ((1, 30), 7, 0.5), ((4, 7), 1, 0.95)]
        ],
    )
