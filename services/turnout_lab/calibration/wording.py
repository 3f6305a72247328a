"""How models word their answers: markup, announcements and denials."""

import re
import unicodedata

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。\n]")
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bnever|\brather than|\binstead of|\bfar from|不 ?是|并 ?非)(?: be| a| an| the| in)? ?$"
)
_ANNOUNCEMENT = re.compile(
    r"(?:(?<!find the )(?<!get the )(?<!\bto )\b(?:answer|(?:correct|best|right) (?:option|choice))"
    r"(?: to [^.\n]{1,80}?)?(?:[\"']? ?[:=]| [-–—] | (?:is|would be|should be)\b(?! ?(?:not\b|n't))| ?\n)"
    r"|####(?= ?-?[\d,.]+ ?$)|答案[应该]{0,2}[是为:]|(?:故|应|应该)选择?)[\s:]*(?=(?P<said>[^\n]+))",
    re.IGNORECASE,
)
_BOXED = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_MARKUP = (
    (re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}"), r"\1/\2"),
    (re.compile(r"\\(?:text\w*|math\w+)\{([^{}]*)\}"), r"\1"),
    (re.compile(r"\{,\}|(?<=\d)\\,(?=\d{3})|(?<=\d) (?=\d{3}\b)"), ","),
    (re.compile(r"(?<=\d)\*(?=\d)|(?<= )\*(?= )|\\times|\\cdot"), "×"),
    (re.compile(r"\\[()\[\]!]|\\(?=[$%])|[*`$]"), ""),
)


def plain(text: str) -> str:
    """Without Markdown, LaTeX, or full-width and other variant characters."""
    text = unicodedata.normalize("NFKC", text.replace("²", "^2").replace("³", "^3"))
    text = text.replace("−", "-").replace("⁄", "/").replace("’", "'")
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return text.strip()


def announced(answer: str) -> str | None:
    """The rest of the line on which the model last gave its answer in so many words."""
    if boxed := _BOXED.findall(answer):
        return plain(boxed[-1])
    said = [found["said"] for found in _ANNOUNCEMENT.finditer(plain(answer))]
    return said[-1] if said else None


def is_denied(before: str) -> bool:
    """Whether what comes after this text is denied by it."""
    return _NEGATION.search(before[-24:].casefold()) is not None
