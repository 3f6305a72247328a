"""What the router answers."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from turnout.config.application import Application
from turnout.domain.cells import side_of
from turnout.domain.events import Arm, RequestEvent, Stay
from turnout.routing.case import Content
from turnout.semantics.reading import Reading


class Choice(NamedTuple):
    """One step's verdict on a request."""

    model: str
    reason: str
    arm: Arm
    fallback_chain: tuple[str, ...] | None = None
    """None leaves the order to the policy."""
    probabilities: dict[str, float] | None = None
    """None when the model was not drawn."""
    rule_id: str | None = None
    sticky: bool = False


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    application: str
    model: str
    fallback_chain: list[str]
    reason: str
    rule_id: str | None
    intent: str
    task: str
    kind: str | None
    """The id of its call site."""
    kind_name: str | None
    side: str | None
    """`harder` or `easier`, where its words say so."""
    intent_vector: dict[str, float]
    probabilities: dict[str, float]
    ineligible: dict[str, str]
    policy_version: int


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    application: Application
    event: RequestEvent
    fallback_chain: tuple[str, ...]
    """Eligible models only, in the order to try them after `event.model`."""
    on_refusal: str | None = None
    """The baseline, if the request may go there when another model refuses it."""
    ineligible: Mapping[str, str]
    content: Content | None = None
    """None for embeddings, whose text is not read."""
    stay: Stay | None = None
    """To be emitted, so that other replicas keep the conversation on its model."""
    site: str = ""
    """Its call site, even where a header names its intent."""
    site_name: str | None = None

    @property
    def reading(self) -> Reading:
        return self.content.reading if self.content else Reading()

    def explained(self) -> Explanation:
        event = self.event
        return Explanation(
            application=event.application,
            model=event.model,
            fallback_chain=list(self.fallback_chain),
            reason=event.reason,
            rule_id=event.situation.rule_id,
            intent=self.reading.intent,
            task=self.reading.task,
            kind=self.site or None,
            kind_name=self.site_name,
            side=side_of(event.situation) or None,
            intent_vector=dict(
                zip(("reasoning", "knowledge", "generation", "realtime"), event.situation.needs, strict=True)
            ),
            probabilities=event.probabilities,
            ineligible=dict(self.ineligible),
            policy_version=event.policy_version,
        )
