"""The labels by which a rule means a kind of request: `s1f0c2a9`, `refunds`, `refunds:harder`."""

from collections.abc import Collection, Iterable, Iterator

from turnout.config.rules import Condition, Rule
from turnout.domain.names import label_key, likely_mend

SIDES = ("harder", "easier")


def sided(label: str, side: str) -> str:
    return f"{label}:{side}" if side else label


def whole_of(label: str) -> str:
    whole, _, side = label.rpartition(":")
    return whole if side in SIDES else label


def kinds_named(rule: Rule) -> Iterator[str]:
    """In `label_key` form."""
    condition: Condition | None = rule.condition
    while condition:
        yield from map(label_key, condition.kind or ())
        condition = condition.NOT


def unknown_kinds(rules: Iterable[Rule], sites: Collection[str], intents: Collection[str]) -> Iterator[str]:
    """A sentence for each label that is neither among the `sites`' ids and names, nor half of an intent."""
    for rule in rules:
        for label in kinds_named(rule):
            whole = whole_of(label)
            if whole in sites or (whole != label and whole in intents):
                continue
            halves = [sided(each, side) for each in (*sites, *intents) for side in SIDES]
            if whole in intents:
                mend = "that is an intent, so test it with `intent`"
            elif ":" in label:
                mend = likely_mend(label, halves)
            else:
                mend = likely_mend(label, sites) if sites else "no call site has been found yet"
            yield f"rule {rule.id!r} names the unknown kind {label!r}; {mend}"
