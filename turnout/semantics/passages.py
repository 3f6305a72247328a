"""Gathers a template's lines into passages, and tells which of them are the question."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from turnout.semantics import cues, shape
from turnout.semantics.cues import ASKING, Role
from turnout.semantics.text import EXCERPT_CHARS

NAME_CHARS = 40
"""A value of up to this length that asks for nothing is a name or the like."""
OPTION = re.compile(r"[(（]?[A-Ja-j][.)）．、]")
_BULLET = re.compile(r"[-*•] |\d+[.)、]")
_NUMBER = re.compile(r"\d+")
_QUOTES = (('"""', '"""'), ("```", "```"), ('"', '"'), ("“", "”"), ("「", "」"))


@dataclass(eq=False)
class Passage:
    start: int
    end: int
    under: Role | None
    """The role of the label that it stands under."""
    is_first: bool
    """Whether it comes straight after that label."""
    is_request: bool
    is_last: bool = True

    @property
    def is_name(self) -> bool:
        return not self.is_request and self.end - self.start <= NAME_CHARS


class Sorted(NamedTuple):
    asked: list[str]
    doubtful: list[str]
    filling: list[str]
    is_labelled: bool
    """Whether a label says which part is the question."""


class Passages:
    def __init__(self, text: str) -> None:
        self.all: list[Passage] = []
        self.under: Role | None = None
        self.level = 0
        """Of the heading that began this section."""
        self.open: Passage | None = None
        """The passage that the next line may go on with."""
        self.names_sources = False
        """Whether the template has said that it holds documents."""
        self._text = text

    def begin(self, under: Role | None, level: int = 0) -> None:
        self.under, self.level, self.open = under, level, None

    def add(self, start: int, end: int, *, is_pasted: bool = False) -> None:
        line, last = self._text[start:end].strip(), self.open
        if not any(map(str.isalnum, line[:EXCERPT_CHARS])) and last is None:
            return
        is_request = not is_pasted and cues.is_request(line)
        if last and (is_pasted or self._goes_on(last, start, line, is_request=is_request)):
            last.end, last.is_request = end, last.is_request or is_request
            return
        if last:
            last.is_last = False
        self.open = Passage(start, end, self.under, last is None, is_request)
        self.all.append(self.open)

    def sorted(self) -> Sorted:
        """What a label calls the question, else the requests, else all that is not known to be wrapping."""
        labelled = [each for each in self.all if each.under in ASKING and each.is_first]
        named = [each for each in labelled if each.under is Role.QUESTION or not each.is_name]
        free = [each for each in self.all if each.under in (None, *ASKING) and each not in labelled]
        trailing = [each for each in self.all if each not in (*free, *labelled) and self._may_end(each)]
        requests = [each for each in (*free, *trailing) if each.is_request]
        standing = [
            each for each in self.all if each.is_request and not _BULLET.match(self._text, each.start)
        ]
        asked = named or requests or labelled[-1:] or [*free, *trailing[-1:]] or standing
        if named and not any(each.under is Role.QUESTION or each.is_request for each in named):
            asked = [*named, *requests]
        are_sources = self.names_sources and all(each.under is not Role.MATERIAL for each in self.all)
        result = Sorted([self._of(each) for each in asked], [], [], bool(named))
        for each in self.all:
            if each in asked:
                continue
            text = self._of(each)
            if each.is_request and named:
                is_doubtful = each in free and cues.may_be_the_task(text)
            elif each.is_request:
                is_doubtful = each.under is Role.MATERIAL
            else:
                is_doubtful = each in free and not are_sources and _may_set_out_a_problem(text)
            (result.doubtful if is_doubtful else result.filling).append(text)
        return result

    def _of(self, passage: Passage) -> str:
        text = self._text[passage.start : passage.end].strip()
        return text if passage.under is None and not text.startswith(">") else _unquoted(text)

    def _may_end(self, passage: Passage) -> bool:
        """Nothing marks where a section ends, so its last passage may be a question that follows it."""
        return passage.is_last and not passage.is_first and not _BULLET.match(self._text, passage.start)

    def _goes_on(self, last: Passage, start: int, line: str, *, is_request: bool) -> bool:
        gap = self._text[last.end : start]
        is_apart, is_labelled = gap.count("\n") > 1, self.under in ASKING and last.is_first
        if not line or OPTION.match(line):
            return True
        if self._text.startswith(">", last.start) != line.startswith(">"):
            return False
        if not last.is_request:
            is_source = self.names_sources if self.under is None else self.under not in ASKING
            return is_labelled or not (is_apart or (is_request and is_source))
        if gap.endswith(("  ", "\t")) or shape.has_code(line[:200]):
            return True
        if self._text.endswith((":", "："), 0, last.end) or (is_labelled and (is_request or not is_apart)):
            return True
        return not is_apart and (is_request or not self.names_sources)


def _may_set_out_a_problem(statement: str) -> bool:
    """One that a short question then asks about."""
    text = statement[:EXCERPT_CHARS]
    if not shape.is_short(text):
        return True
    return ": " not in text and (shape.looks_hard(text) or len(_NUMBER.findall(text)) > 1)


def _unquoted(text: str) -> str:
    for opening, closing in _QUOTES:
        if text.startswith(opening) and text.endswith(closing) and len(text) > 2 * len(opening):
            return text[len(opening) : -len(closing)].strip()
    return re.sub(r"(?m)^> ?", "", text) if text.startswith(">") else text
