"""Ids that come back carry their model, so that any replica can continue what another began.

A mark is a nine-character suffix. It is put on provider state on the way out and taken off on the way in.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import blake2s
from urllib.parse import quote, unquote

from turnout.domain.errors import Refused
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import decode_body, encode
from turnout_gateway.dialects.form import Reasoning

Slot = tuple[Json, str]
"""An object and a key in it, under which provider state may stand."""

MADE_HERE = "turnout"
"""Follows the prefix of each id that Turnout makes up, which no provider must be sent."""

_MARK_CHARS = 9
_MARK = re.compile(r"_tn[0-9a-f]{6}")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LUGGAGE = "_turnout-"
_SEAL = "turnout:"


def may_hold_marks(raw: bytes) -> bool:
    """A quick test that spares most bodies a search."""
    return b"_tn" in raw or MADE_HERE.encode() in raw


@lru_cache(maxsize=4096)
def mark_of(model: str) -> str:
    return "_tn" + blake2s(model.encode(), digest_size=3).hexdigest()


def unmarked(value: str) -> str:
    return value[:-_MARK_CHARS] if _MARK.fullmatch(value[-_MARK_CHARS:]) else value


def maker_of(value: object, models: Collection[str]) -> str | None:
    """The model that `value` is marked with, if it is still in the catalogue."""
    if isinstance(value, str) and _MARK.fullmatch(mark := value[-_MARK_CHARS:]):
        return next((name for name in models if mark_of(name) == mark), None)
    return None


def add_marks(slots: Iterable[Slot], mark: str) -> bool:
    """Marks the state in `slots`, and says whether there was any."""
    changed = False
    for holder, key in slots:
        if (value := holder.get(key)) and isinstance(value, str):
            holder[key] = value + mark
            changed = True
    return changed


def remove_marks(slots: Iterable[Slot]) -> None:
    for holder, key in slots:
        if isinstance(value := holder.get(key), str):
            holder[key] = unmarked(value)


def call_id_for(model: str, value: str, *, translated: bool = True) -> str:
    """A tool call's id as `model` should see it: its own restored, another's in a form that all accept."""
    bare = unmarked(value)
    if bare != value:
        bare = bare.partition(_LUGGAGE)[0]
    if value.endswith(mark_of(model)) or _PORTABLE_ID.fullmatch(bare) or (bare == value and not translated):
        return bare
    return "call_" + blake2s(bare.encode(), digest_size=12).hexdigest()


def with_luggage(call_id: str, extra: object) -> str:
    """Packs a provider's own state for a tool call into its id, which every client sends back."""
    if not (extra and call_id):
        return call_id
    bare = unmarked(call_id)
    return bare + _LUGGAGE + urlsafe_b64encode(encode(extra)).decode().rstrip("=") + call_id[len(bare) :]


def luggage_for(model: str, call_id: str) -> Json | None:
    """What `with_luggage` packed, for the model that it came from alone."""
    packed = unmarked(call_id).partition(_LUGGAGE)[2]
    try:
        return (
            decode_body(urlsafe_b64decode(packed + "=="))
            if packed and call_id.endswith(mark_of(model))
            else None
        )
    except (ValueError, Refused):
        return None


def restore_call_ids(slots: Iterable[Slot], model: str) -> None:
    for holder, key in slots:
        if isinstance(value := holder.get(key), str):
            holder[key] = call_id_for(model, value, translated=False)


def seal(reasoning: Reasoning, mark: str) -> str:
    """Packs one API's reasoning state into the opaque field that another API has for its own."""
    state = reasoning.signature + mark if reasoning.signature else ""
    return f"{_SEAL}{reasoning.origin}:{quote(reasoning.id, errors='replace')}:{state}"


def is_sealed(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_SEAL)


def unseal(reasoning: Reasoning) -> Reasoning:
    """Reasoning as a client sent it back, turned into what its provider first gave."""
    origin, id_, signature = reasoning.origin, unmarked(reasoning.id), unmarked(reasoning.signature)
    if is_sealed(signature) and signature.count(":") >= 3:
        _, origin, quoted_id, signature = signature.split(":", 3)
        id_ = unquote(quoted_id)
    return Reasoning(reasoning.text, origin, id_, signature)
