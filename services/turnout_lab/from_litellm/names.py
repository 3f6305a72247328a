"""The names that programs ask LiteLLM for: its aliases, its wildcards and its fallbacks."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from turnout.config.catalog import AUTO
from turnout_lab.from_litellm.source import Block

_KINDS = ("fallbacks", "context_window_fallbacks")


class _Fallbacks(NamedTuple):
    block: Block
    key: str
    kind: str
    name: str
    """`*` is every model that has none of its own."""
    to: list[str]


class Names:
    def __init__(self, sections: Sequence[Block], carried: Collection[str]) -> None:
        """Later `sections` win. `carried` is each `model_name` that has become a model, and may grow."""
        self._carried = carried
        maps = [each.block(key) for each in sections for key in ("model_alias_map", "model_group_alias")]
        self._places = {alias: block for block in maps for alias in block}
        self._aliases = {alias: _name_in(block.take(alias)) for block in maps for alias in block}
        self._fallbacks = [each for section in reversed(sections) for each in _fallbacks_in(section)]

    def mentioned(self) -> list[str]:
        names = [*self._aliases, *(name for each in self._fallbacks for name in (each.name, *each.to))]
        return [self._aliases.get(name, name) for name in names if "*" not in name]

    def aliases(self) -> dict[str, str]:
        """As `routing.aliases`, where the first pattern that matches wins."""
        aliases = {name: own_name(name) for name in sorted(self._carried, key=len, reverse=True)}
        for alias, block in self._places.items():
            if name := self._model_for(alias):
                aliases[alias] = own_name(name)
            else:
                block.leave(alias, "its model was not carried over")
        return {alias: name for alias, name in aliases.items() if alias != name}

    def fallbacks(self, chat: Collection[str]) -> dict[str, list[str]]:
        """For each chat model, its own or else those for all, and then those for a long prompt."""
        found: dict[tuple[str, str | None], list[str]] = {}
        for block, key, kind, name, to in self._fallbacks:
            if lost := [each for each in (name, *to) if each != "*" and self._model_for(each) not in chat]:
                block.leave(key, f"no chat model was carried over for {', '.join(lost)}")
            models = [model for model in map(self._model_for, to) if model and model in chat]
            found.setdefault((kind, name if name == "*" else self._model_for(name)), models)
        chains = {}
        for name in chat:
            wanted = [each for kind in _KINDS for each in found.get((kind, name), found.get((kind, "*"), []))]
            chains[name] = [own_name(each) for each in dict.fromkeys(wanted) if each != name]
        return chains

    def _model_for(self, name: str) -> str | None:
        name = self._aliases.get(name, name)
        return name if name in self._carried else narrowest(name, self._carried)


def own_name(name: str) -> str:
    """One that a model may have. An alias then leads to it from the name in LiteLLM."""
    if name.partition(":")[0] == AUTO:
        return f"litellm-{name}"
    return name.replace("*", "any").encode("ascii", "backslashreplace").decode().replace("\\", "-")


def narrowest(name: str, patterns: Collection[str]) -> str | None:
    return max((each for each in patterns if _match(each, name)), key=len, default=None)


def filled_in(model: str, pattern: str, name: str) -> str:
    """`model`, with each `*` standing for what the one in `pattern` matches of `name`."""
    found = _match(pattern, name)
    for part in found.groups() if found else ():
        model = model.replace("*", part, 1)
    return model


def _match(pattern: str, name: str) -> re.Match[str] | None:
    return re.fullmatch("(.*)".join(map(re.escape, pattern.split("*"))), name)


def _fallbacks_in(section: Block) -> Iterator[_Fallbacks]:
    for kind in _KINDS:
        for block in section.blocks(kind):
            for name in block:
                yield _Fallbacks(block, name, kind, name, _names_in(block.take(name)))
    if names := _names_in(section.take("default_fallbacks")):
        yield _Fallbacks(section, "default_fallbacks", "fallbacks", "*", names)


def _name_in(value: object) -> str:
    return str(value.get("model") if isinstance(value, dict) else value)


def _names_in(value: object) -> list[str]:
    return [_name_in(each) for each in (value if isinstance(value, list) else [value]) if each]
