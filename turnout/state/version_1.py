"""Reads the commands of format version 1. What they do not name is `default`'s, and a mode is everyone's."""

import msgspec
from msgspec.structs import replace

from turnout.domain.ids import model_tag
from turnout.domain.version_1 import learning_counts
from turnout.state.commands import Command, WarmStart
from turnout.state.critic_runs import CriticRun, Verdict


class _CriticRun(msgspec.Struct):
    verdict: Verdict | None = None


def commands_of(command: Command, raw: bytes) -> list[Command]:
    """`command` is what today's format makes of `raw`."""
    if isinstance(command, WarmStart):
        counts = learning_counts(command.evidence.counts, model_tag(command.evidence.baseline))
        return [replace(command, evidence=replace(command.evidence, counts=counts))]
    if isinstance(command, CriticRun) and (verdict := msgspec.json.decode(raw, type=_CriticRun).verdict):
        return [command, verdict]
    return [command]
