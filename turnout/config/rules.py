"""Operators' rules as they are written, in a file or through the API."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from turnout.config.document import Location
from turnout.config.section import Name, Names, Section, Share, SomeNames
from turnout.domain.names import likely_mend

MAX_RULES = 2000
_RATE = re.compile(
    r"(\d+)\s*(?:req(?:uests?)?)?\s*/\s*(s|sec|second|m|min|minute|h|hour|d|day)", re.IGNORECASE
)
_PERIOD_SEC = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_rate(text: str) -> tuple[int, int]:
    """Reads `100req/minute` as (100 requests, 60 seconds)."""
    found = _RATE.fullmatch(text.strip())
    if not found:
        raise ValueError("should read like 100req/minute (or second, hour, day)")
    return int(found[1]), _PERIOD_SEC[found[2][0].lower()]


def _valid_rate(text: str) -> str:
    parse_rate(text)
    return text


Rate = Annotated[str, AfterValidator(_valid_rate)]


class LengthBounds(Section):
    min: Annotated[int, Field(ge=0)] = 0
    max: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


class Condition(Section):
    """Every test that is given must pass."""

    kind: SomeNames | None = None
    intent: SomeNames | None = None
    prompt_length_chars: LengthBounds | None = None
    contains_keywords: SomeNames | None = None
    region: SomeNames | None = None
    application: SomeNames | None = None
    NOT: "Condition | None" = None

    @model_validator(mode="before")
    @classmethod
    def _not_all_blank(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given and all(value is None for value in given.values()):
            raise ValueError(f"{next(iter(given))} has no value, so every request would pass; give it one")
        return given


class Action(Section):
    model: Name
    fallback_chain: Names | None = None


class Rule(Section):
    id: Name
    condition: Condition = Condition()
    action: Action
    pinned: bool = False
    parent: Name | None = None
    rate_limit: Rate | None = None
    confidence: Share | None = None
    last_updated: datetime | None = None
    origin: Literal["operator", "induced", "learned"] = "operator"


class RulesFile(Section):
    rules: Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES)] = ()


def rule_faults(
    rules: Sequence[Rule], models: Collection[str], applications: Mapping[str, Collection[str]]
) -> Iterator[tuple[Location, str]]:
    """What is wrong with a list of rules as a whole: each fault's place in the list, and the problem.

    `applications` gives the models of each.
    """
    parents = {rule.id: rule.parent for rule in rules}
    seen: set[str] = set()
    for index, rule in enumerate(rules):
        if rule.id in seen:
            yield (index, "id"), f"two rules have the id {rule.id!r}"
        seen.add(rule.id)
        for at, problem in _naming_faults(rule, models, applications):
            yield (index, *at), f"rule {rule.id!r} {problem}"
        if fault := _ancestry_fault(rule.id, parents):
            yield (index, "parent"), fault


def _naming_faults(
    rule: Rule, models: Collection[str], applications: Mapping[str, Collection[str]]
) -> Iterator[tuple[Location, str]]:
    named = [("model", rule.action.model)]
    named += [("fallback_chain", name) for name in rule.action.fallback_chain or ()]
    for key, name in named:
        if name not in models:
            yield ("action", key), f"names the unknown model {name!r}; {likely_mend(name, models)}"
    condition: Condition | None = rule.condition
    at: Location = ("condition",)
    while condition:
        for name in condition.application or ():
            if name not in applications:
                mend = likely_mend(name, applications)
                yield (*at, "application"), f"names the unknown application {name!r}; {mend}"
            elif condition is rule.condition and rule.action.model not in applications[name]:
                yield (
                    ("action", "model"),
                    f"picks {rule.action.model!r}, which is not among the models of {name!r}",
                )
        condition, at = condition.NOT, (*at, "NOT")


def _ancestry_fault(rule_id: str, parents: dict[str, str | None]) -> str | None:
    line = [rule_id]
    while (parent := parents[line[-1]]) is not None:
        if parent not in parents:
            return f"no rule has the id {parent!r}; {likely_mend(parent, parents)}"
        if parent in line:
            return f"the parents form a cycle: {' -> '.join([*line, parent])}"
        if len(line) == 16:
            return "a rule may have at most 15 ancestors"
        line.append(parent)
    return None
