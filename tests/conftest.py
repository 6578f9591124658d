import ch2o  # noqa: F401  Chainer imports only after it

import pytest

import support


@pytest.fixture(autouse=True)
def seeded():
    support.reseed()
