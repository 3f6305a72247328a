"""Keeps audits away from all that follows a pinned turn, since later requests carry its text."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from turnout.config.application import Application
from turnout.domain.events import RequestEvent, Stay
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NO_SESSION, trace_parts
from turnout.domain.names import label_key
from turnout.pipeline.transport import Transport
from turnout.routing.router import Router
from turnout.rules.keywords import Text
from turnout.rules.matching import Facts
from turnout.semantics.question import question_in
from turnout.semantics.reading import Reading
from turnout.state.shared import STAY_REFRESH_MS


@dataclass(frozen=True)
class PinnedTurns:
    router: Router
    transport: Transport

    def follow(self, event: RequestEvent, now_ms: int) -> bool:
        """Whether this request, or an earlier one of its conversation or episode, was pinned.

        A header may have been the cause, and need not come again. So each gets a stay of its own, which
        every replica hears of and no later turn replaces.
        """
        shared = self.transport.shared
        marks = {name: shared.stay(name, now_ms) for name in _mark_names(event)}
        if event.arm != "pinned" and not any(marks.values()):
            return False
        for name, known in marks.items():
            if known is None or now_ms - known.time_ms >= STAY_REFRESH_MS:
                mark = Stay(
                    conversation=name,
                    time_ms=now_ms,
                    model=event.model,
                    probabilities={},
                    randomised=False,
                    pinned=True,
                )
                shared.remember(mark)
                self.transport.emit(mark)
        return True

    def are_in(self, ask: Ask, caller: Caller, application: Application, now_ms: int) -> bool:
        """Whether a pinned rule matches any user message of the request, whatever its rate limit."""
        rulebook = self.router.rules_of(application).rulebook
        if not any(rule.pinned for rule in rulebook.by_id.values()):
            return False
        region = label_key(caller.region) if caller.region else None
        kinds = self._kinds(ask, application) if rulebook.kinds else ()
        for text in ask.user_turns or ("",):
            intent = label_key(caller.intent or "")
            if not intent and rulebook.intents:
                intent = label_key(self.router.reader.read(Ask(user_turns=(text,)), None, now_ms).task)
            chars, whole = len(question_in(text).text), Text(text)
            facts = Facts(application.name, intent, chars, whole, whole, region, kinds)
            if any(rulebook.matching(facts, pinned=True)):
                return True
        return False

    def _kinds(self, ask: Ask, application: Application) -> Collection[str]:
        sites = self.router.sites
        site = sites.tree(application.name).place(sites.sample(ask, Reading()).marks)
        return self.transport.shared.control.of(application.name).sites.labels(site)


def _mark_names(event: RequestEvent) -> Iterator[str]:
    """A request that stands alone is known again only by the episode in its tool calls' ids."""
    if trace_parts(event.id).session != NO_SESSION:
        yield f"pinned-{event.conversation}"
    if event.episode and event.situation.tools:
        yield f"pinned-{event.episode}"
