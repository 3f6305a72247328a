"""Takes apart a prompt template that is written in prose, under headings or in labelled lines."""

import re
from dataclasses import dataclass
from itertools import islice

from turnout.semantics import cues, shape
from turnout.semantics.cues import ASKING, Mood, Role
from turnout.semantics.layout import Block
from turnout.semantics.text import EXCERPT_CHARS

MAX_SENTENCES = 48
_SENTENCE = re.compile(r"\S[^.!?。！？\n]*+(?:[.!?](?=[!-~])[^.!?。！？\n]*+)*+[.!?。！？]*+")
_LEAD_IN = re.compile(r"[^:：?？]{4,160}(?:: |：)")
_OPTION = re.compile(r"[(（]?[A-Ja-j][.)）．、]")
_MOMENT = re.compile(r"\d:\d\d|\d{4}[-/年]\d|, \d{4}")
_QUANTITY = re.compile(r"[\d.,]+ ?[^\W\d]\S{0,8}$")
_NUMBER = re.compile(r"\d+")
_BULLET = re.compile(r"[-*•] |\d+[.)、]")
SCANNED_CHARS = 6000
_NAME_CHARS = 40
_ENOUGH_SIGNS = 2


def sentences_of(text: str) -> list[tuple[int, str]]:
    """Each with its place. Of a long text, only the first ones."""
    return [
        (each.start(), each[0]) for each in islice(_SENTENCE.finditer(text, 0, SCANNED_CHARS), MAX_SENTENCES)
    ]


@dataclass
class _Passage:
    start: int
    end: int
    under: Role | None
    """The role of the label that it stands under."""
    is_first: bool
    """Whether it comes straight after that label."""
    is_request: bool
    is_last: bool = True


class Template:
    """Reads the blocks of `text` but for the `closed` ones, which only part what lies around them."""

    def __init__(self, text: str, blocks: list[Block], closed: list[Block], *, beside_sources: bool) -> None:
        self.doubtful: list[str] = []
        self.frame: list[str] = []
        self.filling: list[str] = []
        self.is_labelled = False
        """Whether a label says which part is the question. It is known after `asked`."""
        self._text = text
        self._passages: list[_Passage] = []
        self._signs: dict[object, int] = {"envelope": 1} if beside_sources else {}
        self._names_sources = False
        self._under: Role | None = None
        self._level = 0
        self._is_first = False
        self._last: _Passage | None = None
        """The passage that the next line may go on with."""
        if len(blocks) > 1 and _heads_an_envelope(*blocks[:2]):
            self._signs["envelope"] = _ENOUGH_SIGNS
        for block in blocks:
            if block in closed:
                self._begin(None)
            else:
                self._read(block, is_opening=block is blocks[0], is_closing=block is blocks[-1])
        self.is_one = sum(self._signs.values()) >= _ENOUGH_SIGNS
        self.has_material = self.is_one and any(each.under is Role.MATERIAL for each in self._passages)

    def asked(self) -> list[str]:
        """What a label calls the question, else the requests, else all that is not known to be wrapping."""
        passages = self._passages
        labelled = [each for each in passages if each.under in ASKING and each.is_first]
        named = [
            each for each in labelled if each.under is Role.QUESTION or each.is_request or self._is_long(each)
        ]
        free = [
            each for each in passages if each.under is None or (each.under in ASKING and not each.is_first)
        ]
        trailing = [
            each for each in passages if each.under and each not in (*free, *labelled) and self._may_end(each)
        ]
        requests = [each for each in (*free, *trailing) if each.is_request]
        self.is_labelled = bool(named)
        standing = [
            each for each in passages if each.is_request and not _BULLET.match(self._text, each.start)
        ]
        asked = named or requests or labelled[-1:] or free or trailing[-1:] or standing
        if named and all(each.under is Role.TURN for each in named):
            asked = [*named, *(each for each in requests if each in free)]
        are_sources = self._names_sources and all(each.under is not Role.MATERIAL for each in passages)
        for each in passages:
            if each not in asked:
                is_free = each in free and (each.is_request or (not are_sources and self._may_be_hard(each)))
                is_lost = not named and each.is_request and each.under is Role.MATERIAL
                (self.doubtful if is_free or is_lost else self.filling).append(self._of(each))
        return [self._of(each) for each in asked]

    def _of(self, passage: _Passage) -> str:
        text = self._text[passage.start : passage.end].strip()
        return text if passage.under is None and not text.startswith(">") else _unquoted(text)

    def _is_long(self, passage: _Passage) -> bool:
        return passage.end - passage.start > _NAME_CHARS

    def _may_be_hard(self, passage: _Passage) -> bool:
        """A statement may set out the problem that a short question then asks about."""
        text = self._text[passage.start : min(passage.end, passage.start + EXCERPT_CHARS)]
        return not shape.is_short(text) or shape.looks_hard(text) or len(_NUMBER.findall(text)) > 1

    def _may_end(self, passage: _Passage) -> bool:
        """Nothing marks where a section ends, so its last passage may be a question that follows it."""
        return passage.is_last and not passage.is_first and not _BULLET.match(self._text, passage.start)

    def _begin(self, under: Role | None, level: int = 0) -> None:
        self._under, self._level, self._is_first, self._last = under, level, True, None

    def _read(self, block: Block, *, is_opening: bool, is_closing: bool) -> None:
        if block.form == "stamp":
            self._signs["stamp"] = _ENOUGH_SIGNS if is_opening else self._signs.get("stamp", 1)
            self.filling.append(self._text[block.start : block.end])
            self._begin(None)
        elif block.form == "rule":
            if is_opening:
                self._signs["front matter"] = 1
            if not self._is_first:
                is_signature = self._text[block.start : block.end] == "--"
                self._begin(Role.AMBIENT if is_signature else None)
        elif block.form in ("heading", "field"):
            self._read_labelled(block, is_opening=is_opening, is_closing=is_closing)
        elif block.form == "line":
            self._read_prose(block.start, block.end)
        else:
            self._add(block.start, block.end, is_pasted=True)
            if self._under and self._under not in ASKING:
                self._begin(None)

    def _read_labelled(self, block: Block, *, is_opening: bool, is_closing: bool) -> None:
        role, inside = cues.role_of(block.label), block.end - len(block.body)
        if block.label == "A" and self.frame[-1:] == ["Q"]:
            role = Role.ANSWER
        is_sentence = block.label.count(" ") >= 2 or not block.label.isascii()
        mood = cues.mood_of(block.label) if is_sentence or role is None else Mood.STATEMENT
        is_subheading = 0 < self._level < block.level and role not in ASKING
        if mood is Mood.REQUEST and not block.level and role is not Role.QUESTION:
            self._add(block.start, block.end)
        elif (
            role is None
            or is_subheading
            or (len(block.label) > _NAME_CHARS and not block.level and block.label[-1] != ")")
        ):
            self._read_unknown(block, is_subheading=is_subheading)
        elif (
            role is Role.MATERIAL
            and block.body
            and cues.speaks_for_itself(block.body)
            and not block.label.isdecimal()
        ):
            self._add(block.start, block.end)
        else:
            self._note_label(block, role, is_opening=is_opening, is_closing=is_closing)
            if mood is Mood.FRAME:
                self._note_direction(block.label, mood)
            if role is Role.TURN and block.body and cues.mood_of(block.body) is Mood.FRAME:
                self._read_prose(inside, block.end)
                return
            self._begin(role, block.level)
            if block.body:
                self._add(inside, block.end)
                if role is Role.AMBIENT or (role is Role.TURN and self._is_name(self._passages[-1])):
                    self._begin(None)

    def _is_name(self, passage: _Passage) -> bool:
        return not passage.is_request and not self._is_long(passage)

    def _note_label(self, block: Block, role: Role, *, is_opening: bool, is_closing: bool) -> None:
        self.frame.append(block.label)
        if role is Role.ANSWER:
            last = self._passages[-1] if self._passages else None
            if last and last.under in ASKING and not is_closing and block.body:
                last.under, last.is_first = Role.AMBIENT, True  # an earlier turn, or an example
            if is_closing and not block.body:
                self._signs["manner"] = 1
        elif role is Role.QUESTION:
            self._signs[role] = _ENOUGH_SIGNS if is_opening else self._signs.get(role, 1)
        elif role is Role.TURN:
            self._signs[role] = self._signs.get(role, 0) or int(not block.body or cues.is_request(block.body))
        else:
            self._signs[block.label] = _signs_in(block, role, is_opening=is_opening)

    def _read_unknown(self, block: Block, *, is_subheading: bool) -> None:
        is_within = self._under is not None and (is_subheading or not block.level)
        is_title = block.form == "heading" and not self._text.startswith(block.label, block.start)
        is_datum = (
            block.form == "field" and len(block.body) <= _NAME_CHARS and not cues.is_request(block.body)
        )
        if is_title and not (is_within and block.level):
            self.frame.append(block.label)
            self._begin(None)
        elif is_datum and self._last is None and not is_within:
            if all(each.under for each in self._passages) and not _QUANTITY.match(block.body):
                self._signs["datum"] = 1
            self.frame.append(block.label)
            self.filling.append(block.body)
        else:
            self._read_prose(block.start, block.end)

    def _read_prose(self, start: int, end: int) -> None:
        """Takes a template's own sentences out of a line."""
        line = self._text[start:end]
        is_given = self._is_first and self._under in (Role.QUESTION, Role.MATERIAL)
        if is_given or _OPTION.match(line) or not cues.may_direct(line):
            self._add(start, end)
            return
        sentences = [
            piece for place, sentence in sentences_of(line) for piece in _split_at_lead_in(place, sentence)
        ]
        moods = [cues.mood_of(sentence) for _, sentence in sentences]
        if Mood.FRAME not in moods and Mood.REQUEST in moods and not cues.is_persona(line):
            self._add(start, end)
            return
        position = start
        for (place, sentence), mood in zip(sentences, moods, strict=True):
            is_direction = mood in (Mood.FRAME, Mood.MANNER)
            if is_direction and not (self._under is Role.MATERIAL and place and position == start):
                self._add(position, start + place)
                position = start + place + len(sentence)
                if mood is Mood.FRAME or Mood.REQUEST not in moods:
                    self._note_direction(sentence, mood)
                self.frame.append(sentence)
                is_lead_in = sentence.rstrip().endswith((":", "：")) and mood is Mood.FRAME
                role = cues.role_of_lead_in(sentence, runs_on=position < end) if is_lead_in else None
                if role or self._under is not Role.AMBIENT:
                    self._begin(role)
        self._add(position, end)

    def _note_direction(self, sentence: str, mood: Mood) -> None:
        self._signs["persona" if cues.is_persona(sentence) else "manner"] = 1
        if mood is Mood.FRAME:
            self._signs[mood] = _ENOUGH_SIGNS
            self._names_sources = self._names_sources or cues.names_sources(sentence)

    def _add(self, start: int, end: int, *, is_pasted: bool = False) -> None:
        line, last = self._text[start:end].strip(), self._last
        if not line:
            return
        is_request = not is_pasted and cues.is_request(line)
        if last and self._goes_on(last, start, line, is_request=is_request, is_pasted=is_pasted):
            last.end, last.is_request = end, last.is_request or is_request
            return
        if last:
            last.is_last = False
        self._last = _Passage(start, end, self._under, self._is_first, is_request)
        self._passages.append(self._last)
        self._is_first = False

    def _goes_on(self, last: _Passage, start: int, line: str, *, is_request: bool, is_pasted: bool) -> bool:
        gap = self._text[last.end : start]
        is_apart = gap.count("\n") > 1
        if _OPTION.match(line):
            return True
        if self._text.startswith(">", last.start) != line.startswith(">"):
            return False
        if not last.is_request:
            is_source = self._names_sources if self._under is None else self._under not in ASKING
            return not (is_apart or (is_request and is_source)) or (self._under in ASKING and last.is_first)
        if is_pasted or gap.endswith(("  ", "\t")) or shape.has_code(line[:200]):
            return True
        if self._under in ASKING and last.is_first and (is_request or not is_apart):
            return True
        before = self._text[last.start : last.end]
        return before.endswith((":", "：")) or (not is_apart and (is_request or not self._names_sources))


def _signs_in(block: Block, role: Role, *, is_opening: bool) -> int:
    """How far one label shows a template. People write "Language: Python" and "Time: 5 s" too."""
    if role is Role.MATERIAL:
        is_clear = not 0 < len(block.body) <= _NAME_CHARS
    else:
        is_clear = is_opening and (block.level > 0 or _MOMENT.search(block.body, 0, _NAME_CHARS) is not None)
    return _ENOUGH_SIGNS if is_clear else int(not _QUANTITY.match(block.body[:_NAME_CHARS]))


def _heads_an_envelope(heading: Block, block: Block) -> bool:
    is_closed = block.form in ("tag", "json")
    return is_closed and heading.form == "heading" and cues.role_of(heading.label) is Role.AMBIENT


def _split_at_lead_in(place: int, sentence: str) -> list[tuple[int, str]]:
    """Parts "Answer this question: why?" at its colon."""
    lead_in = _LEAD_IN.match(sentence)
    if lead_in and lead_in.end() < len(sentence) and cues.mood_of(lead_in[0]) is Mood.FRAME:
        return [(place, lead_in[0]), (place + lead_in.end(), sentence[lead_in.end() :])]
    return [(place, sentence)]


def _unquoted(text: str) -> str:
    for opening, closing in (('"""', '"""'), ("```", "```"), ('"', '"'), ("“", "”"), ("「", "」")):
        if text.startswith(opening) and text.endswith(closing) and len(text) > 2 * len(opening):
            return text[len(opening) : -len(closing)].strip()
    return re.sub(r"(?m)^> ?", "", text) if text.startswith(">") else text
