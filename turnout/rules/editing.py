"""Checks an operator's change to the rules against all the others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from turnout.config.document import MAX_DOCUMENT_BYTES
from turnout.config.load import Config
from turnout.config.rules import MAX_RULES, Rule
from turnout.domain.errors import Refused
from turnout.rules.in_force import RuleChanges, rules_in_force


class Edit(NamedTuple):
    written: dict[str, dict[str, Any] | None]
    as_in_files: tuple[str, ...]
    """The ids of the rules that it makes the same as the files' again."""


def checked_edit(config: Config, stored: RuleChanges, changes: Mapping[str, Rule | None]) -> Edit:
    """None deletes a rule. Raises `Refused` unless the rules then in force would be valid together."""
    others = [rule for rule in rules_in_force(config, stored) if rule.id not in changes]
    given = [rule for rule in changes.values() if rule]
    for rule in others:
        if rule.parent and rule.parent in changes and changes[rule.parent] is None:
            message = f"rule {rule.parent!r} is the parent of {rule.id!r}; change or delete that one first"
            raise Refused(message, code="rule_has_children", status=409, field="parent")
    if len(given) + len(others) > MAX_RULES:
        raise Refused(f"there may be at most {MAX_RULES} rules", code="too_many_rules", status=409)
    for (index, *at), problem in config.rule_faults([*given, *others]):
        if int(index) >= len(given) and at[0] != "parent":  # the files may have moved on from under it
            continue
        field = ".".join(map(str, at))
        raise Refused(f"{field}: {problem}", code="invalid_rule", field=field)

    written = {
        rule_id: rule.model_dump(mode="json", exclude_defaults=True) if rule else None
        for rule_id, rule in changes.items()
    }
    if given and len(msgspec.json.encode({**stored, **written})) > MAX_DOCUMENT_BYTES:
        message = f"the rules set through the API are limited to {MAX_DOCUMENT_BYTES} bytes in all"
        raise Refused(message, code="too_many_rules", status=409)
    in_files = {rule.id: rule for rule in config.rules}
    return Edit(written, tuple(name for name, rule in changes.items() if rule == in_files.get(name)))


def idle_rules(config: Config, stored: RuleChanges) -> set[str]:
    """The ids of rules that are written, in the files or through the API, but lack their model or parent."""
    deleted = {rule_id for rule_id, written in stored.items() if written is None}
    written = ({rule.id for rule in config.rules} | stored.keys()) - deleted
    return written - {rule.id for rule in rules_in_force(config, stored)}


def require_changes_survive(running: Config, reloaded: Config, stored: RuleChanges) -> None:
    """Raises `Refused` if new files would silently end a rule, which may be a pinned one."""
    if lost := idle_rules(reloaded, stored) - idle_rules(running, stored):
        message = (
            f"with the changes made through the API, rule {min(lost)!r} would lose its model or its parent; "
            "mend the files, or that change"
        )
        raise Refused(message, code="rule_would_be_lost", status=409)
    known = {problem for _, problem in running.rule_faults(rules_in_force(running, stored))}
    for _, problem in reloaded.rule_faults(rules_in_force(reloaded, stored)):
        if problem not in known:
            message = f"with the changes made through the API, {problem}"
            raise Refused(message, code="rule_would_be_lost", status=409)
