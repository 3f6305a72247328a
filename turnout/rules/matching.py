"""Finds the operator's rules that match a request, in their order of priority."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from turnout.config.rules import Condition, Rule
from turnout.domain.names import label_key
from turnout.rules.in_force import lineage_of
from turnout.rules.keywords import Keywords, Text
from turnout.rules.kinds import kinds_named, whole_of


class Facts(NamedTuple):
    """What conditions read. `intent` and `region` are in `label_key` form."""

    application: str
    intent: str
    chars: int
    """The length of the question."""
    question: Text
    message: Text
    """With its wrapping. A pinned rule's keywords read this, since it may guard where the text goes."""
    region: str | None
    kinds: Collection[str] = ()
    """Every label that the request answers to: see `rules.kinds`."""


class Rulebook:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.by_id = by_id = {rule.id: rule for rule in rules}
        self.rates = {rule.id: rule.rate_limit for rule in rules if rule.rate_limit}
        self.intents = {label_key(intent) for rule in rules for intent in rule.condition.intent or ()}
        self.kinds = {label for rule in rules for label in kinds_named(rule)}
        self.reads_sides = any(whole_of(label) != label for label in self.kinds)
        tests = {rule.id: _Test(rule.condition) for rule in rules}
        positions = {rule.id: index for index, rule in enumerate(rules)}
        lineages = [lineage for rule in rules if (lineage := lineage_of(rule, by_id))]
        lineages.sort(key=lambda lineage: _priority(lineage, positions))
        entries = [(lineage[-1], [tests[rule.id] for rule in lineage]) for lineage in lineages]
        self._indexes = {
            pinned: _Index([entry for entry in entries if entry[0].pinned == pinned])
            for pinned in (True, False)
        }

    def matching(self, facts: Facts, *, pinned: bool, own_length: bool = True) -> Iterator[Rule]:
        """Without `own_length` a rule's own bounds are left for the caller, who knows the learned ones."""
        text = facts.message if pinned else facts.question
        for rule, tests in self._indexes[pinned].possible(facts, text):
            for test in tests:
                if not test.passes(facts, text, own_length or test is not tests[-1]):
                    break
            else:
                yield rule


class _Test:
    def __init__(self, condition: Condition) -> None:
        self._applications = condition.application and frozenset(condition.application)
        self._intents = condition.intent and frozenset(map(label_key, condition.intent))
        self._kinds = condition.kind and frozenset(map(label_key, condition.kind))
        self._regions = condition.region and frozenset(map(label_key, condition.region))
        self._length = condition.prompt_length_chars
        self._keywords = Keywords(condition.contains_keywords) if condition.contains_keywords else None
        self._opposite = _Test(condition.NOT) if condition.NOT else None

    def keys(self) -> list[tuple[str, str]]:
        """Pairs of a fact and a value, of which a request that passes has one. There may be none to give."""
        for fact, values in (("kind", self._kinds), ("intent", self._intents), ("region", self._regions)):
            if values:
                return [(fact, value) for value in values]
        if self._keywords:
            words, parts = self._keywords.telling_words, self._keywords.telling_parts
            return [*(("word", word) for word in words), *(("part", part) for part in parts)]
        return [("application", name) for name in self._applications or ()]

    def passes(self, facts: Facts, text: Text, with_length: bool = True) -> bool:
        if self._applications and facts.application not in self._applications:
            return False
        if self._intents and facts.intent not in self._intents:
            return False
        if self._kinds and self._kinds.isdisjoint(facts.kinds):
            return False
        if self._regions and facts.region not in self._regions:
            return False
        length = self._length if with_length else None
        if length and (facts.chars < length.min or (length.max is not None and facts.chars > length.max)):
            return False
        if self._keywords and not self._keywords.any_in(text):
            return False
        return not (self._opposite and self._opposite.passes(facts, text))


_Entry = tuple[Rule, list[_Test]]
"""A rule, with the tests of its ancestors and then its own."""


class _Index:
    """Files each rule under what it needs, so that a request is tested against few of them."""

    def __init__(self, entries: Sequence[_Entry]) -> None:
        self._entries = entries
        self._unfiled: list[int] = []
        self._filed: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        for place, (_, tests) in enumerate(entries):
            keys = next(filter(None, map(_Test.keys, tests)), [])
            for fact, value in keys:
                self._filed[fact].setdefault(value, []).append(place)
            if not keys:
                self._unfiled.append(place)

    def possible(self, facts: Facts, text: Text) -> list[_Entry]:
        """In their order."""
        filed, places = self._filed, set(self._unfiled)
        present: dict[str, Collection[str]] = {
            "kind": facts.kinds,
            "intent": [facts.intent],
            "region": [facts.region or ""],
            "application": [facts.application],
            "word": text.words if filed["word"] else (),
            "part": [part for part in filed["part"] if part in text.folded],
        }
        for fact, values in present.items():
            for value in filed[fact].keys() & values:
                places.update(filed[fact][value])
        return [self._entries[place] for place in sorted(places)]


def _priority(lineage: list[Rule], positions: Mapping[str, int]) -> tuple[int, list[int]]:
    """Kind, intent, keywords, length, region, then the list's order, with a child before its parent."""
    conditions = [rule.condition for rule in lineage]
    tested = [
        any(getattr(condition, name) for condition in conditions)
        for name in ("kind", "intent", "contains_keywords", "prompt_length_chars", "region")
    ]
    return [*tested, True].index(True), [*(positions[rule.id] for rule in lineage), len(positions)]
