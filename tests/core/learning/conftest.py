import pytest

from turnout.learning import learner


@pytest.fixture
def without_other_floors(monkeypatch):
    """Long simulations never read those forecasts, which take a quarter of each update."""
    monkeypatch.setattr(learner, "OTHER_FLOORS", ())
