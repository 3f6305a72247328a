"""Decisions for calls that the router has no say in, so that they too are traced and in the accounts."""

from typing import TYPE_CHECKING

from turnout.domain.errors import Refused
from turnout.domain.events import RequestEvent, Situation
from turnout.domain.facts import Ask, Caller
from turnout.routing.candidates import named_model, refusal
from turnout.routing.decision import Decision
from turnout.routing.eligibility import NOT_ALLOWED
from turnout.semantics.reading import Reading

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway


def embeddings_decision(gateway: "Gateway", ask: Ask, caller: Caller) -> Decision:
    name = named_model(gateway.config, ask.model)
    if name is None:
        message = "embeddings need a named model, because the vectors of two models cannot be compared"
        raise Refused(message, code="invalid_field", field="model")
    if caller.allowed_models is not None and name not in caller.allowed_models:
        raise refusal({name: NOT_ALLOWED})
    return unrouted(gateway, ask, caller, name, "embeddings")


def unrouted(gateway: "Gateway", ask: Ask, caller: Caller, model: str, intent: str) -> Decision:
    trace_id = gateway.lone_trace_id()
    event = RequestEvent(
        id=trace_id,
        conversation=gateway.keyring.digest("alone", trace_id),
        prompt_hash="",
        key_name=caller.key_name,
        situation=Situation(
            intent=intent, prompt_chars=0, input_tokens=ask.input_tokens, eligible=(model,), baseline=model
        ),
        model=model,
        arm="named",
        reason="named",
        policy_version=gateway.shared.snapshot.version,
        probabilities={model: 1.0},
        randomised=False,
    )
    return Decision(event=event, fallback_chain=(), ineligible={}, reading=Reading())
