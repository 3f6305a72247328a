"""The ids by which clients name their own sessions, in their headers and bodies."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeGuard

from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import as_object

_NAME = re.compile(r"(?:^|[-_])(session|conversation|chat|thread|agent)[-_]?id$")
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_IN_USER_ID = re.compile(rf"session(?:_id)?[\W_]{{1,4}}({_UUID})")
_HOLDS_UUID = re.compile(_UUID)
_MAX_ID_CHARS = 512


class ClientIds(NamedTuple):
    session: str | None
    agent: str | None
    cache_key: str | None


def client_ids(headers: Mapping[str, str], body: Json) -> ClientIds:
    metadata = as_object(body.get("metadata"))
    ids: dict[str, str] = {}
    for source in (headers, as_object(body.get("client_metadata")), metadata):
        for name, value in source.items():
            if (found := _NAME.search(name[-40:].lower())) and _is_id(value) and "parent" not in name:
                ids.setdefault(found[1], value)
    if _is_id(user_id := metadata.get("user_id")) and (found := _IN_USER_ID.search(user_id)):
        ids.setdefault("session", found[1])
    session = next((ids[kind] for kind in ("session", "conversation", "chat", "thread") if kind in ids), None)
    return ClientIds(session, ids.get("agent") or ids.get("thread"), _own_cache_key(body))


def _own_cache_key(body: Json) -> str | None:
    """A name or a prompt's hash is a key that many users share. A UUID was made for one conversation.

    It is no use where the provider may keep the history, since later calls then lack the first question.
    """
    key = body.get("prompt_cache_key")
    holds_history = "messages" in body or body.get("store") is False
    return key if holds_history and _is_id(key) and _HOLDS_UUID.search(key) else None


def _is_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) <= _MAX_ID_CHARS
