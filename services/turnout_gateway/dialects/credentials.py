"""Keeps what a call shows its provider out of whatever the provider says back."""

import re
from collections.abc import Mapping
from typing import Any

REDACTED = "[redacted]"
TELLING_CHARS = 12
"""This much of a secret, in one piece, is too much to show."""
LEAST_HEADER_CHARS = 6
"""A shorter value, such as `true`, is no secret and may be a word of any message."""

_CREDENTIAL_NAME = re.compile("auth|key|token|secret|passw|cookie|credential|signature", re.IGNORECASE)
_MASKED_KEY = re.compile(r"\b(?:sk|gsk|xai|key)[-_][\w-]*(?:\*{2,}|\.{3})[\w-]*")
_WORD = re.compile(rf"[\w+/=%~-]{{{TELLING_CHARS},}}", re.ASCII)


class Credentials:
    def __init__(self, api_key: str | None, headers: Mapping[str, str]) -> None:
        self._secrets = [api_key] if api_key else []
        self._keys = [api_key.encode()] if api_key and len(api_key) >= TELLING_CHARS else []
        """Those that no answer has a reason to hold, as it might a placeholder key or the name of a site."""
        self.add(headers)

    def add(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            bare = value.rpartition(" ")[2]  # without a scheme such as Bearer
            self._secrets += [each for each in (value, bare) if len(each) >= LEAST_HEADER_CHARS]
            if len(bare) >= TELLING_CHARS and _CREDENTIAL_NAME.search(name):
                self._keys.append(bare.encode())

    def out_of_answer(self, raw: bytes) -> bytes:
        for key in self._keys:
            raw = raw.replace(key, REDACTED.encode())
        return raw

    def out_of_error(self, said: Any) -> Any:
        """Text, or decoded JSON, without any secret, whether that is whole, cut short or partly masked."""
        pieces = {piece for secret in self._secrets for piece in _pieces(secret)}

        def clean(value: Any) -> Any:
            if isinstance(value, dict):
                return {clean(key): clean(item) for key, item in value.items()}
            if isinstance(value, list):
                return [clean(item) for item in value]
            if not isinstance(value, str):
                return value
            for secret in self._secrets:
                value = value.replace(secret, REDACTED)
            value = _MASKED_KEY.sub(REDACTED, value)
            return _WORD.sub(lambda word: word[0] if pieces.isdisjoint(_pieces(word[0])) else REDACTED, value)

        return clean(said)


def _pieces(text: str) -> list[str]:
    return [text[start : start + TELLING_CHARS] for start in range(len(text) - TELLING_CHARS + 1)]
