"""LiteLLM's config, read so that whatever is not carried over is known afterwards."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from turnout.config.document import Document, Location
from turnout.domain.errors import ConfigError

_NO_LIMITS = "Turnout does not limit calls to a deployment; it fails over on a 429"
_NO_RETRIES = "Turnout tries the other deployments and the fallbacks, and never the same one twice"
_OWN_HEALTH = "Turnout judges each deployment's health by itself"
_NO_CALLBACKS = "there are no callbacks; see tracing, the metrics and the ledger"
_NO_DATABASE = "Turnout has its own store; make the virtual keys again with POST /api/v1/keys"
_ONE_IDENTITY = "Turnout has one identity for each cloud, which its library finds in the environment"
_REASONS = {
    **dict.fromkeys(("rpm", "tpm", "max_parallel_requests"), _NO_LIMITS),
    **dict.fromkeys(("num_retries", "max_retries", "retry_policy", "retry_after"), _NO_RETRIES),
    **dict.fromkeys(("allowed_fails", "cooldown_time", "background_health_checks"), _OWN_HEALTH),
    **dict.fromkeys(("callbacks", "success_callback", "failure_callback"), _NO_CALLBACKS),
    **dict.fromkeys(("database_url", "store_model_in_db"), _NO_DATABASE),
    **dict.fromkeys(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), _ONE_IDENTITY),
    **dict.fromkeys(("aws_role_name", "aws_profile_name", "vertex_credentials"), _ONE_IDENTITY),
    **dict.fromkeys(("tenant_id", "client_id", "client_secret", "azure_ad_token"), _ONE_IDENTITY),
    "alerting": "set observability.webhook_url",
    "cache": "set cache.enabled for an exact-match cache in each gateway's memory",
    "drop_params": "Turnout fits requests to the providers that it knows; see quirks for others",
    "content_policy_fallbacks": "a named model's refusal goes to the caller",
    "max_budget": "give an application or an API key a budget_usd",
    "routing_strategy": "deployments are chosen by weight and health",
}
_NO_MATCH = "Turnout has no such setting"
MAX_INCLUDES = 100


class Remark(NamedTuple):
    """It never quotes a value, which might be a secret."""

    setting: str
    text: str


class NotCarried(Exception):
    """Says why a whole entry is left out."""


class Block:
    """One mapping of the config. What is never taken from it is `left`."""

    def __init__(self, document: Document, at: Location, content: object) -> None:
        if not isinstance(content, dict | None):
            raise document.error(at, "should be a mapping of keys to values")
        self._document, self._at = document, at
        self._values = {key: value for key, value in (content or {}).items() if value not in (None, "")}
        self._taken: set[str] = set()
        self._inner: list[Block] = []
        self._remarks: list[Remark] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def place(self, *keys: str) -> str:
        return self.error(*keys, problem="").field or ""

    def error(self, *keys: str, problem: str) -> ConfigError:
        return self._document.error((*self._at, *keys), problem)

    def peek(self, key: str) -> Any:
        return self._values.get(key)

    def take(self, key: str) -> Any:
        self._taken.add(key)
        return self._values.get(key)

    def text(self, key: str) -> str | None:
        value = self.take(key)
        if isinstance(value, dict | list):
            raise self.error(key, problem="should be text")
        return None if value is None else str(value).strip()

    def number(self, key: str, *, take: bool = True) -> float | None:
        value = self.take(key) if take else self.peek(key)
        if str(value).startswith("os.environ/"):
            self.leave(key, "it is a number from the environment; write it in by hand")
            return None
        if value is None:
            return None
        with suppress(TypeError, ValueError):
            if 0 <= (number := float(value)) < math.inf:
                return int(number) if number.is_integer() else number
        raise self.error(key, problem="should be a plain number that is not negative, with no unit or comma")

    def block(self, key: str) -> "Block":
        self._inner.append(Block(self._document, (*self._at, key), self.take(key)))
        return self._inner[-1]

    def blocks(self, key: str) -> list["Block"]:
        items = self.take(key) or []
        if not isinstance(items, list):
            raise self.error(key, problem="should be a list")
        found = [Block(self._document, (*self._at, key, index), item) for index, item in enumerate(items)]
        self._inner += found
        return found

    def add_defaults(self, defaults: "Block") -> None:
        """Those that are never taken are then `left` here."""
        self._values = {key: defaults.take(key) for key in defaults} | self._values

    def leave(self, key: str, reason: str) -> None:
        self._taken.add(key)
        self._remarks.append(Remark(self.place(key), reason))

    def leave_whole(self, reason: str) -> None:
        self._taken, self._inner, self._remarks = set(self._values), [], [Remark(self.place(), reason)]

    def left(self) -> Iterator[Remark]:
        yield from self._remarks
        for key in self._values:
            if key not in self._taken:
                yield Remark(self.place(key), _REASONS.get(key, _NO_MATCH))
        for inner in self._inner:
            yield from inner.left()


def read_files(path: Path) -> dict[Path, Block]:
    """The file, and then those that it includes."""
    found: dict[Path, Block] = {}
    waiting = [path]
    for each in waiting:
        if each.resolve() in found:
            continue
        document = Document.read(each)
        top = found[each.resolve()] = Block(document, (), document.plain())
        included = top.take("include") or []
        waiting += [
            each.parent / str(name) for name in (included if isinstance(included, list) else [included])
        ]
        if len(found) > MAX_INCLUDES:
            raise ConfigError(f"{path}: includes more than {MAX_INCLUDES} files")
    return found
