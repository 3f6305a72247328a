"""The environment variables that the new files refer to. No secret is ever written in their place."""

import re
from itertools import count

_REFERENCE = re.compile(r"os\.environ/(\w+)|\$\{(\w+)\}", re.ASCII)
_SECRET_NAME = re.compile(r"auth|key|token(?!s)|secret|passw|cookie|signature|credential", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"^(bearer|basic) |\bsk-|(?=[\w-]*\d)[\w-]{20}|://[^/]*@", re.IGNORECASE)


def variable_in(value: object) -> str | None:
    found = _REFERENCE.fullmatch(str(value).strip())
    return found and (found[1] or found[2])


def as_written(value: str) -> str:
    """For what is no secret: the text itself, or `${NAME}`."""
    return f"${{{name}}}" if (name := variable_in(value)) else value


def may_hold_secret(name: str, value: object) -> bool:
    if isinstance(value, dict):
        return any(may_hold_secret(f"{name} {key}", inner) for key, inner in value.items())
    if isinstance(value, list):
        return any(may_hold_secret(name, inner) for inner in value)
    return isinstance(value, str) and bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


class Variables:
    def __init__(self, source_text: str) -> None:
        """A new variable gets no name that `source_text` refers to."""
        self.moved: dict[str, str] = {}
        """Those made for secrets that were written out, each with the setting that holds its value."""
        self._taken = {found[1] or found[2] for found in _REFERENCE.finditer(source_text)}
        self._by_secret: dict[str, str] = {}

    def holding(self, secret: str, setting: str, suggested: str) -> str:
        """The name of the variable that `secret` refers to, or else of one that it should be put in."""
        if name := variable_in(secret) or self._by_secret.get(secret):
            return name
        stem = re.sub(r"^(?=\d)|[^A-Z0-9]+", "_", suggested.upper())
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        self._by_secret[secret], self.moved[name] = name, setting
        return name
