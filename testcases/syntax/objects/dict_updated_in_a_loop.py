import ch2o

import numpy as np


def dict_updated_in_a_loop(x):
    stats = {"up": np.float32(0), "down": np.float32(0), "count": 0}
    same, snapshot = stats, dict(stats)
    for value in x:
        if value > 0:
            same["up"] += value
        else:
            stats["down"] -= value
        stats.update(count=stats["count"] + 1)
    return {f"{key}_change": value - snapshot[key] for key, value in stats.items()}


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.float32([1, -2, 4])], [np.float32([])], [np.float32([-3, -3])]]
    ch2o.generate_testcase(dict_updated_in_a_loop, example, more_inputs=others)
