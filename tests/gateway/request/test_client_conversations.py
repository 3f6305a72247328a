"""Conversations are known by what agents send of their own, with no header of Turnout's."""

import json
import random
import uuid

import pytest

from tests.support.gateway import SECRET, in_thread, two_models
from tests.support.provider import Provider
from turnout_gateway.dialects import parse_request

RANDOM = random.Random(0)
ENVIRONMENT = "<environment_context><cwd>/srv/shop</cwd></environment_context>"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    rules = [{"id": "all", "action": {"model": "small"}}]
    with (
        Provider() as provider,
        in_thread(
            tmp_path_factory.mktemp("clients"), two_models(provider), {"secret": SECRET}, rules
        ) as running,
    ):
        yield running


def new_id():
    return str(uuid.UUID(int=RANDOM.getrandbits(128)))


def turns(*questions):
    messages = [
        [{"role": "user", "content": each}, {"role": "assistant", "content": "Done."}] for each in questions
    ]
    return [message for pair in messages for message in pair][:-1]


def by_messages(gateway, *questions, role="You are a coding agent.", **options):
    """Its system prompt has a nonce and the time in it."""
    note = f"x-client-billing: version=2; nonce={RANDOM.getrandbits(20):05x};"
    now = f"{role} It is 2026-03-02 09:{RANDOM.randrange(60):02}."
    system = [{"type": "text", "text": text} for text in (note, now)]
    return gateway.anthropic.messages.create(
        model="auto", max_tokens=50, system=system, messages=turns(*questions), **options
    ).id


def by_responses(gateway, *questions, role="You are a coding agent.", **options):
    opening = [{"role": "developer", "content": role}, {"role": "user", "content": ENVIRONMENT}]
    return gateway.openai.responses.create(
        model="auto", store=False, input=opening + turns(*questions), **options
    ).id


WAYS = {
    "a header of its own": (by_messages, lambda id_: {"extra_headers": {"X-Some-Agent-Session-Id": id_}}),
    "JSON in the user id": (
        by_messages,
        lambda id_: {"metadata": {"user_id": json.dumps({"device_id": "d1", "session_id": id_})}},
    ),
    "a plain user id": (by_messages, lambda id_: {"metadata": {"user_id": f"user_{id_}"}}),
    "a thread's header": (by_responses, lambda id_: {"extra_headers": {"session-id": id_, "thread-id": id_}}),
    "metadata": (by_responses, lambda id_: {"metadata": {"conversation_id": id_}}),
    "a cache key": (by_responses, lambda id_: {"prompt_cache_key": id_}),
}


def episodes(gateway, *answer_ids):
    return [gateway.trace(each)["episode"] for each in answer_ids]


@pytest.mark.parametrize("way", WAYS)
def test_a_clients_turns_are_one_episode_and_its_side_calls_and_other_sessions_are_not(gateway, way):
    send, naming = WAYS[way]
    own = naming(new_id())
    first = send(gateway, "Mend the build", **own)
    others = [
        send(gateway, "Mend the build", role="Give this chat a title.", **own),
        send(gateway, "List the files under src", **own),
        send(gateway, "Mend the build", **naming(new_id())),
    ]
    second = send(gateway, "Mend the build", "go on", **own)
    assert episodes(gateway, second) == [gateway.trace(first)["trace_id"]]
    assert gateway.trace(second)["reason"] in ("sticky", "holdout")
    assert len(set(episodes(gateway, first, *others))) == 4


def test_two_sub_agents_with_one_task_are_told_apart_by_their_ids(gateway):
    session = new_id()

    def agent(name, *questions):
        return by_messages(
            gateway, *questions, extra_headers={"x-session_id": session, "x-cli-agent-id": name}
        )

    firsts = [agent(name, "Search the tests") for name in "ab"]
    seconds = [agent(name, "Search the tests", "go on") for name in "ab"]
    assert episodes(gateway, *seconds) == [gateway.trace(each)["trace_id"] for each in firsts]


@pytest.mark.parametrize("key", ["support-bot-v3", "9f86d081884c7d659a2feaa0c55ad015"])
def test_a_cache_key_that_users_share_is_no_conversation(gateway, key):
    first = by_responses(gateway, "Hello", prompt_cache_key=key)
    someone_elses = by_responses(gateway, "Hello", "go on", prompt_cache_key=key)
    assert len(set(episodes(gateway, first, someone_elses))) == 2


def test_feedback_takes_a_clients_own_session_id(gateway):
    session = new_id()
    answer = by_responses(gateway, "Mend the build", extra_headers={"session-id": session})
    gateway.trace(answer)
    posted = gateway.http.post("/feedback", json={"session_id": session, "event": "downstream_success"})
    assert posted.status_code == 202
    assert gateway.trace(answer, until=lambda trace: trace["signals"])["reward"] == 1


def test_a_note_to_the_provider_and_later_system_messages_are_no_part_of_the_system_prompt():
    opening = [
        {"role": "system", "content": text} for text in ("x-client-billing: nonce=abcde;", "Be brief.")
    ]
    messages = [*opening, *turns("Hello", "go on"), {"role": "system", "content": "It is late."}]
    body = json.dumps({"model": "auto", "messages": messages}).encode()
    assert parse_request("chat", body, ()).ask.system == "Be brief."
