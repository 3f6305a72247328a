"""Who is asking, in which conversation, and whether they are asking the same again. All as keyed hashes."""

from typing import NamedTuple

from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NO_SESSION, Keyring, nonce_of, scoped, trace_parts

HASHED_CHARS = 4096
"""Of a longer text, its length and this much of each end are hashed."""
SHORTEST_REPEAT_BYTES = 16
"""Saying "go on" twice is no complaint."""


class Conversation(NamedTuple):
    id: str
    session: str
    continues: bool
    """Whether an earlier turn may have put it on a model."""


def conversation_of(
    ask: Ask, caller: Caller, application: str, keyring: Keyring, nonce: bytes
) -> Conversation:
    """No two API keys, and no two applications, share a conversation or a session."""
    user = caller.user_id or ask.user
    later_turn = ask.first_answer is not None
    if caller.session_id:
        known_by = ["session", caller.session_id, user or ""]
    elif user:
        known_by = ["user", user, *_opening(ask)]
    elif ask.first_answer is not None:
        known_by = ["exchange", _ends(ask.first_answer), *_opening(ask)]
    else:
        return Conversation(_alone(nonce, keyring), NO_SESSION, continues=False)
    known_by[0] = scoped(known_by[0], application)
    conversation = keyring.digest(caller.key_name, *known_by)
    session = keyring.digest(caller.key_name, scoped("user", application), user) if user else conversation
    return Conversation(conversation, session, continues=later_turn or bool(caller.session_id))


def held_out_as(conversation: Conversation, episode: str | None, keyring: Keyring) -> str:
    """What the holdout hashes. An episode whose first turn stood alone stays in the arm that it began in."""
    if episode and trace_parts(episode).session == NO_SESSION:
        return _alone(nonce_of(episode), keyring)
    return conversation.id


def _alone(nonce: bytes, keyring: Keyring) -> str:
    return keyring.digest("alone", nonce.hex())


def prompt_hash(text: str, keyring: Keyring) -> str:
    return keyring.digest("prompt", _ends(text))


def repeated_prompt(ask: Ask, keyring: Keyring) -> str | None:
    """The hash of the previous user message, if the latest is the same but for case and punctuation."""
    if len(ask.user_turns) < 2 or ask.bound_model:
        return None
    previous, latest = ask.user_turns[-2:]
    if abs(len(previous) - len(latest)) > 16 or len(latest) > HASHED_CHARS:
        return None
    said, said_again = (" ".join(text.casefold().split()).strip("?!.。？！ ") for text in (previous, latest))
    is_repeat = said == said_again and len(said.encode(errors="replace")) >= SHORTEST_REPEAT_BYTES
    return prompt_hash(previous, keyring) if is_repeat else None


def _opening(ask: Ask) -> list[str]:
    return [_ends(text) for text in (ask.system, *ask.user_turns[:1])]


def _ends(text: str) -> str:
    return (
        text if len(text) <= 2 * HASHED_CHARS else f"{text[:HASHED_CHARS]}{len(text)}{text[-HASHED_CHARS:]}"
    )
