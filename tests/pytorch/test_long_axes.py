"""Rules that work differently on long axes, which PyTorch's own samples do not reach."""

import torch

from support import assert_matches


def test_running_extremes_keep_the_last_of_ties_and_of_nans():
    def function(x):
        return *x.cummax(0), *x.cummin(0), x.T.logcumsumexp(1), (x / 100 + 1).cumprod(0)

    calls = [(torch.randn(shape).round(),) for shape in [(5, 2), (4001, 1), (900, 7), (0, 2)]]
    for (x,) in calls[1:3]:
        x[500::333] = torch.nan
    assert_matches(function, *calls)


def test_distances_between_many_points():
    shapes = [((2, 3, 4), (1, 5, 4)), ((2, 26, 4), (1, 5, 4)), ((1, 0, 2), (3, 40, 2))]
    shapes += [((1, 30, 0), (1, 2, 0)), ((1, 30, 3), (1, 2, 1))]
    assert_matches(torch.cdist, *[tuple(map(torch.randn, pair)) for pair in shapes])


def test_buckets_of_every_count_of_boundaries():
    def function(x, edges):
        return torch.bucketize(x, edges), torch.bucketize(x, edges, right=True)

    x = torch.cat([torch.arange(-1, 20, 0.5), torch.tensor([torch.nan])])
    assert_matches(function, *[(x, torch.arange(n * 1.0)) for n in range(17, -1, -1)])
