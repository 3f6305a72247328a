"""Makes `config.yaml` and `models.yaml` from a LiteLLM config, and says what they lack."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from turnout.config.catalog import AUTO, MAX_DEPLOYMENTS, MAX_MODELS
from turnout.domain.errors import ConfigError
from turnout_lab.from_litellm.deployments import Carried, Entry, carry
from turnout_lab.from_litellm.models import model_of
from turnout_lab.from_litellm.names import Names, filled_in, narrowest, own_name
from turnout_lab.from_litellm.source import Block, NotCarried, Remark, read_files
from turnout_lab.from_litellm.variables import Variables

_TIMEOUTS = {"request_timeout": "answer_sec", "timeout": "answer_sec", "stream_timeout": "first_token_sec"}


class Imported(NamedTuple):
    sources: list[Path]
    settings: dict[str, Any]
    models: list[dict[str, Any]]
    variables: dict[str, str | None]
    """Each that the files need. One that is new has the setting from which to copy its value."""
    not_carried: list[Remark]
    notes: list[str]
    """What was carried, but works differently."""


def convert(path: Path, also: Sequence[str] = ()) -> Imported:
    """`also` are names that programs ask for, and that only a wildcard serves. Raises `ConfigError`."""
    files = read_files(path)
    tops = list(files.values())
    conversion = _Conversion(tops)
    if not conversion.entries:
        raise ConfigError(f"{path}: has no model_list; give the config file of a LiteLLM proxy")
    conversion.carry_models(also)
    models, settings = conversion.models(), conversion.settings()
    left = list(dict.fromkeys(remark for top in tops for remark in top.left()))
    if not conversion.chat_names():
        reasons = "".join(f"\n  {remark.setting}: {remark.text}" for remark in left)
        raise ConfigError(f"{path}: no chat model could be carried over{reasons}")
    needed = re.findall(r"(?:\$\{|'api_key_env': ')(\w+)", str([models, settings]))
    variables = {name: conversion.variables.moved.get(name) for name in needed}
    return Imported(list(files), settings, models, variables, left, list(conversion.notes()))


class _Conversion:
    def __init__(self, tops: Sequence[Block]) -> None:
        self.variables = Variables(str([top.peek(key) for top in tops for key in top]))
        # Where two say the same thing, the later one wins.
        self._sections = [top.block(name) for name in ("litellm_settings", "router_settings") for top in tops]
        self._general = [top.block("general_settings") for top in tops]
        self._groups: dict[str, list[Carried]] = {}
        self._names = Names(self._sections, self._groups)
        self._by_entra = any(block.take("enable_azure_ad_token_refresh") for block in self._sections)
        self.entries = [
            Entry(whole, whole.block("litellm_params"), whole.block("model_info"))
            for top in tops
            for whole in top.blocks("model_list")
        ]
        self._apply_shared_params(tops)
        for block in (top.block("environment_variables") for top in tops):
            for name in block:
                block.leave(name, "if Turnout needs it, export it where Turnout runs")

    def carry_models(self, also: Sequence[str]) -> None:
        passing: list[tuple[Entry, str, str]] = []
        for entry in self.entries:
            name, model = _required(entry.whole, "model_name"), _required(entry.params, "model")
            if "*" in name and "*" in model:
                passing.append((entry, name, model))
            else:
                self._carry(entry, name, model)
        patterns = [pattern for _, pattern, _ in passing]
        for name in dict.fromkeys([*also, *self._names.mentioned()]):
            served_by = narrowest(name, [*self._groups, *patterns]) if name not in self._groups else name
            if name in also and served_by is None:
                raise ConfigError(f"--model {name}: no wildcard of model_list matches it")
            for entry, pattern, model in passing:
                if pattern == served_by:
                    self._carry(entry, name, filled_in(model, pattern, name))
        for entry, pattern, _ in passing:
            reason = f"{pattern} passes any name on; list those that your programs use with --model NAME"
            if any(each.entry is entry for group in self._groups.values() for each in group):
                entry.whole.leave("model_name", reason)
            else:
                entry.whole.leave_whole(reason)

    def models(self) -> list[dict[str, Any]]:
        chains = self._names.fallbacks(self.chat_names())
        return [
            model_of(own_name(name), group) | ({"fallbacks": chains[name]} if chains.get(name) else {})
            for name, group in self._groups.items()
        ]

    def settings(self) -> dict[str, Any]:
        priced = [name for name in self.chat_names() if self._is_priced(name)]
        routing = {
            "models": list(map(own_name, priced)) if len(priced) < len(self.chat_names()) else None,
            "aliases": self._names.aliases(),
        }
        timeouts = {
            ours: seconds
            for block in self._sections
            for theirs, ours in _TIMEOUTS.items()
            if (seconds := block.number(theirs))
        }
        auth = {}
        for block in self._general:
            if key := block.text("master_key"):
                name = self.variables.holding(key, block.place("master_key"), "LITELLM_MASTER_KEY")
                auth["api_keys"] = [{"name": "master", "key": f"${{{name}}}"}]
        settings = {
            "routing": {key: value for key, value in routing.items() if value},
            "timeouts": timeouts,
            "auth": auth,
        }
        return {"models_config_path": "models.yaml"} | {key: part for key, part in settings.items() if part}

    def chat_names(self) -> list[str]:
        return [name for name, group in self._groups.items() if group[0].served.mode != "embedding"]

    def notes(self) -> Iterator[str]:
        for name, group in self._groups.items():
            if not self._is_priced(name):
                yield (
                    f"{name} has a deployment with no known price, which is written as 0. Write its prices"
                    + (
                        ", and have it in routing.models if that is set."
                        if name in self.chat_names()
                        else "."
                    )
                )
            if group[0].params:
                yield f"{name}: params replace a request's own values, where LiteLLM let the request win."
        if AUTO in self._names.aliases():
            yield f"The name {AUTO} is kept as an alias. Remove that to let Turnout choose."
        if any(block.peek("master_key") for block in self._general):
            yield "The master key calls models, and no more. For the admin API, set auth.admin_token."

    def _carry(self, entry: Entry, name: str, model: str) -> None:
        group = self._groups.get(name, [])
        try:
            if len(group) >= MAX_DEPLOYMENTS or (not group and len(self._groups) >= MAX_MODELS):
                raise NotCarried(f"Turnout takes {MAX_MODELS} models, of {MAX_DEPLOYMENTS} deployments each")
            if own_name(name) in map(own_name, self._groups.keys() - {name}):
                raise NotCarried(f"it would be named {own_name(name)}, as another model is; rename one")
            carried = carry(entry, own_name(name), model, self.variables, signs_in_to_azure=self._by_entra)
            if group and (group[0].served.mode == "embedding") != (carried.served.mode == "embedding"):
                raise NotCarried("a chat model and an embedding model cannot share a name")
        except NotCarried as why:
            entry.whole.leave_whole(f"{name}: {why}")
        else:
            self._groups[name] = [*group, carried]

    def _apply_shared_params(self, tops: Sequence[Block]) -> None:
        credentials = {}
        for each in (each for top in tops for each in top.blocks("credential_list")):
            each.take("credential_info")
            credentials[each.text("credential_name")] = each.block("credential_values")
        defaults = [block.block("default_litellm_params") for block in reversed(self._sections)]
        for _, params, _ in self.entries:
            if (name := params.text("litellm_credential_name")) and name not in credentials:
                params.leave("litellm_credential_name", "credential_list does not have it; set it up by hand")
            for block in (*([credentials[name]] if name and name in credentials else []), *defaults):
                params.add_defaults(block)

    def _is_priced(self, name: str) -> bool:
        return all(each.is_priced for each in self._groups[name])


def _required(block: Block, key: str) -> str:
    if not (text := block.text(key)):
        raise block.error(key, problem="is required")
    return text
