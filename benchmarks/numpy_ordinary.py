"""Ordinary vectorised NumPy code: stencils, products, reductions and the like."""

import numpy as np

R = np.random.default_rng(0)
KERNELS = []


def kernel(arguments):
    """`arguments(n)` makes a job whose work is proportional to n."""
    return lambda function: KERNELS.append((function, arguments)) or function


@kernel(lambda n: (R.random((40 * n, 400)),))
def jacobi_step(u):
    v = u.copy()
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return v


@kernel(lambda n: (R.random((6 * n, 60, 60)),))
def laplacian_3d(u):
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


@kernel(lambda n: (R.integers(2, size=(50 * n, 500), dtype=np.int32),))
def game_of_life(cells):
    rows = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
    around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - cells
    return (around == 3) | (cells == 1) & (around == 2)


@kernel(lambda n: (R.random((48 * n, 640, 3), "f"),))
def edge_strength(image):
    grey = np.pad(image @ np.array([0.299, 0.587, 0.114], "f"), 1, "edge")
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return np.sqrt(gx**2 + gy**2)


@kernel(lambda n: (R.random(20_000 * n), R.random(31)))
def fir_filter(signal, taps):
    return np.convolve(signal, taps / taps.sum(), "same")


@kernel(lambda n: (R.random((30 * n, 300)), R.random((300, 300)), R.random((30 * n, 300))))
def scaled_product(a, b, c):
    return 1.5 * a @ b + 1.2 * c


@kernel(
    lambda n: (R.random((25 * n, 784), "f"), R.random((784, 256), "f"), R.random((256, 10), "f"))
)
def perceptron(x, w1, w2):
    return (np.maximum((x - 0.5) @ w1, 0) @ w2).argmax(1)


@kernel(lambda n: tuple(R.random((2 * n, 128, 64), "f") for _ in "qkv"))
def attention(q, k, v):
    scores = np.einsum("hid,hjd->hij", q, k) / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@kernel(lambda n: (R.random((500 * n, 100)), R.integers(2, size=500 * n), R.random(100) - 0.5))
def logistic_gradient(x, labels, w):
    p = 1 / (1 + np.exp(-x @ w))
    return x.T @ (p - labels) / len(x)


@kernel(lambda n: (R.random((200 * n, 100)),))
def correlation(x):
    z = (x - x.mean(0)) / x.std(0)
    return z.T @ z / len(x)


@kernel(lambda n: (R.random((50 * n, 32)), R.random((500, 32))))
def nearest_neighbours(queries, points):
    squares = (queries**2).sum(1)[:, None] + (points**2).sum(1) - 2 * queries @ points.T
    return squares.argmin(1), np.sqrt(np.maximum(squares.min(1), 0))


@kernel(lambda n: (R.random((50 * n, 768), "f"), R.random(768, "f"), R.random(768, "f")))
def layer_norm(x, gain, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


@kernel(lambda n: (R.random((25 * n, 1000), "f"), R.integers(1000, size=25 * n)))
def cross_entropy(logits, labels):
    shifted = logits - logits.max(1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return -logs[np.arange(len(labels)), labels].mean()


@kernel(lambda n: (R.standard_normal(20_000 * n),))
def summary_without_outliers(x):
    kept = x[np.abs(x - x.mean()) < 2 * x.std()]
    return kept.min(), kept.max(), kept.mean(), len(kept)


@kernel(lambda n: (R.random(20_000 * n),))
def moving_average(x):
    sums = np.cumsum(np.concatenate([[0.0], x]))
    return (sums[50:] - sums[:-50]) / 50


@kernel(lambda n: (R.integers(100, size=20_000 * n), R.random(20_000 * n)))
def group_means(groups, x):
    return np.bincount(groups, x) / np.bincount(groups)


@kernel(lambda n: (R.random((30 * n, 3)), R.random((300, 3)), R.random(300)))
def n_body(positions, sources, masses):
    apart = sources[None] - positions[:, None]
    pull = masses * ((apart**2).sum(-1) + 0.01) ** -1.5
    return (apart * pull[:, :, None]).sum(1)


@kernel(lambda n: tuple(R.random(10_000 * n) for _ in range(4)))
def haversine(lat1, lon1, lat2, lon2):
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371 * np.arctan2(np.sqrt(a), np.sqrt(1 - a))


@kernel(lambda n: (R.standard_normal(20_000 * n), R.standard_normal(20_000 * n)))
def huber_loss(predictions, targets):
    errors = np.abs(np.clip(predictions, -3, 3) - targets)
    return np.where(errors < 1, 0.5 * errors**2, errors - 0.5).mean()


@kernel(lambda n: (R.random((40 * n, 4), "f").cumsum(1), R.random((400, 4), "f").cumsum(1)))
def box_overlaps(a, b):
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    shared = np.clip(high - low, 0, None).prod(2)
    areas = [(each[:, 2] - each[:, 0]) * (each[:, 3] - each[:, 1]) for each in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)
