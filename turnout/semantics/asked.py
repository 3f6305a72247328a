"""Which of a conversation's user messages hold a question. A client sends others of its own among them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnout.semantics.question import Question, question_in

MAX_MESSAGES = 6
"""How many are looked through for one that asks something."""


class Asked(NamedTuple):
    """The latest message that is more than wrapping."""

    text: str
    """Its question: of the parts that could be that, the hardest."""
    question: Question
    message: str
    earlier: Sequence[str]
    """The user messages before it, as they were sent."""

    def before(self) -> Iterator[Question]:
        """The last few questions before this one, latest first."""
        return (question for _, question in questions_in(self.earlier[:-MAX_MESSAGES:-1]))

    def first(self) -> Question:
        """The question that opened the conversation."""
        return next((question for _, question in questions_in(self.earlier)), self.question)


def questions_in(messages: Sequence[str]) -> Iterator[tuple[int, Question]]:
    found = enumerate(map(question_in, messages[:MAX_MESSAGES]))
    return ((place, question) for place, question in found if question.asked)
