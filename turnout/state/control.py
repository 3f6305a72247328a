"""Operators' commands, and the one fold from their log to the state in force."""

from typing import Any

import msgspec
from msgspec.structs import replace

from turnout.domain.names import label_key
from turnout.state.commands import (
    ChangeRules,
    Command,
    Mode,
    Reload,
    SetMode,
    SetOverride,
    WarmStart,
)
from turnout.state.critic_runs import CriticRun, after

MAX_HISTORY = 200
MAX_WARM_STARTS = 16
MAX_OVERRIDES = 200


class Change(msgspec.Struct, frozen=True):
    """A line of the audit trail."""

    id: str
    time_ms: int
    summary: str


class Control(msgspec.Struct, frozen=True, kw_only=True):
    mode: Mode = "learning"
    held: dict[str, Any] | None = None
    rules: dict[str, dict[str, Any] | None] = {}
    """Changes that lie over the files' rules."""
    rules_revision: int = 0
    """Counts each `ChangeRules`, so that two replicas cannot each make half of an invalid set."""
    reload: Reload | None = None
    overrides: dict[str, SetOverride] = {}
    """By the `label_key` of the intent."""
    warm_starts: dict[str, WarmStart] = {}
    critic: CriticRun | None = None
    history: tuple[Change, ...] = ()

    @property
    def findings(self) -> dict[str, Any] | None:
        """The critic's findings in force."""
        return self.critic.verdict.findings if self.critic and self.critic.verdict else None


def fold(control: Control, command: Command) -> Control:
    """The state after one more command. A command that is delivered twice takes effect once."""
    if isinstance(command, CriticRun):  # it is no operator's change, so the audit trail leaves it out
        return replace(control, critic=after(control.critic, command))
    if any(change.id == command.id for change in control.history):
        return control
    if isinstance(command, ChangeRules):
        if command.checked_at not in (None, control.rules_revision):
            return control
        control = replace(control, rules_revision=control.rules_revision + 1)
    control, summary = _apply(control, command)
    history = (*control.history, Change(command.id, command.time_ms, summary))
    return replace(control, history=history[-MAX_HISTORY:])


def _apply(
    control: Control, command: ChangeRules | Reload | SetOverride | SetMode | WarmStart
) -> tuple[Control, str]:
    match command:
        case ChangeRules(rules=rules, forget=forget):
            summary = ", ".join(f"{'set' if rule else 'deleted'} rule {name}" for name, rule in rules.items())
            forgotten = set(forget)
            kept_rules = {
                name: rule for name, rule in (control.rules | rules).items() if name not in forgotten
            }
            return replace(control, rules=kept_rules), summary[:500]
        case Reload():
            return replace(control, reload=command), "reloaded the files"
        case SetOverride(intent=intent, model=model):
            overrides = {
                key: override
                for key, override in (control.overrides | {label_key(intent): command}).items()
                if override.model and (override.expires_ms is None or override.expires_ms > command.time_ms)
            }
            summary = (
                f"sent intent {intent} to {model}" if model else f"ended the override of intent {intent}"
            )
            return replace(control, overrides=overrides), summary
        case SetMode(mode=mode, held=held):
            summary = f"set mode {mode}"
            if held and mode == "frozen":
                summary = f"froze the policy at version {held.get('version', 0)}"
            return replace(control, mode=mode, held=held), summary
        case WarmStart(source=source, evidence=evidence) if not evidence:
            others = {name: given for name, given in control.warm_starts.items() if name != source}
            return replace(control, warm_starts=others), "withdrew starting evidence"
        case WarmStart(source=source):
            kept = list((control.warm_starts | {source: command}).items())[-MAX_WARM_STARTS:]
            return replace(control, warm_starts=dict(kept)), "gave starting evidence"
