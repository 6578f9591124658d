import ch2o  # noqa: F401  Chainer imports only after it
from ch2o.graph import checking, passes

import pytest

import support

passes.observers.append(checking.check_after)


@pytest.fixture(autouse=True)
def seeded():
    support.reseed()
