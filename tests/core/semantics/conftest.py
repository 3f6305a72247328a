import pytest

from turnout.config.semantics import SemanticSettings
from turnout.domain.facts import Ask
from turnout.semantics.reader import Reader


@pytest.fixture(scope="session")
def reader_with():
    """Builds a function from a conversation's user messages to their reading."""

    def build(secret=b"test secret", **settings):
        reader = Reader(SemanticSettings.model_validate(settings), secret)
        return lambda *turns, header=None: reader.read(Ask(user_turns=turns), header, 0)

    return build


@pytest.fixture(scope="session")
def read(reader_with):
    return reader_with()
