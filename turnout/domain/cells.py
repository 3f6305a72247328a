"""How episodes are told apart for learning: by their kind, and within it by their part."""

from bisect import bisect
from typing import NamedTuple, Self

from turnout.domain.events import Situation
from turnout.domain.names import label_key

LEAN_STEPS = 0.02, 0.06
"""Past each of these, in either direction, an episode's lean puts it in a part of its own."""
TOOLS = "t"


class Kind(NamedTuple):
    """Episodes that share a suggestion, and either an operator's rule or an intent and a call site."""

    label: str
    """The rule's id, or the intent, which holds no space, and then the site after one."""
    suggested_model: str = ""
    suggested_by: str = ""

    @classmethod
    def of(cls, situation: Situation) -> Self:
        if situation.suggested_by == "rule":
            return cls(situation.rule_id or "", situation.suggested_model or "", "rule")
        label = f"{label_key(situation.intent)} {situation.site}".rstrip(" ")
        return cls(label, situation.suggested_model or "", situation.suggested_by or "")

    @property
    def by_rule(self) -> bool:
        return self.suggested_by == "rule"

    @property
    def intent(self) -> str:
        return "" if self.by_rule else self.label.partition(" ")[0]

    @property
    def site(self) -> str:
        return "" if self.by_rule else self.label.partition(" ")[2]

    def __str__(self) -> str:
        if self.by_rule:
            return f"rule {self.label}"
        return f"intent {self.intent}" + f" at call site {self.site}" * bool(self.site)


UNSEEN, UNSEEN_PART = Kind(""), "/8//"
"""It has no evidence, and stands for any kind that has not been seen yet."""


def part_of(situation: Situation) -> str:
    """Such as `t/11//+`: with tools or not, doublings of the prompt and of a rule's message, and the lean."""
    length = situation.prompt_chars.bit_length() if situation.suggested_by == "rule" else ""
    return f"{TOOLS * situation.tools}/{situation.input_tokens.bit_length()}/{length}/{_lean_of(situation)}"


def _lean_of(situation: Situation) -> str:
    """The end of its part."""
    return ("+" if situation.lean > 0 else "-") * bisect(LEAN_STEPS, abs(situation.lean))


def side_of(situation: Situation) -> str:
    """`harder` or `easier` if its words say that cheaper models do worse or better than usual."""
    return side_of_part(_lean_of(situation))


def side_of_part(part: str) -> str:
    return {"-": "harder", "+": "easier"}.get(part[-1:], "")


def tools_of(part: str) -> str:
    return part.partition("/")[0]


def doublings_of(part: str) -> int:
    """Of the prompt's tokens."""
    return int(part.split("/")[1] or 0)


def typical_input_tokens(part: str) -> int:
    return (3 << doublings_of(part)) // 4
