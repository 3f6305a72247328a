"""A model's `fallbacks`, for requests that name it."""

import pytest

from tests.support.gateway import model
from tests.support.provider import Script
from turnout.domain.errors import ConfigError


def outcome(answer):
    return (
        answer.status_code,
        answer.headers.get("x-router-model-used"),
        answer.headers.get("x-router-reason"),
    )


def test_a_named_model_falls_back_only_to_its_own_list_and_within_the_keys_models(start, provider):
    models = [
        model("small", provider, fallbacks=["medium"], context_tokens=2000),
        model("medium", provider, 0.003),
        model("large", provider, 0.01),
    ]
    keys = [{"name": name, "key": name, "models": [name]} for name in ("small", "medium")]
    auth = {"api_keys": [*keys, {"name": "any", "key": "any"}]}
    gateway = start({"auth": auth, "routing": {"models": ["small", "large"]}}, models=models)
    assert outcome(gateway.chat(model="small", key="any")) == (200, "small", "named")
    assert outcome(gateway.chat("word " * 5000, model="small", key="any")) == (200, "medium", "fallback")
    assert gateway.chat("word " * 5000, model="small", key="small").status_code == 400
    assert gateway.chat(model="small", key="medium").status_code == 403

    provider.script("small", Script(status=500))
    assert outcome(gateway.chat(model="small", key="any")) == (200, "medium", "fallback")
    assert gateway.chat(model="small", key="small").status_code == 500
    provider.script("medium", Script(status=500))
    assert gateway.chat(model="small", key="any").status_code == 500
    assert "large" not in provider.models_called


def test_a_fallback_must_be_a_chat_model(start, provider):
    with pytest.raises(ConfigError, match=r"models\[0\].fallbacks: no chat model is named 'larg'.*'large'"):
        start(models=[model("small", provider, fallbacks=["larg"]), model("large", provider)])
