"""ChainerRL's models. They return ActionValue and Distribution objects, which `Then` unpacks."""

import ch2o  # noqa: F401  Chainer imports only after it
from ch2o.testing.samples import floats

import chainer
import chainer.functions as F
import chainer.links as L
import gym
import numpy as np
from chainerrl import links as rl_links
from chainerrl import policies, q_functions, v_functions

from zoo import Case, generate, image_calls

ACTIONS = gym.spaces.Box(np.array([-1, 0, -2], "f"), np.array([1, 3, 2], "f"))
ATARI = image_calls((2, 84, 84), (1, 84, 84), (3, 86, 90), channels=4)


class Then(chainer.Chain):
    """A model followed by `finish`, which turns its result into arrays."""

    def __init__(self, model, finish):
        super().__init__()
        self.finish = finish
        with self.init_scope():
            self.model = model

    def forward(self, *args):
        return self.finish(self.model(*args))


class Episodes(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.model = rl_links.StatelessRecurrentSequential(
                L.Linear(6, 12), F.relu, L.NStepLSTM(1, 12, 8, 0), L.Linear(8, 3)
            )

    def forward(self, episodes):
        return self.model.n_step_forward(episodes, None, output_mode="split")

    def step(self, x, h, c):
        return self.model(x, ((h, c),))


def vector_calls(*widths, batches=(3, 1, 6)):
    return lambda: [tuple(floats(n, width) for width in widths) for n in batches]


def greedy(value):
    return value.q_values, value.greedy_actions, value.max


def categorical(policy):
    return policy.all_prob, policy.all_log_prob, policy.most_probable, policy.entropy


def gaussian(policy):
    return policy.most_probable, policy.var, policy.entropy, policy.log_prob(policy.mean * 0.5)


def unpacked(make, finish, calls, **options):
    return Case(lambda: Then(make(), finish), calls, **options)


CASES = {
    "fc_q": unpacked(
        lambda: q_functions.FCStateQFunctionWithDiscreteAction(6, 4, 16, 2), greedy, vector_calls(6)
    ),
    "dueling_dqn": unpacked(lambda: q_functions.DuelingDQN(5), greedy, ATARI),
    "categorical_dqn": unpacked(
        lambda: q_functions.DistributionalFCStateQFunctionWithDiscreteAction(
            6, 4, 11, -5, 5, 16, 2
        ),
        lambda value: (*greedy(value), value.max_as_distribution),
        vector_calls(6),
    ),
    "lstm_q": unpacked(
        lambda: q_functions.FCLSTMStateQFunction(6, 4, 16, 1),
        greedy,
        vector_calls(6, batches=(3, 3, 3)),
        stateful=True,
    ),
    "quadratic_q": unpacked(
        lambda: q_functions.FCQuadraticStateQFunction(6, 3, 16, 2, ACTIONS),
        lambda value: (value.greedy_actions, value.max, value.mat),
        vector_calls(6),
    ),
    "a3c_sequence": unpacked(
        lambda: rl_links.Sequence(rl_links.NIPSDQNHead(), policies.FCSoftmaxPolicy(256, 5)),
        categorical,
        ATARI,
    ),
    "gaussian_policy": unpacked(
        lambda: policies.FCGaussianPolicy(6, 3, 2, 16, ACTIONS.low, ACTIONS.high, bound_mean=True),
        gaussian,
        vector_calls(6),
    ),
    "deterministic_policy": unpacked(
        lambda: policies.FCBNDeterministicPolicy(6, 2, 16, 3, ACTIONS.low, ACTIONS.high),
        lambda policy: policy.most_probable,
        vector_calls(6),
    ),
    "ppo_branched": unpacked(
        lambda: rl_links.Branched(
            policies.FCGaussianPolicyWithStateIndependentCovariance(
                6, 3, 2, 16, var_type="diagonal"
            ),
            v_functions.FCVFunction(6, 2, 16),
        ),
        lambda pair: (gaussian(pair[0]), pair[1]),
        vector_calls(6),
    ),
    "state_action_q": Case(lambda: q_functions.FCSAQFunction(6, 3, 16, 2), vector_calls(6, 3)),
    "late_action_q": Case(
        lambda: q_functions.FCBNLateActionSAQFunction(6, 3, 16, 2), vector_calls(6, 3)
    ),
    "recurrent_episodes": Case(
        Episodes, lambda: [([floats(n, 6) for n in ns],) for ns in [(4, 7, 2), (5,), (1, 3, 3, 9)]]
    ),
    "recurrent_step": Case(
        Episodes,
        lambda: [(floats(n, 6), floats(1, n, 8), floats(1, n, 8)) for n in (3, 1, 6)],
        method="step",
    ),
}

if __name__ == "__main__":
    generate(CASES)
