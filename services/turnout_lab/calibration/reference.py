"""Grades an answer against a short reference: a number, a choice's letter, yes or no, or a few words.

A model explains itself, so the reference may stand anywhere in a wrong answer. What is compared is the
answer that the model settled on.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from turnout_gateway.audit.answers import without_thinking
from turnout_lab.calibration.numbers import Number, numbers_in
from turnout_lab.calibration.results import results
from turnout_lab.calibration.wording import SENTENCE_END, announced, is_denied, plain

MAX_WORDS = 5
MAX_CHARS = 60
_END_CHARS = 4000
"""An answer is settled near its start or its end, so no more than this of each is read."""

_IDEOGRAPH = r"\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_IDEOGRAPH}]|v?\d+(?:\.\d+)+|[^\W{_IDEOGRAPH}]+(?:[+#]+(?!\w))?|[,.;:!?。\n]")
_STOPS = frozenset(",.;:!?。\n")
_ARTICLES = frozenset(("a", "an", "the"))
_UNIT = re.compile(
    r"#* *(?:[kcm]?m|[km]?g|°[cf]?|元|个|天|(?:dollar|cent|euro|mile|meter|metre|degree|"
    r"second|minute|hour|day|week|month|year)s?)?[.。]?"
)
_POLARITY = dict.fromkeys(("yes", "true", "是", "对", "正确"), True)
_POLARITY |= dict.fromkeys(("no", "false", "否", "不是", "错", "错误"), False)
_POLAR = re.compile(r"\b(?:yes|true|false|no(?! [a-z]))\b|不是|不对|不正确|错误|正确|^[是对否错]")
_LETTER = r"[(\[\"']?([A-J])(?![A-Za-z0-9'’])"
_CHOICE = rf"(?i:(?:option|choice|选项) ?)?{_LETTER}(?! (?!is\b|because\b|since\b|as\b)[a-z]| or )"
"""A letter that is not the article or the pronoun."""
_OPTIONS = re.compile(r"(?<!\S)\(?([A-J])[.):] (.+?)(?=\s+\(?[A-J][.):] |\n|$)")


def is_matchable(reference: str) -> bool:
    """A sentence can be put in too many ways, so only a judge can compare an answer with one."""
    words = [token for token in _tokens(plain(reference)) if token not in _STOPS]
    ideographs = len(re.findall(f"[{_IDEOGRAPH}]", reference))
    return len(reference) <= MAX_CHARS and len(words) - ideographs / 2 <= MAX_WORDS


def matches(answer: str, references: Sequence[str], prompt: str = "") -> bool:
    """Whether the answer settles on any of the references. `prompt` tells givens from results."""
    answer = without_thinking(answer)
    if len(answer) > 2 * _END_CHARS:
        answer = f"{answer[:_END_CHARS]}\n{answer[-_END_CHARS:]}"
    return any(_matches(answer, plain(reference), plain(prompt[-_END_CHARS:])) for reference in references)


def _matches(answer: str, reference: str, prompt: str) -> bool:
    text, said, bare = plain(answer), announced(answer), reference.strip(" .。()").casefold()
    if text and text.rstrip(".。").casefold() == reference.rstrip(".。").casefold():
        return True
    if wanted := _as_number(reference.casefold()):
        return any(number.answers(wanted) for number in results(answer, prompt))
    option = _OPTIONS.match(reference)
    if re.fullmatch("[a-j]", bare) or (option and option.groups() in _OPTIONS.findall(prompt)):
        return _settled_letter(text, said, prompt) == bare[0].upper()
    if bare in _POLARITY:
        return _settled_polarity(text, said) == _POLARITY[bare]
    return _says(said or text, reference, prompt)


def _as_number(reference: str) -> Number | None:
    numbers = numbers_in(reference)
    is_one = len(numbers) == 1 and _UNIT.fullmatch(
        reference[: numbers[0].start] + reference[numbers[0].end :]
    )
    return numbers[0] if is_one else None


def _settled_letter(text: str, said: str | None, prompt: str) -> str | None:
    if said and (found := re.match(_CHOICE, said.upper() if len(said) < 5 else said)):
        return found[1]
    chosen = re.findall(rf"{_LETTER}\)? is (?:the )?(?:correct|right|best|answer)", text)
    chosen = chosen or re.findall(
        rf"(?i:\b(?:choose|pick|select|go with|is|it's) |[是选择] ?){_CHOICE}", text
    )
    chosen = chosen or re.findall(rf"(?:[.!?] |\n){_LETTER}\)?\.?$", text)
    if chosen:
        return str(chosen[-1])
    listed = set(re.findall(rf"(?m)^\W*{_LETTER}[.):]", text))
    if len(listed) <= 1 and (found := re.match(_CHOICE, text.upper() if len(text) < 5 else text)):
        return found[1]
    named = {*re.findall(rf"(?:(?i:option|choice) |(?=\()){_LETTER}", text), *listed}
    named = named or {
        letter for letter, option in _OPTIONS.findall(prompt) if _says(said or text, option, "")
    }
    return str(named.pop()) if len(named) == 1 else None


def _settled_polarity(text: str, said: str | None) -> bool | None:
    for passage in (each.casefold() for each in (said, text) if each):
        if re.match(r"no\b(?! one| doubt| matter)", passage):
            return False
        if found := list(_POLAR.finditer(passage)):
            word = found[0] if found[0].start() <= 1 else found[-1]
            return _POLARITY.get(word[0], False) != is_denied(passage[: word.start()])
    return None


def _says(passage: str, reference: str, prompt: str) -> bool:
    wanted = [token for token in _tokens(reference) if token not in _STOPS]
    wanted = [token for token in wanted if token not in _ARTICLES] or wanted
    if re.search(r"[\[\]{}=^<>]", reference) or not wanted:  # in code and formulas, every sign counts
        squeezed = r"\s*".join(map(re.escape, "".join(reference.replace('"', "'").split())))
        return bool(squeezed and re.search(rf"(?<!\w){squeezed}(?!\w)", passage.replace('"', "'")))
    # Asked "X or Y?", a model names both. Its choice comes first, and is not what something is "more than".
    offered = " ".join(token for token in _tokens(prompt) if token not in _ARTICLES | _STOPS)
    phrase = re.escape(" ".join(wanted))
    if rival := re.search(rf"\b{phrase} or (\w+)|(\w+) or {phrase}\b", offered):
        named = {wanted[0], rival[1] or rival[2]}
        first = next((each for each in SENTENCE_END.split(passage) if named & {*_tokens(each)}), "")
        passage = re.split(r"\bthan\b", first)[0]
    return not all(_denials(passage, wanted))


def _denials(passage: str, wanted: list[str]) -> Iterator[bool]:
    """For each place where the words stand, whether they are denied there."""
    tokens = [token for token in _tokens(passage) if token not in _ARTICLES or token in wanted]
    words = [(at, token) for at, token in enumerate(tokens) if token not in _STOPS]
    for start in range(len(words) - len(wanted) + 1):
        if all(words[start + step][1] == token for step, token in enumerate(wanted)):
            at, last = words[start][0], words[start + len(wanted) - 1][0]
            before, after = " ".join(tokens[max(0, at - 3) : at]), " ".join(tokens[last + 1 : last + 3])
            yield is_denied(before.replace("n t", "n't")) or after in ("is not", "isn t", "is wrong")


def _tokens(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return _TOKEN.findall(re.sub("[\u0300-\u036f]", "", letters))
