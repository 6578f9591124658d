"""Random draws, which must have the distribution that PyTorch's have."""

import ch2o
import ch2o_runtime

import pytest
import torch
import torch.nn.functional as F
from scipy import stats

WEIGHTS = torch.tensor([0.1, 0.0, 0.6, 0.3])
DRAWS = [
    lambda x: torch.rand(x.shape),
    torch.randn_like,
    lambda x: torch.randint(-2, 9, x.shape),
    lambda x: torch.randint_like(x, 5),
    lambda x: torch.randperm(len(x))[: len(x) // 2],
    lambda x: torch.normal(x, 2.0),
    lambda x: torch.bernoulli(x * 0.3),
    lambda x: x.clone().bernoulli_(0.8),
    lambda x: x.clone().uniform_(-3, 1),
    lambda x: x.clone().normal_(1, 3),
    lambda x: x.clone().log_normal_(),
    lambda x: x.clone().exponential_(4),
    lambda x: x.clone().random_(3, 7),
    lambda x: torch.multinomial(WEIGHTS, len(x), replacement=True),
    lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2)[:, 1],
    lambda x: torch.distributions.Categorical(x[:, None] * WEIGHTS).sample(),
    lambda x: torch.distributions.Normal(x, 3.0).sample(),
    lambda x: F.gumbel_softmax(x[:, None] * WEIGHTS)[:, 0],
    lambda x: F.dropout(x, 0.3),
    lambda x: F.dropout(x.clone(), 0.3, inplace=True),
    lambda x: F.dropout1d(x.expand(2, -1).t()[None], 0.3).sum(-1)[0],
    lambda x: F.alpha_dropout(x, 0.3, training=True).round(decimals=3),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_the_distribution_is_pytorchs(draw):
    compiled, x = ch2o_runtime.load(ch2o.compile_model(draw, [torch.ones(4)])), torch.ones(20_000)
    want, got = draw(x).numpy(), compiled(x)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert stats.ks_2samp(want.round(4), got.round(4), method="asymp").statistic < 0.035
