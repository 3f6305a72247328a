"""Errors that a user can mend. Their messages name the cause and are safe to show."""


class TurnoutError(Exception):
    """A user's mistake: one message, never a traceback."""


class ConfigError(TurnoutError):
    """A file that a user wrote is wrong. The message names the file and the key or line."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Refused(TurnoutError):
    """A request or event that Turnout will not take, with the HTTP status that says so."""

    def __init__(self, message: str, *, code: str, status: int = 400, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.field = field


class Unavailable(Refused):
    """The event log or the pipeline cannot be reached now. Trying again later is safe."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="unavailable", status=503)
