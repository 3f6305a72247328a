"""The commands of the control log, by which operators change what every replica does."""

from typing import Any, Literal

from turnout.domain.events import Event
from turnout.state.critic_runs import CriticRun

MAX_COMMAND_BYTES = 4_000_000
"""As JSON, and well under the control topic's limit for a message."""
Mode = Literal["learning", "frozen", "baseline"]


class BaseCommand(Event, frozen=True, kw_only=True):
    id: str
    time_ms: int


class ChangeRules(BaseCommand, frozen=True, kw_only=True, tag="change_rules"):
    rules: dict[str, dict[str, Any] | None]
    """Each rule as it is written, by id. None deletes it."""
    forget: tuple[str, ...] = ()
    """Those of `rules` that now say the same as the files, and so need not lie over them."""
    checked_at: int | None = None
    """The `rules_revision` at which the change was found valid. At any other it has no effect."""


class Reload(BaseCommand, frozen=True, kw_only=True, tag="reload"):
    """What the files say, with `${NAME}` unexpanded and with no secret. See `config.reload`."""

    read_ms: int
    """By the wall clock. A process whose own files are newer than this keeps to them."""
    config_revision: str | None = None
    """So does a process of another revision, as in the middle of a rollout."""
    settings: dict[str, Any]
    models: Any
    rules: list[dict[str, Any]]
    cost: dict[str, Any]


class SetOverride(BaseCommand, frozen=True, kw_only=True, tag="set_override"):
    intent: str
    model: str | None
    """None deletes the override."""
    expires_ms: int | None = None


class SetMode(BaseCommand, frozen=True, kw_only=True, tag="set_mode"):
    mode: Mode
    held: dict[str, Any] | None = None
    """The snapshot to serve while frozen. It travels here so that a rollback needs no worker."""


class WarmStart(BaseCommand, frozen=True, kw_only=True, tag="warm_start"):
    source: str
    """A hash of the graded rows, so that the same file given twice counts once."""
    evidence: dict[str, Any]
    """Empty withdraws what that source gave."""


Command = ChangeRules | Reload | SetOverride | SetMode | WarmStart | CriticRun
