"""NumPy code that is hard for a graph: loops over elements, and functions that ONNX lacks."""

import numpy as np

R = np.random.default_rng(0)
KERNELS = []


def kernel(arguments):
    """`arguments(n)` makes a job whose work is proportional to n."""
    return lambda function: KERNELS.append((function, arguments)) or function


def definite(size):
    a = R.random((size, size))
    return a @ a.T + size * np.eye(size)


@kernel(lambda n: (R.random((100 * n, 700), "f"), R.random(700, "f")))
def matrix_times_vector(a, x):
    return a @ x


@kernel(lambda n: (R.random((100 * n, 700)), R.random(700)))
def normal_equations_product(a, x):
    return (a @ x) @ a


@kernel(lambda n: (R.random(20_000 * n),))
def running_maximum(x):
    return np.maximum.accumulate(x)


@kernel(lambda n: (R.random(8_000 * n),))
def windowed_frames(x):
    return np.lib.stride_tricks.sliding_window_view(x, 400)[::160] * np.hanning(400)


@kernel(lambda n: (R.random(20_000 * n),))
def even_histogram(x):
    return np.histogram(x, 1000)[0]


@kernel(lambda n: (R.random(20_000 * n),))
def best_five(x):
    return np.argsort(-x)[:5]


@kernel(lambda n: (R.random(1000), R.integers(1000, size=20_000 * n)))
def lookup(table, places):
    return table[places]


@kernel(lambda n: (R.random((100 * n, 400)),))
def overlap_add(frames):
    y = np.zeros(len(frames) * 160 + 240)
    for t in range(len(frames)):
        y[t * 160 : t * 160 + 400] += frames[t]
    return y


@kernel(lambda n: (R.random((300 * n, 64)),))
def discounted_returns(rewards):
    y = np.zeros_like(rewards)
    for t in range(len(rewards) - 2, -1, -1):
        y[t] = rewards[t] + 0.9 * y[t + 1]
    return y


@kernel(lambda n: (R.random((64, 150 * n)),))
def smoothing_from_the_right(image):
    y = image.copy()
    for j in range(image.shape[1] - 2, -1, -1):
        y[:, j] = 0.3 * image[:, j] + 0.7 * y[:, j + 1]
    return y


@kernel(lambda n: (R.random((60 * n, 30)),))
def cost_table(costs):
    total = np.zeros((len(costs) + 1, costs.shape[1] + 1))
    for i in range(len(costs)):
        for j in range(costs.shape[1]):
            total[i + 1, j + 1] = costs[i, j] + min(total[i, j], total[i + 1, j], total[i, j + 1])
    return total


@kernel(lambda n: (R.random((40 * n, 40)), R.random((40, 40))))
def independent_inner_loop(a, b):
    out = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] = np.dot(a[i, : i % 40 + 1], b[: i % 40 + 1, j])
    return out


@kernel(lambda n: (R.random(300 * n),))
def list_items(x):
    sums = [np.float64(0)] * len(x)
    for i in range(1, len(x)):
        sums[i] = sums[i - 1] + x[i]
    return np.array(sums)


@kernel(lambda n: ([R.standard_normal(8) for _ in range(400 * n)],))
def filtered_items_joined(xs):
    return np.concatenate([x[x > 0] for x in xs])


@kernel(lambda n: (R.random(2000), 50 * n))
def diffusion(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] = u[1:-1] + 0.2 * (u[:-2] - 2 * u[1:-1] + u[2:])
    return u


@kernel(lambda n: (R.integers(256, size=300 * n),))
def shift_register_checksum(data):
    state = 1
    for byte in data:
        for _ in range(4):
            state = ((state >> 1) ^ 0xB400 if (state ^ int(byte)) & 1 else state >> 1) & 0xFFFF
    return state


@kernel(lambda n: (np.stack([definite(40) for _ in range(4 * n)]), R.random((4 * n, 40, 1))))
def linear_systems(a, b):
    return np.linalg.solve(a, b)


@kernel(lambda n: (R.standard_normal((100 * n, 20)), R.standard_normal((20, 20))))
def best_path(scores, moves):
    best, back = scores[0], []
    for row in scores[1:]:
        paths = best[:, None] + moves
        back.append(paths.argmax(0))
        best = paths.max(0) + row
    path = [best.argmax()]
    for step in back[::-1]:
        path.append(step[path[-1]])
    return np.array(path[::-1])


@kernel(lambda n: (R.random((500 * n, 16), "f"), R.random((8, 16), "f")))
def cluster_means(points, centres):
    for _ in range(3):
        nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        centres = np.stack([points[nearest == k].mean(0) for k in range(len(centres))])
    return centres
