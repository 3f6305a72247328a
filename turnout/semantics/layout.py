"""Cuts a message into blocks by its markup alone: tags, fences, JSON, headings, fields and lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

MAX_BLOCKS = 120
"""From a text's start, and as many again from its end. What lies between is one line."""
_TAIL_CHARS = 6000
_MAX_SENTENCES = 48
_MAX_FAILURES = 4
"""A search for an end that is not there costs the whole text, so after this many none is made."""

Form = Literal["tag", "fence", "json", "stamp", "rule", "heading", "field", "line"]

_VISIBLE = re.compile(r"\S")
_TAG = re.compile(r"<([^\W\d][\w:.-]{0,60})(\s[^<>]{0,400})?>|\[([^\W\d][\w -]{0,40})\]")
_INLINE_TAG = re.compile(r"<([a-zA-Z]+[_-][\w-]+|question|query|context|documents?)(?:\s[^<>]{0,400})?>")
_NAMING_ATTRIBUTE = re.compile(r"\b(?:role|type|kind|name|from)=[\"']?([\w -]{1,40})")
_DOUBLE_TAG = re.compile(r"<<(\w{1,40})>>")
_FENCE = re.compile(r"(```+|~~~+|\"\"\")(?:([\w-]{1,40})\n)?")
_JSON = re.compile(r"\{\s*\"|\[\s*\{\s*\"")
_BEGIN = re.compile(r"\W{2,12}(?:(?:begin|start)(?: of)?[ _]([\w ]{1,40})|(\w{1,12})开始)\W*$", re.IGNORECASE)
_END = re.compile(r"\n[^\w\n]{2,12}(?:(?:END|End|end)[ _\W]|\w{1,12}结束).*")
_STAMP = re.compile(
    r"<\?xml[^>]{0,100}>|\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S{0,12}(?: [#\[]\S{1,40})*(?: <\S{1,30}>| \S{1,30}:)?"
    r"|[\[【(（](?=[^\]】)）]{0,200}(?:\d:\d\d|\d{4}[-/年]\d\d?[-/月]\d|[^\W\d]{2}(?:=|[:：] ?)[\w#@]))"
    r"[^\]】]{1,200}[\]】)）]"
    r"(?: ?[<@]?(?:[a-zA-Z][!-9A-z]{0,24}(?: [A-Z][a-z]{1,20})?|\w{1,3})(?:>|[:：](?!\d)))?"
    r"|(?:[a-z_]{2,30}=\S{1,80}(?: |$)){2,12}$|[^:?]{0,120}\b\d\d?:\d\d\b[^?]{0,40}:$"
)
_RULE = re.compile(r"(?:[-=*_~#─━—<>] ?){3,}$|--$|END(?:[ _][A-Z]{1,20}){1,4}$|</[\w:.-]+>$")
_HEADING = re.compile(
    r"(?P<level>#{1,6}) +(?P<a>[^:：]{1,120})[:：]?$"
    r"|(?:[-=*_#<\[【─━—]{2,} ?|[\[【])(?P<b>\w[^\[\]【】*=<>]{0,80}?) ?(?:[-=*_#>\]】─━—]{2,}|[\]】])[:：]?$"
    r"|(?P<c>\w[^:：]{0,160})[:：]$|<\|(?P<d>\w+)\|>$|(?P<e>[A-Z]{3,20}(?:[ _][A-Z]{2,20}){0,3})$"
)
_FIELD = re.compile(
    r"(?:[-*>] |(?P<level>#{1,6}) )?(?:\*\*)?(?P<a>[^\W\d](?:[\w '’()（）#@/\[\]-]|\.\b){0,48}?)"
    r"(?:\*\*)?(?::\*\*|:(?= )|：(?:\*\*)?) *"
    r"|[\[【](?P<b>\w[\w -]{0,30})[\]】][:：]? *"
    r"|(?P<c>[a-zA-Z_]{3,30})=(?=\S)"
)
_INLINE_FIELD = re.compile(
    r"[.!?。！？|] ?(?=[A-Z][a-z]+(?: [a-z]+)?:(?: |$)|[\u4e00-\u9fff]{2,6}：)| (?=Answer: ?$)"
)
_SENTENCE = re.compile(r"\S[^.!?。！？\n]*+(?:[.!?](?=[!-~])[^.!?。！？\n]*+)*+[.!?。！？]*+")
_UNDERLINE = re.compile(r"\r?\n={3,}\r?\n")
_TITLE_CHARS = 30
_MARKUP_CHARS = 600
_decode_json = json.JSONDecoder(strict=False).raw_decode


class Block(NamedTuple):
    form: Form
    start: int
    end: int
    label: str
    body: str
    """Without the markup and the label. It ends the block, unless that has a closing mark."""
    level: int = 0
    """Of a Markdown heading."""


def blocks_of(text: str) -> list[Block]:
    scanner = _Scanner(text)
    blocks = list(scanner.scan(0))
    rest = blocks[-1].end if blocks else len(text)
    if len(blocks) < MAX_BLOCKS or not _VISIBLE.search(text, rest):
        return blocks
    lines = text[max(rest, len(text) - _TAIL_CHARS) :].split("\n")[1:][-MAX_BLOCKS // 2 :]
    tail = len(text) - len("\n".join(lines))
    blocks += [Block("line", rest, tail, "", text[rest:tail]), *scanner.scan(tail)]
    return blocks


def sentences_of(text: str) -> list[tuple[int, str]]:
    """Each with its place. Of a long text, only the first ones."""
    found = islice(_SENTENCE.finditer(text, 0, _TAIL_CHARS), _MAX_SENTENCES)
    return [(each.start(), each[0]) for each in found]


def json_leaves(text: str) -> list[tuple[tuple[str, ...], str]]:
    """The strings of a JSON block, each with the keys that lead to it. A message's `role` is its last key."""
    leaves: list[tuple[tuple[str, ...], str]] = []
    waiting: list[tuple[tuple[str, ...], object]] = [((), _decode_json(text)[0])]
    for path, value in waiting:
        room = 2 * MAX_BLOCKS - len(waiting)
        if isinstance(value, str):
            leaves.append((path, value))
        elif isinstance(value, list) and room > 0:
            waiting += [(path, each) for each in value[-min(room, 16) :]]
        elif isinstance(value, dict):
            role = value.get("role")
            named = [
                ((*path, role if isinstance(role, str) else key), each)
                for key, each in value.items()
                if key != "role"
            ]
            waiting += named[: max(room, 0)]
    return leaves


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._failures = 0

    def scan(self, position: int) -> Iterator[Block]:
        for _ in range(MAX_BLOCKS):
            visible = _VISIBLE.search(self._text, position)
            if visible is None:
                return
            start = visible.start()
            end = self._text.find("\n", start)
            end = len(self._text) if end < 0 else end
            block = self._closed(start, end) if visible[0] in '<[`~"{-=*#【' else None
            block = block or self._open(start, end)
            position = block.end
            yield block

    def _closed(self, start: int, line_end: int) -> Block | None:
        text = self._text
        if self._failures >= _MAX_FAILURES:
            return None
        if text.startswith("<!--", start):
            return self._until("-->", "tag", start, start + len("<!--"), "system comment")
        if tag := _DOUBLE_TAG.match(text, start):
            return self._until(f"<</{tag[1]}>>", "tag", start, tag.end(), tag[1])
        if tag := _TAG.match(text, start):
            label = " ".join([tag[1] or tag[3], *_NAMING_ATTRIBUTE.findall(tag[2] or "")])
            if tag[0].endswith("/>"):
                return Block("tag", start, tag.end(), label, "")
            return self._until(f"</{tag[1]}>" if tag[1] else f"[/{tag[3]}]", "tag", start, tag.end(), label)
        if fence := _FENCE.match(text, start):
            block = self._until(fence[1], "fence", start, fence.end(), fence[2] or "")
            inside = block.body.removeprefix("json").lstrip() if block else ""
            is_json = self._json_end(inside, 0) == len(inside)
            return block._replace(form="json", label="", body=inside) if block and is_json else block
        if end := self._json_end(text, start):
            return Block("json", start, end, "", text[start:end])
        if begin := _BEGIN.match(text, start, min(line_end, start + _MARKUP_CHARS)):
            if closing := _END.search(text, line_end):
                body = text[line_end : closing.start()].strip()
                return Block("tag", start, closing.end(), begin[1] or begin[2], body)
            self._failures += 1
        return None

    def _json_end(self, text: str, start: int) -> int | None:
        try:
            return _decode_json(text, start)[1] if _JSON.match(text, start) else None
        except (ValueError, RecursionError):
            self._failures += 1
            return None

    def _until(self, closing: str, form: Form, start: int, inside: int, label: str) -> Block | None:
        end = self._text.find(closing, inside)
        if end < 0:
            self._failures += len(self._text) - inside > _TAIL_CHARS
            return None
        body = self._text[inside:end].strip()
        body = body[len("<![CDATA[") : -len("]]>")] if body.startswith("<![CDATA[") else body
        return Block(form, start, end + len(closing), label, body)

    def _open(self, start: int, end: int) -> Block:
        text = self._text
        line = text[start : min(end, start + _TAIL_CHARS)]
        if stamp := _STAMP.match(line, 0, _MARKUP_CHARS):
            return Block("stamp", start, start + stamp.end(), "", "")
        tag = _INLINE_TAG.search(line, 1) if "<" in line else None
        field = _INLINE_FIELD.search(line) if ":" in line or "：" in line else None
        end = min(start + tag.start() if tag else end, start + field.end() if field else end)
        line = text[start:end].rstrip()
        end = start + len(line)
        if len(line) < _MARKUP_CHARS:
            if _RULE.match(line):
                return Block("rule", start, end, "", "")
            if len(line) <= _TITLE_CHARS and _UNDERLINE.match(text, end):
                return Block("heading", start, end, line, "")
            if found := _HEADING.match(line):
                label = found["a"] or found["b"] or found["c"] or found["d"] or found["e"]
                return Block("heading", start, end, label.strip("*: "), "", len(found["level"] or ""))
        if found := _FIELD.match(line):
            label = found["a"] or found["b"] or found["c"]
            body = "" if line[found.end() :] in ("|", "|-", ">") else line[found.end() :]
            return Block("field", start, end, label, body, len(found["level"] or ""))
        return Block("line", start, end, "", line)
