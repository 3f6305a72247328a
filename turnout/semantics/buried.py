"""Finds requests that the text around them would drown, where nothing shows that text to be a wrapping."""

from turnout.semantics import cues, shape
from turnout.semantics.layout import MAX_BLOCKS, sentences_of
from turnout.semantics.text import EXCERPT_CHARS

_INSTRUCTION_CHARS = 120
_MAX_QUESTIONS = 3
_SEARCHED_LINE_CHARS = 1500
"""A longer line gets a quicker search, since each passage that is found must then be classified."""


def buried_requests(text: str) -> list[str]:
    is_short = shape.is_short(text)
    if is_short and "\n" not in text:
        return []
    lines = [line for line in text.split("\n", MAX_BLOCKS) if line.strip()]
    if any(cues.works_on_text(line[:_INSTRUCTION_CHARS]) for line in (*lines[:1], *lines[-1:])):
        return []
    short_lines = [line for line in lines if len(line) <= EXCERPT_CHARS] if len(lines) > 1 else []
    found = [line for line in short_lines if cues.mood_of(line) is cues.Mood.REQUEST]
    if not is_short:
        found += [line for line in short_lines[1:-1] if shape.looks_hard(line)]
    for line in [line for line in lines if len(line) > EXCERPT_CHARS][:2]:
        found += _in_sentences(line)
    return found


def _in_sentences(line: str) -> list[str]:
    sentences = [sentence[:EXCERPT_CHARS] for _, sentence in sentences_of(line)]
    questions = [place for place, each in enumerate(sentences) if each.endswith(("?", "？"))][:_MAX_QUESTIONS]
    found = [sentence for sentence in sentences if cues.sets_a_problem(sentence)]
    if len(line) > _SEARCHED_LINE_CHARS:
        return found + [sentences[place] for place in questions if shape.looks_hard(sentences[place])]
    for place in questions:
        has_data = place > 0 and any(map(str.isdigit, sentences[place - 1]))
        found.append(" ".join(sentences[place - has_data : place + 1]))
    return found + [sentence for sentence in sentences[1:-1] if shape.looks_hard(sentence)]
