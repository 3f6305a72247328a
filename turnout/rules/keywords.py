"""Finds keywords as whole words in scripts that use spaces, and anywhere in those that do not."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: their words run on, or take endings with no space.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_LETTER = f"[^\\W_{_UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+")
_PIECE = re.compile(r".{1,65536}\S*", re.DOTALL)
_SIGNS_AS_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


class Text:
    """A message, prepared at most once however many rules read it."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def folded(self) -> str:
        return _folded(self._text)

    @cached_property
    def words(self) -> set[str]:
        # Piece by piece, and each distinct run once: a list of all the words would dwarf a long text.
        runs: set[str] = set()
        for piece in _PIECE.finditer(self.folded):
            runs.update(piece[0].encode(errors="replace").translate(_SIGNS_AS_SPACES).decode().split())
        return runs if self.folded.isascii() else set(_WORD.findall(" ".join(runs)))


class Keywords:
    def __init__(self, keywords: Iterable[str]) -> None:
        folded = {_folded(keyword) for keyword in keywords}
        self._words = frozenset(filter(_WORD.fullmatch, folded))
        self._phrases = [_Phrase(phrase) for phrase in folded - self._words if phrase.split()]
        self.telling_words = self._words.union(
            max(each.words, key=len) for each in self._phrases if each.words
        )
        self.telling_parts = frozenset(each.parts[0] for each in self._phrases if not each.words)
        """A text with a keyword has one of those words, or one of these parts anywhere in it."""

    def any_in(self, text: Text) -> bool:
        if self._words and not self._words.isdisjoint(text.words):
            return True
        return any(phrase.is_in(text) for phrase in self._phrases)


class _Phrase:
    def __init__(self, phrase: str) -> None:
        self.parts = phrase.split()
        self.words = frozenset(_WORD.findall(phrase))

    def is_in(self, text: Text) -> bool:
        if self.words and not self.words <= text.words:
            return False
        return self.parts[0] in text.folded and self._pattern.search(text.folded) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        before = f"(?<!{_LETTER})" if _WORD.match(self.parts[0]) else ""
        after = f"(?!{_LETTER})" if _WORD.match(self.parts[-1][-1]) else ""
        return re.compile(before + r"\s+".join(map(re.escape, self.parts)) + after)
