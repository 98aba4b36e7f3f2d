import pytest

from sbconsole.sandbox.broker import Clock, Namespace, Tier
from tests.sandbox.broker.support import START


@pytest.fixture
def clock():
    return Clock(held_at=START)


@pytest.fixture
def premium(clock):
    return Namespace("east", clock=clock)


@pytest.fixture
def standard(clock):
    return Namespace("shared", Tier.STANDARD, clock=clock)
