"""Reads a prompt template that is written in prose, under headings or in labelled lines.

People write headings, labels and instructions too. So it counts the signs of a template, and one weak sign
is not enough.
"""

import re

from turnout.semantics import cues
from turnout.semantics.cues import ASKING, Mood, Role
from turnout.semantics.layout import Block, sentences_of
from turnout.semantics.passages import NAME_CHARS, OPTION, Passages

_WEAK, _CLEAR = 1, 2
_MAX_SENTENCES = 200
"""Once this many have been judged, further lines are taken whole."""
_LEAD_IN = re.compile(r"[^:：?？]{4,160}+(?:: |：)")
_MOMENT = re.compile(r"\d:\d\d|\d{4}[-/年]\d|, \d{4}")
_QUANTITY = re.compile(r"[\d.,]+ ?[^\W\d]\S{0,8}$")


class Template:
    """Reads the blocks of `text` but for its `envelopes`, which only part what lies around them."""

    def __init__(
        self, text: str, blocks: list[Block], envelopes: list[Block], *, beside_sources: bool
    ) -> None:
        self.frame: list[str] = []
        self.filling: list[str] = []
        self.passages = Passages(text)
        self._text, self._blocks = text, blocks
        self._judged = 0
        self._signs: dict[object, int] = {}
        if beside_sources:
            self._sign("envelope", _WEAK)
        if len(blocks) > 1 and _heads_an_envelope(*blocks[:2]):
            self._sign("envelope", _CLEAR)
        for block in blocks:
            if block in envelopes:
                self.passages.begin(None)
            else:
                self._read(block)
        self.is_one = sum(self._signs.values()) >= _CLEAR
        self.has_material = self.is_one and any(each.under is Role.MATERIAL for each in self.passages.all)

    def _sign(self, kind: object, weight: int) -> None:
        """Each kind counts once."""
        self._signs[kind] = max(weight, self._signs.get(kind, 0))

    def _read(self, block: Block) -> None:
        passages, whole, is_opening = (
            self.passages,
            self._text[block.start : block.end],
            block is self._blocks[0],
        )
        if block.form == "stamp":
            self._sign("stamp", _CLEAR if is_opening or cues.role_of(whole[1:NAME_CHARS]) else _WEAK)
            self.filling.append(whole)
            passages.begin(None)
        elif block.form == "rule":
            self._sign("front matter", _WEAK * is_opening)
            if passages.open:
                passages.begin(Role.AMBIENT if whole == "--" else None)  # two dashes begin a signature
        elif block.form in ("heading", "field"):
            self._read_labelled(block)
        elif block.form == "line":
            self._read_prose(block.start, block.end)
        else:
            passages.add(block.start, block.end, is_pasted=True)
            if passages.under not in (None, *ASKING):
                passages.begin(None)

    def _read_labelled(self, block: Block) -> None:
        passages, role, label = self.passages, self._role_of(block), block.label
        is_sentence = label.count(" ") >= 2 or not label.isascii()
        mood = cues.mood_of(label) if is_sentence or role is None else Mood.STATEMENT
        is_subheading = 0 < passages.level < block.level and role not in ASKING
        is_users_own = role is Role.MATERIAL and not label.isdecimal() and cues.speaks_for_itself(block.body)
        if is_users_own or (mood is Mood.REQUEST and not block.level and role is not Role.QUESTION):
            passages.add(block.start, block.end)
        elif role is None or is_subheading or (mood is Mood.FRAME and len(label) > NAME_CHARS):
            self._read_unknown(block, is_subheading=is_subheading)
        else:
            self._note_label(block, role)
            if mood is Mood.FRAME:
                self._note_direction(label, mood)
            inside = block.end - len(block.body)
            if role is Role.TURN and cues.mood_of(block.body) is Mood.FRAME:
                self._read_prose(inside, block.end)
                return
            passages.begin(role, block.level)
            passages.add(inside, block.end)
            if passages.open and (role is Role.AMBIENT or (role is Role.TURN and passages.open.is_name)):
                passages.begin(None)

    def _role_of(self, block: Block) -> Role | None:
        if block.label == "A" and self.frame[-1:] == ["Q"]:
            return Role.ANSWER
        role = cues.role_of(block.label)
        if role is Role.ANSWER and block.body and all(each.under not in ASKING for each in self.passages.all):
            return Role.TURN  # "Now answer: …"
        return role

    def _note_label(self, block: Block, role: Role) -> None:
        is_opening, is_closing, body = block is self._blocks[0], block is self._blocks[-1], block.body
        if role is Role.ANSWER:
            last = self.passages.all[-1] if self.passages.all else None
            if last and last.under in ASKING and body and not is_closing:
                last.under, last.is_first = Role.AMBIENT, True  # an earlier turn, or an example
            self._sign("manner", _WEAK * (is_closing and not body))
        elif role is Role.QUESTION or (role is Role.TURN and cues.is_request(body)):
            self._sign(role, _CLEAR if is_opening else _WEAK)
        elif role is Role.TURN:
            self._sign(role, _WEAK * (not body))
        elif role is Role.MATERIAL:
            is_title = 0 < len(body) <= NAME_CHARS and block.label not in self.frame
            self._sign(block.label, _WEAK if is_title else _CLEAR)
        elif is_opening and (block.level or _MOMENT.search(body, 0, NAME_CHARS)):
            self._sign(block.label, _CLEAR)
        elif not _QUANTITY.match(body[:NAME_CHARS]):  # "Time: 5 s" is a problem's data
            self._sign(block.label, _WEAK)
        self.frame.append(block.label)

    def _read_unknown(self, block: Block, *, is_subheading: bool) -> None:
        passages = self.passages
        is_within = passages.under is not None and (is_subheading or not block.level)
        is_title = block.form == "heading" and not self._text.startswith(block.label, block.start)
        is_datum = block.form == "field" and len(block.body) <= NAME_CHARS and not cues.is_request(block.body)
        if is_title and not (is_within and block.level):
            self.frame.append(block.label)
            passages.begin(None)
        elif is_datum and passages.open is None and not is_within:
            is_header = all(each.under for each in passages.all) and not _QUANTITY.match(block.body)
            self._sign("datum", _WEAK * is_header)
            self.frame.append(block.label)
            self.filling.append(block.body)
        else:
            self._read_prose(block.start, block.end)

    def _read_prose(self, start: int, end: int) -> None:
        """Takes a template's own sentences out of a line."""
        passages, line = self.passages, self._text[start:end]
        is_given = passages.open is None and passages.under in (Role.QUESTION, Role.MATERIAL)
        if is_given or self._judged >= _MAX_SENTENCES or OPTION.match(line) or not cues.may_direct(line):
            passages.add(start, end)
            return
        sentences = [piece for each in sentences_of(line) for piece in _split_at_lead_in(*each)]
        moods = [cues.mood_of(sentence) for _, sentence in sentences]
        self._judged += len(sentences)
        if Mood.FRAME not in moods and Mood.REQUEST in moods and not cues.is_persona(line):
            passages.add(start, end)
            return
        position = start
        for (place, sentence), mood in zip(sentences, moods, strict=True):
            is_in_a_document = passages.under is Role.MATERIAL and place and position == start
            if mood in (Mood.FRAME, Mood.MANNER) and not is_in_a_document:
                passages.add(position, start + place)
                position = start + place + len(sentence)
                if mood is Mood.FRAME or Mood.REQUEST not in moods:
                    self._note_direction(sentence, mood)
                self.frame.append(sentence)
                is_lead_in = mood is Mood.FRAME and sentence.rstrip().endswith((":", "："))
                role = cues.role_of_lead_in(sentence, runs_on=position < end) if is_lead_in else None
                if role or passages.under is not Role.AMBIENT:
                    passages.begin(role)
        passages.add(position, end)

    def _note_direction(self, sentence: str, mood: Mood) -> None:
        self._sign("persona" if cues.is_persona(sentence) else "manner", _WEAK)
        if mood is Mood.FRAME:
            self._sign(mood, _CLEAR)
            self.passages.names_sources |= cues.names_sources(sentence)


def _heads_an_envelope(heading: Block, block: Block) -> bool:
    is_closed = block.form in ("tag", "json")
    return is_closed and heading.form == "heading" and cues.role_of(heading.label) is Role.AMBIENT


def _split_at_lead_in(place: int, sentence: str) -> list[tuple[int, str]]:
    """Parts "Answer this question: why?" at its colon."""
    lead_in = _LEAD_IN.match(sentence)
    if lead_in and lead_in.end() < len(sentence) and cues.mood_of(lead_in[0]) is Mood.FRAME:
        return [(place, lead_in[0]), (place + lead_in.end(), sentence[lead_in.end() :])]
    return [(place, sentence)]
