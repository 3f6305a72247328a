"""Finds the numbers in a text, as people and models write them. The text is lower-case and NFKC."""

import re
from fractions import Fraction
from typing import NamedTuple

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = (
    {word: value for value, word in enumerate(_UNITS.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {digit: value for value, digit in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_WORD = "|".join(sorted((word for word in (*_VALUES, *_SCALES) if word.isascii()), key=len, reverse=True))
_IN_DIGITS = re.compile(
    r"(?<![a-z0-9.^_])(?P<sign>-\s?(?=[$€£¥])|-|minus |negative |负)?[$€£¥]?"
    r"(?P<digits>\d{1,40}(?:,\d{3}(?!\d)){0,9}(?:\.\d{1,40})?(?:e[-+]?\d{1,2}\b)?|\.\d{1,40})"
    r"(?:\s?/\s?(?P<divisor>[1-9]\d{0,20}))?(?!\d)"
    r"(?:\s?(?P<scale>thousand|million|billion|trillion|万|亿))?(?P<percent>\s?(?:%|percent|per cent))?"
)
_IN_WORDS = re.compile(
    rf"\b(?P<sign>minus |negative )?(?:{_WORD})(?:(?:[ -]|(?<=hundred) and )(?:{_WORD})){{0,12}}\b"
    r"|(?!一[共定样般些起直])[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,20}"
)


class Number(NamedTuple):
    value: Fraction
    start: int
    end: int
    places: int = 0
    """Written after the decimal point."""
    percent: bool = False

    def answers(self, wanted: "Number") -> bool:
        """Equal, as a percentage too, or equal once rounded to the places of whichever is a rounded form."""
        values = [self.value]
        if self.percent != wanted.percent:
            values.append(self.value / 100 if self.percent else self.value * 100)
        if wanted.value in values:
            return True
        if wanted.places and self.places not in range(1, wanted.places + 1):
            return any(_rounds_to(value, wanted) for value in values)
        return self.places >= 2 and _rounds_to(wanted.value, self)


def numbers_in(text: str) -> list[Number]:
    """In order. "One" is more often a pronoun than a number, so it counts only when there is no other."""
    in_digits = [_from_digits(found) for found in _IN_DIGITS.finditer(text)]
    in_words = [
        _from_words(found)
        for found in _IN_WORDS.finditer(text)
        if not any(number.start < found.end() <= number.end for number in in_digits)  # as in "1.2 million"
    ]
    surer = in_digits + [number for number in in_words if number.value != 1]
    return sorted(surer or in_words, key=lambda number: number.start)


def _rounds_to(exact: Fraction, rounded: Number) -> bool:
    return rounded.value != 0 and abs(exact - rounded.value) * 10**rounded.places <= Fraction(1, 2)


def _from_digits(found: re.Match[str]) -> Number:
    digits = found["digits"].replace(",", "")
    value = Fraction(digits) / int(found["divisor"] or 1) * _SCALES.get(found["scale"], 1)
    places = 0 if "e" in digits or found["scale"] else len(digits.partition(".")[2])
    return Number(-value if found["sign"] else value, *found.span(), places, bool(found["percent"]))


def _from_words(found: re.Match[str]) -> Number:
    total = group = digits = 0
    for word in re.findall(r"[a-z]+|\w", found[0]):
        scale = _SCALES.get(word)
        if scale is None:
            digits += _VALUES.get(word, 0)
        elif scale <= 100 or word == "千":
            group, digits = group + (digits or 1) * scale, 0
        else:
            total, group, digits = total + ((group + digits) or 1) * scale, 0, 0
    value = Fraction(total + group + digits)
    return Number(-value if found["sign"] else value, *found.span())
