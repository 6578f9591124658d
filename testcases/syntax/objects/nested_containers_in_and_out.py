import ch2o
from ch2o.testing.samples import floats

import numpy as np


def nested_containers_in_and_out(batch):
    bias, times = batch["extra"]
    y = batch["x"] * times + bias
    return {"y": y, "about": {"shape": y.shape, "name": "scaled", "mask": None}}


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [{"x": floats(2, 3), "extra": (floats(3), 2)}],
        [{"x": floats(1, 5), "extra": (floats(5), -1)}],
    ]
    ch2o.generate_testcase(nested_containers_in_and_out, example, more_inputs=others)
