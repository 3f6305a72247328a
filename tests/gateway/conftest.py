import random
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.gateway import in_thread, small_first, two_models
from tests.support.provider import Provider
from turnout_gateway.request import decider


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def seeded(monkeypatch):
    """With a fixed `secret`, a gateway in this process then makes the same draws in every run."""
    monkeypatch.setattr(decider, "os", SimpleNamespace(urandom=random.Random(0).randbytes))


@pytest.fixture
def start(tmp_path, provider):
    """Starts a gateway. By default it sends every request to `small` and falls back to `large`."""
    with ExitStack() as stack:

        def start(settings=None, *, models=None, rules="small first", **options):
            rules = small_first() if rules == "small first" else rules
            running = in_thread(tmp_path, models or two_models(provider), settings, rules, **options)
            return stack.enter_context(running)

        yield start


@pytest.fixture
def gateway(start):
    return start()
