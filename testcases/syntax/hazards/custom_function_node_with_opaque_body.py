import ch2o
from ch2o.testing.refusals import right_or_refused

import chainer
import numpy as np


class Rounded(chainer.FunctionNode):
    def forward(self, inputs):
        (x,) = inputs
        return (np.frombuffer(x.astype(np.float16).tobytes(), np.float16).astype(np.float32),)


def custom_function_node_with_opaque_body(x):
    return Rounded().apply((x,))[0] - x


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.float32([1, 2])], [np.float32([2049, 1025.5, 7])]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(custom_function_node_with_opaque_body, example, more_inputs=others)
