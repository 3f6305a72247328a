"""A load scenario: a file, or a name such as `refund-spike-300`."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from turnout.config.document import Document
from turnout.config.section import Name, Section
from turnout.domain.errors import ConfigError
from turnout.domain.names import label_key

EVERY_INTENT = ("all", "traffic")
MAX_DURATION_SEC = 366 * 86400
_SPIKE = re.compile(r"(.+)-spike-(\d+(?:\.\d+)?)%?")
_PART = r"(\d+(?:\.\d+)?)\s*(d|h|min|m|sec|s)"
_UNIT_SEC = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _without_sign(given: Any) -> Any:
    return given.strip().removesuffix("%") if isinstance(given, str) else given


Tokens = Annotated[int, Field(ge=0, le=2_000_000)]


class Spike(Section):
    intent: Name
    """Matches every intent whose name contains it. `all` matches all traffic."""
    rise_percent: Annotated[float, Field(ge=-100, le=1_000_000), BeforeValidator(_without_sign)]

    def matches(self, intent: str) -> bool:
        return label_key(self.intent) in EVERY_INTENT or label_key(self.intent) in label_key(intent)


class AssumedTraffic(Section):
    intent: Name
    weight: Annotated[float, Field(gt=0, le=1e12)] = 1
    """Its part of the traffic, relative to the others' weights."""
    input_tokens: Tokens = 500
    output_tokens: Tokens = 250
    prompt: Annotated[str, Field(max_length=100_000)] = ""
    """A typical message, for the rules and the classifier to read."""


class Scenario(Section):
    name: Name | None = None
    requests_per_sec: Annotated[float, Field(gt=0, le=10_000_000)] | None = None
    """Before the spikes. Unset, the rate of the busiest observed hour."""
    spikes: Annotated[tuple[Spike, ...], Field(max_length=20)] = ()
    traffic: Annotated[tuple[AssumedTraffic, ...], Field(max_length=200)] = ()
    """Takes the place of the observed traffic."""


def read_scenario(name_or_path: str) -> Scenario:
    path = Path(name_or_path).expanduser()
    name = name_or_path.strip().casefold()
    if path.is_file() or path.suffix.lower() in (".yaml", ".yml", ".json"):
        scenario = Document.read(path).validate(Scenario)
        return scenario if scenario.name else scenario.model_copy(update={"name": path.name})
    if name == "steady":
        return Scenario(name=name)
    if spike := _SPIKE.fullmatch(name):
        written = {"name": name, "spikes": [{"intent": spike[1], "rise_percent": spike[2]}]}
        return Document("scenario", written).validate(Scenario)
    raise ConfigError(
        f"no scenario or file is named {name_or_path!r}; give a YAML file, steady, "
        "or INTENT-spike-PERCENT such as refund-spike-300 or all-spike-100"
    )


def read_duration_sec(text: str) -> float:
    """Reads `300s`, `5m`, `1h30m`, `2d`, or a number of seconds."""
    written = text.strip().lower()
    written += "s" if re.fullmatch(r"[\d.]+", written) else ""
    if not re.fullmatch(rf"(?:{_PART}\s*)+", written):
        raise ConfigError(f"the duration {text!r} should read like 300s, 5m, 1h30m or 2d")
    seconds: float = sum(float(number) * _UNIT_SEC[unit[0]] for number, unit in re.findall(_PART, written))
    if not 0 < seconds <= MAX_DURATION_SEC:
        raise ConfigError(f"the duration {text!r} should be above zero, and at most a year")
    return seconds
