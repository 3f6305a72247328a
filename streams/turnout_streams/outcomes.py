"""Whose a stored outcome is, found without reading the rest of it."""

import msgspec

from turnout.domain.ids import DEFAULT_APPLICATION


class _Request(msgspec.Struct):
    application: str = DEFAULT_APPLICATION


class _Outcome(msgspec.Struct):
    request: _Request


_decode = msgspec.json.Decoder(_Outcome).decode


def owner_of(stored: bytes) -> str:
    """Raises `ValueError` for a record that is no outcome."""
    return _decode(stored).request.application
