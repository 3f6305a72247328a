"""Traces for what the router has no say in, so that it too has an id and is in the accounts."""

import os
from dataclasses import dataclass

from turnout.domain.events import RequestEvent, Situation
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NO_SESSION, NONCE_BYTES, Keyring
from turnout.state.shared import SharedState
from turnout_gateway.runtime.clock import GatewayClock


@dataclass(frozen=True)
class LoneTraces:
    keyring: Keyring
    clock: GatewayClock
    shared: SharedState

    def new_id(self) -> str:
        """It belongs to no session."""
        return self.keyring.new_trace_id(self.clock.now_ms(), NO_SESSION, os.urandom(NONCE_BYTES))

    def request_event(
        self, application: str, ask: Ask, caller: Caller, model: str, intent: str
    ) -> RequestEvent:
        trace_id = self.new_id()
        return RequestEvent(
            id=trace_id,
            application=application,
            episode=trace_id,
            conversation=self.keyring.digest("alone", trace_id),
            prompt_hash="",
            key_name=caller.key_name,
            situation=Situation(
                intent=intent,
                prompt_chars=0,
                input_tokens=ask.input_tokens,
                eligible=(model,),
                baseline=model,
            ),
            model=model,
            arm="named",
            reason="named",
            policy_version=self.shared.snapshot(application).version,
            probabilities={model: 1.0},
            randomised=False,
        )
