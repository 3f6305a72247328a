"""Finds the number that a worked answer arrives at, among its givens, steps and asides."""

import re
from collections.abc import Iterator
from fractions import Fraction

from turnout_lab.calibration.numbers import Number, numbers_in
from turnout_lab.calibration.wording import SENTENCE_END, announced, is_denied, plain

MAX_RESULTS = 3
"""A sentence with more new numbers than this is a list of guesses."""

_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_NUMBERED = re.compile(r"(?m)^[ #]*(?:step )?\d{1,2}[.):] (?=\S)|\bstep \d{1,2}\b")
_ASIDE = re.compile(r"\([^()]*\)")
_CHECK = re.compile(r"\W*(?:to )?(?:check|verify|verification|note|let me know|if you|验证|验算)")
_REASON = re.compile(r"(?<=\w),? (?:because|since|which)\b|,因为")
_CONSEQUENCE = re.compile(r"\b(?:so|then|therefore|thus|hence|finally|actually|wait)\b|所以|因此")
_EQUALS = re.compile(r"[=≈]|\bequals\b|\\approx|等于|(?:[-+×x/÷]|times|plus|minus|by) ?[\d.]+ is\b")
_GUESSES = re.compile(r",? ?(?:or|或者?)(?: maybe| perhaps)? ?")


def results(answer: str, prompt: str) -> list[Number]:
    """A conclusion may hold more than one, as "9 eggs make $18" or a date does."""
    givens = {number.value for number in numbers_in(plain(prompt).casefold())}
    stressed = {number.value for bold in _BOLD.findall(answer) for number in numbers_in(plain(bold).lower())}
    return [number for sentence in _conclusions(answer) for number in _results(sentence, givens, stressed)]


def _conclusions(answer: str) -> Iterator[str]:
    said = SENTENCE_END.split((announced(answer) or "").casefold())[0]
    if _stated(said):
        yield said
        return
    text = plain(answer).casefold()
    if len(_NUMBERED.findall(text)) > 1:
        text = _NUMBERED.sub("", text)
    sentences = [each for each in SENTENCE_END.split(text) if _stated(each) and not _CHECK.match(each)]
    yield from sentences[-1:]
    # Facts come first and are then embellished. A calculation ends with its result.
    is_worked = any(_CONSEQUENCE.search(each) or _EQUALS.search(each) for each in sentences[1:])
    if len(sentences) > 1 and (_is_bare(sentences[0]) or not is_worked):
        yield sentences[0]


def _results(sentence: str, givens: set[Fraction], stressed: set[Fraction]) -> list[Number]:
    main = _REASON.split(_ASIDE.sub("", sentence))[0]
    clause = next(each for each in (_CONSEQUENCE.split(main)[-1], main, sentence) if _stated(each))
    stated = _stated(clause)
    if _is_bare(clause):
        stated = numbers_in(clause)[:1]
    new = [number for number in stated if number.value not in givens]
    found = [number for number in stated if number.value in stressed] or new or stated[:1]
    return [] if len(found) > MAX_RESULTS or any(_is_a_guess(number, clause) for number in found) else found


def _stated(clause: str) -> list[Number]:
    """The numbers that are neither denied nor the inputs of a calculation."""
    result_at = max((found.end() for found in _EQUALS.finditer(clause)), default=0)
    numbers = [number for number in numbers_in(clause) if not is_denied(clause[: number.start])]
    return [number for number in numbers if number.start >= result_at] or numbers


def _is_bare(clause: str) -> bool:
    """Whether it opens with a number that stands alone."""
    first = numbers_in(clause)[0]
    opens = re.fullmatch(r"\W*(?:it's |it is )?", clause[: first.start])
    return bool(opens and re.match(r"\W*$|,|—| \(| - \D", clause[first.end :]))


def _is_a_guess(number: Number, clause: str) -> bool:
    is_a_range = re.search(r"\bbetween $", clause[: number.start]) is not None
    return is_a_range or any(
        not other.answers(number)
        and _GUESSES.fullmatch(clause[min(number.end, other.end) : max(number.start, other.start)])
        for other in numbers_in(clause)
    )
