import zlib

import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def opaque_call_on_array_bytes(x):
    return x + zlib.crc32(x.tobytes()) % 7


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3)], [floats(3)], [floats(5)]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(opaque_call_on_array_bytes, example, more_inputs=others)
