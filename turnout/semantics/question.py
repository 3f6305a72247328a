"""Finds what the user asked in a message, and sets aside what a client wrapped around it.

It goes by structure: `layout` cuts the message into blocks, and `cues` tells what each is for.
Envelopes are opened first. The text around them is taken apart only if it shows clear signs of a template.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from turnout.semantics import cues, shape
from turnout.semantics.buried import buried_requests
from turnout.semantics.cues import ASKING, Role
from turnout.semantics.layout import Block, blocks_of, json_leaves, sentences_of
from turnout.semantics.template import Template
from turnout.semantics.text import EXCERPT_CHARS

MAX_PARTS = 4
"""Of each kind. With more, those that show marks of a hard question are kept, and then the longest."""
_MAX_ENVELOPES = 8
"""How many are opened in one message."""
_MARKUP = re.compile(r"[\n<\[{:：【(（=]|[.!。！]\s*\S")
_HTML = frozenset(
    {"html", "div", "p", "span", "table", "ul", "form", "script", "style", "svg", "template", "code", "pre"}
)
_LANGUAGES = frozenset({"text", "shell", "md", "env", "config", "output"})


class Question(NamedTuple):
    asked: tuple[str, ...]
    """The question. Several where it could be any of them, and none if the message is all wrapping."""
    doubtful: tuple[str, ...] = ()
    """Passages that are probably not the question, but might be."""
    frame: tuple[str, ...] = ()
    """The wrapping's fixed part, in order: tag names, keys, labels, and a template's own sentences."""
    filling: tuple[str, ...] = ()
    """The rest of the wrapping, which may differ from call to call: documents, reminders and metadata."""

    @property
    def text(self) -> str:
        return "\n".join(self.asked)


def question_in(message: str) -> Question:
    """A message with no wrapping is its own question, unchanged."""
    if len(message) <= EXCERPT_CHARS and not _MARKUP.search(message):
        return Question((message,))
    search = _Search()
    asked = _likeliest(search.asked_in(message))
    doubtful = [*search.doubtful, *(request for part in asked for request in buried_requests(part))]
    return Question(
        asked,
        _likeliest([part for part in doubtful if part not in asked]),
        tuple(search.frame),
        tuple(search.filling),
    )


@dataclass
class _Envelopes:
    """A text's closed blocks, by what their names say."""

    asking: list[tuple[Role, str]] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    material: list[str] = field(default_factory=list)
    ambient: list[str] = field(default_factory=list)

    def add(self, role: Role | None, body: str) -> None:
        if role is Role.ANSWER and body and self.asking:
            self.ambient.append(self.asking.pop()[1])  # an earlier turn, or an example
        if not body:
            return
        if role is Role.QUESTION or role is Role.TURN:
            self.asking.append((role, body))
        elif role is None:
            self.unnamed.append(body)
        else:
            (self.material if role is Role.MATERIAL else self.ambient).append(body)


@dataclass
class _Search:
    doubtful: list[str] = field(default_factory=list)
    frame: list[str] = field(default_factory=list)
    filling: list[str] = field(default_factory=list)
    opened: int = 0

    def asked_in(self, text: str) -> list[str]:
        self.opened += 1
        if self.opened > _MAX_ENVELOPES:
            return [text]
        blocks = blocks_of(text)
        own = [block for block in blocks if not _is_ambient_tag(block)]
        if own and any(_asks_for_text_work(text, block) for block in (own[0], own[-1])):
            self._open([block for block in blocks if _is_ambient_tag(block)])
            return [_text_of(text, blocks, own)]
        alone = all(block.form in ("tag", "json", "stamp") for block in blocks)
        closed = [each for each in blocks if _is_envelope(each, alone=alone, is_opening=each is blocks[0])]
        envelopes = self._open(closed)
        template = Template(text, blocks, closed, beside_sources=bool(envelopes.material or envelopes.asking))
        is_labelled = False
        if template.is_one:
            around, doubtful, filling, is_labelled = template.passages.sorted()
            self.doubtful += doubtful
            self.frame += template.frame
            self.filling += [*template.filling, *filling]
        else:
            around = [_text_of(text, blocks, [block for block in blocks if block not in closed])]
        around = [part for part in around if part or not closed]
        asked = self._chosen(envelopes, around, is_labelled=is_labelled)
        has_material = envelopes.material or envelopes.unnamed or template.has_material
        if has_material and not asked:
            instructions = filter(_says_something, envelopes.ambient if alone else ())
            return [_text_of(text, blocks, own), *instructions]
        unlabelled = [] if is_labelled else [part for part in around if part in asked]
        if has_material and any(map(cues.points_elsewhere, unlabelled)):
            return [_text_of(text, blocks, own), *asked]
        return asked

    def _open(self, closed: list[Block]) -> _Envelopes:
        envelopes = _Envelopes()
        for block in closed:
            for path, body in _contents(block):
                self.frame += [name for name in path if name not in self.frame]
                envelopes.add(_role_at(path), body.strip())
        self.filling += [*envelopes.ambient, *envelopes.material]
        return envelopes

    def _chosen(self, envelopes: _Envelopes, around: list[str], *, is_labelled: bool) -> list[str]:
        """What is named as the question, else the text outside the envelopes, else what is in them."""
        named = [body for role, body in envelopes.asking if role is Role.QUESTION or _says_something(body)]
        requests = [body for body in envelopes.unnamed if _says_something(body)]
        outside = [part for part in around if cues.is_request(part)]
        if named:
            self.doubtful += filter(cues.may_be_the_task, (*outside, *requests))
            return [
                *(part for body in named for part in self.asked_in(body)),
                *(around if is_labelled else ()),
            ]
        if around and (outside or is_labelled or not (requests or envelopes.asking)):
            self.doubtful += [*requests, *(body for _, body in envelopes.asking)]
            self.filling += envelopes.unnamed
            return around
        self.doubtful += around
        inside = requests or [body for _, body in envelopes.asking] or envelopes.unnamed
        if not inside:
            inside = [body for body in (*envelopes.material, *envelopes.ambient) if _holds_a_question(body)]
        return [part for body in inside for part in self.asked_in(body)]


def _contents(block: Block) -> list[tuple[tuple[str, ...], str]]:
    return json_leaves(block.body) if block.form == "json" else [((block.label,), block.body)]


def _role_at(path: tuple[str, ...]) -> Role | None:
    """The text of a document is no question, though its own key is `text`."""
    roles = [role for role in map(cues.role_of, path) if role]
    if not roles:
        return None
    if roles[-1] is Role.QUESTION and Role.MATERIAL not in roles:
        return Role.QUESTION
    return next((role for role in roles if role not in ASKING), roles[-1])


def _is_envelope(block: Block, *, alone: bool, is_opening: bool) -> bool:
    """Pasted HTML, XML or JSON is the user's own. `alone` if the message has nothing but such blocks."""
    if block.form == "tag":
        name = block.label.partition(" ")[0]
        is_named = "_" in name or "-" in name or cues.role_of(block.label) is not None
        return name not in _HTML and (alone or is_named or not block.body)
    if block.form == "fence":
        return block.label not in _LANGUAGES and cues.role_of(block.label) is not None
    if block.form != "json":
        return False
    roles = [(_role_at(path), body) for path, body in _contents(block)]
    if is_opening and not alone and 2 * sum(role is Role.AMBIENT for role, _ in roles) > len(roles):
        return True
    return any(
        role is Role.QUESTION
        or (alone and role is Role.TURN)
        or ((alone or role is Role.TURN) and cues.is_request(body))
        for role, body in roles
    )


def _is_ambient_tag(block: Block) -> bool:
    return block.form == "tag" and cues.role_of(block.label) is Role.AMBIENT and block.label not in _HTML


def _holds_a_question(body: str) -> bool:
    return "</" in body and any(
        block.form == "tag" and cues.role_of(block.label) in ASKING for block in blocks_of(body)
    )


def _says_something(body: str) -> bool:
    """As opposed to a name, an id, or a template's instruction."""
    if body.startswith(("<", "{")):
        return True
    return any(cues.mood_of(sentence) is cues.Mood.REQUEST for _, sentence in sentences_of(body))


def _asks_for_text_work(text: str, block: Block) -> bool:
    line = text[block.start : block.end]
    is_instruction = block.form in ("line", "heading") and shape.is_short(line)
    return is_instruction and cues.works_on_text(line) and cues.points_elsewhere(line)


def _text_of(text: str, blocks: list[Block], kept: list[Block]) -> str:
    """The text without the blocks that are not kept."""
    if len(kept) == len(blocks):
        return text
    starts = {block.start for block in kept}
    cuts = [
        0,
        *(edge for block in blocks if block.start not in starts for edge in (block.start, block.end)),
        len(text),
    ]
    pieces = (text[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    return "\n".join(filter(None, pieces))


def _likeliest(parts: list[str]) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(parts))
    if len(distinct) > MAX_PARTS:
        distinct.sort(key=lambda part: (shape.looks_hard(part[:EXCERPT_CHARS]), len(part)), reverse=True)
    return tuple(distinct[:MAX_PARTS])
