"""What is expected of a model before there is any evidence."""

import math

from turnout.config.application import Application

TYPICAL_QUALITY = 0.75
NEW_MODEL_SD = 0.11
_GAP_BY_LOG_PRICE, _GAP_BY_SAVING = 0.015, 0.05


def prior_gap(application: Application, model: str) -> float:
    """With no evidence, a model is expected to be worse than the baseline, the more so the cheaper it is."""
    base_price = application.models[application.baseline].price_per_1k
    ratio = min(max(application.models[model].price_per_1k / base_price, 0.01), 1.0) if base_price else 1.0
    return _GAP_BY_LOG_PRICE * math.log(ratio) - _GAP_BY_SAVING * (1 - ratio)
