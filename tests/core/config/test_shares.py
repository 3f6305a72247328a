"""A share that is written as a percentage."""

import pytest
from pydantic import ValidationError

from turnout.config.settings import RoutingSettings


@pytest.mark.parametrize(
    ("key", "written", "share"),
    [("quality_floor", 95, "0.95"), ("quality_floor", "99.5", "0.995"), ("holdout_rate", 2, "0.02")],
)
def test_a_percentage_is_refused_with_the_share_to_write(key, written, share):
    with pytest.raises(ValidationError, match=f"write {share} "):
        RoutingSettings.model_validate({key: written})
