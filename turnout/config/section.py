"""The base of every mapping that users write, and the field types that they share."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from turnout.domain.names import likely_mend

_WIDE_COMMAS = "\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}"


class Section(BaseModel):
    """A mapping that refuses unknown keys, and reads a key with no value as left out."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                home = cls._section_with(key)
                mend = f"it belongs under {home}" if home else likely_mend(str(key), known)
                context = {"key": str(key), "mend": mend}
                raise PydanticCustomError("unknown_key", "unknown key; {mend}", context)
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def _section_with(cls, key: str) -> str | None:
        homes = [
            name
            for name, field in cls.model_fields.items()
            if key in getattr(field.annotation, "model_fields", ())
        ]
        return " or ".join(homes) or None


def _listed(value: Any) -> Any:
    """Names that were meant as several must not be read as one, which nothing would match."""
    if isinstance(value, str) and "," in value:
        raise ValueError("write several as a list in brackets: [one, two]")
    names = [value] if isinstance(value, str | int | float) else value
    if isinstance(names, list) and any(mark in str(name) for name in names for mark in _WIDE_COMMAS):
        raise ValueError("holds a full-width comma; separate the entries with a plain one")
    return names


def not_a_percentage(value: Any) -> Any:
    """Refuses `95` where a share is wanted, and says how to write it."""
    if re.fullmatch(r"\d{1,3}(\.\d+)?", str(value)) and 1 < (percent := float(value)) <= 100:
        raise ValueError(f"should be less than or equal to 1; for {percent:g}%, write {percent / 100:g}")
    return value


def _fit_for_an_application(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,47}", name):
        raise ValueError(f"{name!r} should be up to 48 letters, digits, dots, dashes and underscores")
    return name


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=128, pattern=r"^[^\x00-\x1f\x7f]+$"),
]
ApplicationName = Annotated[Name, AfterValidator(_fit_for_an_application)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed), Field(max_length=500)]
"""A list of names, or one name without the brackets."""
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(not_a_percentage)]
BudgetUsd = Annotated[float, Field(ge=0, le=1e12)]
BudgetPeriod = Annotated[Literal["day", "month"], BeforeValidator(lambda text: str(text).lower())]
"""A calendar day or month in UTC."""
Seconds = Annotated[float, Field(gt=0)]
RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that is read relative to the file that names it. A default needs `validate_default`."""

SomeNames = Annotated[Names, Field(min_length=1)]
