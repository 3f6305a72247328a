"""How the simulated provider counts a prompt, and caches its beginning."""

import json
import time

from tests.support.provider_rules import blocks_of

LEAST_TOKENS = 1024
STEP_TOKENS = 128
LIFE_SEC = 600
CHARS_A_TOKEN = 4
LOOK_BACK_BLOCKS = 20


class PromptCache:
    """As OpenAI's: each model's own, for exact prefixes from 1,024 tokens up, in steps of 128."""

    def __init__(self, models):
        self._models = set(models)
        self._read_at = {}
        self._stored = {}

    def clear(self):
        self._read_at.clear()
        self._stored.clear()

    def read(self, body, response_id):
        """The prompt's tokens, and how many of them were in the cache."""
        text = self._stored.get(body.get("previous_response_id"), "") + _text_of(body)
        if body.get("store"):
            self._stored[response_id] = text
        tokens, cached, now = len(text) // CHARS_A_TOKEN, 0, time.monotonic()
        if body["model"] in self._models:
            for length in range(LEAST_TOKENS, tokens + 1, STEP_TOKENS):
                prefix = body["model"], hash(text[: length * CHARS_A_TOKEN])
                if prefix in self._read_at and now - self._read_at[prefix] <= LIFE_SEC:
                    cached = length
                self._read_at[prefix] = now
        return tokens, cached

    def read_marked(self, body):
        """As Anthropic's: the prompt's tokens, those read and those written. Only a marker writes."""
        blocks = [*body.get("tools", ()), *blocks_of(body.get("system") or [])]
        blocks = [each for each in blocks if not each.get("text", "").startswith("x-anthropic-billing")]
        blocks += [
            block | {"role": message["role"]}
            for message in body["messages"]
            for block in blocks_of(message["content"])
        ]
        marked = [index for index, block in enumerate(blocks) if block.get("cache_control")]
        marked += [len(blocks) - 1] if body.get("cache_control") else []
        text, prefixes, now = "", [], time.monotonic()
        for block in blocks:
            text += json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            prefixes.append((body["model"], hash(text), len(text) // CHARS_A_TOKEN))
        near = [each for index in marked for each in prefixes[max(0, index - LOOK_BACK_BLOCKS) : index + 1]]
        warm = [each for each in near if each in self._read_at and now - self._read_at[each] <= LIFE_SEC]
        kept = [prefixes[index] for index in marked if prefixes[index][2] >= LEAST_TOKENS]
        kept = kept if body["model"] in self._models else []
        self._read_at |= dict.fromkeys(kept, now)
        cached, written = (max((each[2] for each in some), default=0) for some in (warm, kept))
        return len(text) // CHARS_A_TOKEN, cached, max(0, written - cached)


def _text_of(body):
    turns = body.get("messages") or body.get("input") or []
    opening = [body.get(key) for key in ("tools", "system", "instructions")]
    return "".join(
        json.dumps(part) for part in [*opening, *([turns] if isinstance(turns, str) else turns)] if part
    )
