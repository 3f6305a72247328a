"""How the simulated provider counts a prompt, and caches its beginning."""

import json
import time

LEAST_TOKENS = 1024
STEP_TOKENS = 128
LIFE_SEC = 600
CHARS_A_TOKEN = 4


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


def _text_of(body):
    turns = body.get("messages") or body.get("input") or []
    opening = [body.get(key) for key in ("tools", "system", "instructions")]
    return "".join(
        json.dumps(part) for part in [*opening, *([turns] if isinstance(turns, str) else turns)] if part
    )
