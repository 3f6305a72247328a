"""Who is asking, in which conversation, and whether they are asking the same again. All as keyed hashes."""

import re
from typing import NamedTuple

from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NO_SESSION, Keyring, nonce_of, scoped, short_hash, trace_parts
from turnout.semantics.asked import Asked
from turnout.semantics.question import Question

HASHED_CHARS = 4096
"""Of a longer text, its length and this much of each end are hashed."""
SHORTEST_REPEAT_BYTES = 16
"""Saying "go on" twice is no complaint."""
ROLE_CHARS = 400
"""This much of a system prompt says what an agent is for. What changes between its calls comes later."""
_NUMBER_OR_ID = re.compile(r"\b(?:\d++[:/.-]\d|(?=\w{4})[a-zA-Z]*+\d)[\w:/.-]*+", re.ASCII)
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ZEROS_CLOSE_TOGETHER = re.compile(rb"0(?:[^0]{0,100}+0++)*+[^ ]*+")


class Conversation(NamedTuple):
    id: str
    session: str
    continues: bool
    """Whether an earlier turn may have put it on a model."""


def conversation_of(
    ask: Ask, asked: Asked, caller: Caller, application: str, keyring: Keyring, nonce: bytes
) -> Conversation:
    """No two API keys, and no two applications, share a conversation or a session."""
    user = caller.user_id or ask.user
    later_turn = ask.first_answer is not None
    if caller.session_id:
        known_by = ["session", caller.session_id, user or ""]
    elif own_id := caller.client_session or caller.cache_key:
        known_by = ["client", own_id, caller.client_agent or "", user or "", *_thread(ask, asked)]
    elif user:
        known_by = ["user", user, *_opening(ask, asked)]
    elif ask.first_answer is not None:
        known_by = ["exchange", _ends(ask.first_answer), *_opening(ask, asked)]
    else:
        return Conversation(_alone(nonce, keyring), NO_SESSION, continues=False)
    known_by[0] = scoped(known_by[0], application)
    conversation = keyring.digest(caller.key_name, *known_by)
    if user:
        session = keyring.digest(caller.key_name, scoped("user", application), user)
    elif caller.client_session and not caller.session_id:
        session = keyring.digest(caller.key_name, scoped("client", application), caller.client_session)
    else:
        session = conversation
    return Conversation(conversation, session, continues=later_turn or bool(caller.session_id))


def held_out_as(conversation: Conversation, episode: str | None, keyring: Keyring) -> str:
    """What the holdout hashes. An episode whose first turn stood alone stays in the arm that it began in."""
    if episode and trace_parts(episode).session == NO_SESSION:
        return _alone(nonce_of(episode), keyring)
    return conversation.id


def _alone(nonce: bytes, keyring: Keyring) -> str:
    return keyring.digest("alone", nonce.hex())


def prompt_hash(question: Question, keyring: Keyring) -> str:
    return keyring.digest("prompt", _ends(question.text))


def repeated_prompt(asked: Asked, keyring: Keyring) -> str | None:
    """The hash of the previous question, if the latest is the same but for case and punctuation."""
    latest = asked.question.text
    previous = next(asked.before(), None) if len(latest) <= HASHED_CHARS else None
    if previous is None or abs(len(previous.text) - len(latest)) > 16:
        return None
    said, said_again = (
        " ".join(each.casefold().split()).strip("?!.。？！ ") for each in (previous.text, latest)
    )
    is_repeat = said == said_again and len(said.encode(errors="replace")) >= SHORTEST_REPEAT_BYTES
    return prompt_hash(previous, keyring) if is_repeat else None


def opening_hash(ask: Ask) -> str:
    """Of how each request of a conversation begins, which is what a provider caches."""
    return short_hash(_steady(_ends(ask.system)) + "".join(map(_ends, ask.user_turns[:1])))


def _opening(ask: Ask, asked: Asked) -> list[str]:
    """The system prompt and the first question, without what changes from call to call."""
    return [_steady(_ends(ask.system)), *([_ends(asked.first().text)] if ask.user_turns else [])]


def _thread(ask: Ask, asked: Asked) -> list[str]:
    """What tells a sub-agent, or a call for a title, from the other conversations of its client's session."""
    role = _steady(ask.system[: 2 * ROLE_CHARS])[:ROLE_CHARS]
    return [role, str("tools" in ask.requires), _ends(asked.first().text)]


def _steady(system: str) -> str:
    """With each number or id as 0. Only the words around digits are searched, which is far quicker."""
    pieces, done = list[str](), 0
    for digits in _ZEROS_CLOSE_TOGETHER.finditer(system.encode("ascii", "replace").translate(_AS_ZEROS)):
        start = max(system.rfind(" ", done, digits.start()), done)
        pieces += system[done:start], _NUMBER_OR_ID.sub("0", system[start : digits.end()])
        done = digits.end()
    return "".join([*pieces, system[done:]])


def _ends(text: str) -> str:
    return (
        text if len(text) <= 2 * HASHED_CHARS else f"{text[:HASHED_CHARS]}{len(text)}{text[-HASHED_CHARS:]}"
    )
