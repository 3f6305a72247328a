"""The dialect layer driven without sockets, with the simulated provider's bytes on the other side."""

import json
from itertools import product

from tests.support.provider_wire import WIRES
from turnout.config.catalog import ModelEntry
from turnout_gateway.dialects import parse_request

APIS = ("chat", "responses", "messages")
PAIRS = list(product(APIS, APIS))
CROSSINGS = [(client, upstream) for client, upstream in PAIRS if client != upstream]
KEY = "provider-key-0123456789"
WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}


def model(api="chat", **fields):
    defaults = {
        "name": api,
        "endpoint": "http://127.0.0.1:1/v1",
        "cost_per_1k_input": 0,
        "cost_per_1k_output": 0,
    }
    return ModelEntry.model_validate(defaults | {"api": api} | fields).model()


def hello(api, **fields):
    said = {"input": "Hi"} if api == "responses" else {"messages": [{"role": "user", "content": "Hi"}]}
    return {"model": "auto", **said, **({"max_tokens": 100} if api == "messages" else {}), **fields}


def parse(api, body, models=APIS, headers=None):
    return parse_request(api, json.dumps(body).encode(), models, headers)


def call_for(client, upstream, **fields):
    return parse(client, hello(client, **fields)).call(model(upstream), KEY)


def sent(call):
    return json.loads(call.body)


def provider_body(call, upstream, script):
    return json.dumps(WIRES[upstream](script, sent(call), 1).whole()).encode()


def provider_events(call, upstream, script):
    return list(WIRES[upstream](script, sent(call), 1).events())


def provider_stream(call, upstream, script):
    return b"".join(data for _, data in provider_events(call, upstream, script))


def relayed(call, *chunks):
    relay = call.relay()
    return b"".join(map(relay.feed, chunks)) + relay.close(), relay


def payloads(stream):
    lines = [line[6:] for line in stream.split(b"\n") if line.startswith(b"data: ")]
    return ["[DONE]" if line == b"[DONE]" else json.loads(line) for line in lines]


def chat_chunks(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    chunks = [{"id": "c", "model": "m", "choices": [{"index": 0} | choice]} for choice in choices]
    return b"".join(b"data: %s\n\n" % json.dumps(chunk).encode() for chunk in chunks) + b"data: [DONE]\n\n"


def damaged(value, rng):
    """A copy in which one or two values, at any depth, are gone or are of another kind."""
    value = json.loads(json.dumps(value))
    for _ in range(rng.randint(1, 2)):
        if places := list(_places(value)):
            holder, key = rng.choice(places)
            other, other_key = rng.choice(places)
            moved = json.loads(json.dumps(other[other_key]))
            holder[key] = rng.choice(
                [None, True, -1, 1.5, 10**30, "", "x", [], [None], [{}], {}, {"a": 1}, moved]
            )
            if rng.random() < 0.2:
                del holder[key]
    return value


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
