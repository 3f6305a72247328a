"""Keeps the header values that `models.yaml` spells out from travelling with a reload."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from turnout.config.document import Document
from turnout.domain.errors import ConfigError
from turnout.domain.ids import Keyring


def with_hashed_headers(models: Any, keyring: Keyring) -> Any:
    """A value that refers to the environment stays as it is written."""
    hashed = copy.deepcopy(models)
    for headers, name in _slots(hashed):
        if "${" not in str(headers[name]):
            headers[name] = {"hash": _hash(headers[name], keyring)}
    return hashed


def with_own_headers(models: Any, known: Iterable[Document], keyring: Keyring | None) -> Any:
    """With each value found by its hash in `known`. A process with no keyring calls no model."""
    found, values = copy.deepcopy(models), {}
    hashed = [(headers, name) for headers, name in _slots(found) if isinstance(headers[name], dict)]
    if hashed and keyring:
        written = (headers[name] for each in known for headers, name in _slots(each.plain()))
        values = {_hash(value, keyring): value for value in written}
    for headers, name in hashed:
        if keyring and headers[name]["hash"] not in values:
            raise ConfigError(f"the files here lack the value of the header {name}; write it as ${{NAME}}")
        headers[name] = values.get(headers[name]["hash"], "")
    return found


def _slots(models: Any) -> Iterator[tuple[dict[str, Any], str]]:
    for model in _mappings(models.get("models") if isinstance(models, dict) else models):
        for entry in (model, *_mappings(model.get("deployments"))):
            if isinstance(headers := entry.get("headers"), dict):
                yield from ((headers, name) for name in headers)


def _mappings(listed: Any) -> list[dict[str, Any]]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _hash(value: Any, keyring: Keyring) -> str:
    return keyring.digest("header", str(value))
