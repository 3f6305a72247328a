"""The `semantics` section of `config.yaml`."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, ValidationInfo, field_validator, model_validator

from turnout.config.section import Name, Section, Share
from turnout.domain.names import label_key

HASHED_NGRAMS = "hashed-ngrams"
MAX_INTENTS = 200
MAX_EXAMPLES = 3000
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)

Example = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class DeclaredNeeds(Section):
    """A need that is left out is read from each request's text."""

    reasoning: Share | None = None
    knowledge: Share | None = None
    generation: Share | None = None
    realtime: Share | None = None


class OwnIntent(Section):
    name: Name
    examples: Annotated[tuple[Example, ...], Field(max_length=MAX_EXAMPLES)] = ()
    """With none, only the `X-User-Intent` header gives a request this intent."""
    needs: DeclaredNeeds = DeclaredNeeds()


class SemanticSettings(Section):
    encoder: Annotated[str, StringConstraints(strip_whitespace=True)] = HASHED_NGRAMS
    """Or a Sentence-BERT model with ONNX weights: a folder, or its name on the Hugging Face hub."""
    intents: Annotated[tuple[OwnIntent, ...], Field(max_length=MAX_INTENTS)] = ()
    classifier_model: Name | None = None
    """A light catalogue model to ask for a request's needs."""
    classifier_timeout_sec: Annotated[float, Field(gt=0, le=30)] = 1.5

    @field_validator("encoder")
    @classmethod
    def _folder_or_hub_name(cls, encoder: str, info: ValidationInfo) -> str:
        if encoder == HASHED_NGRAMS:
            return encoder
        folder: Path = (info.context or {}).get("folder", Path()) / Path(encoder).expanduser()
        if encoder and folder.is_dir():
            return str(folder.resolve())
        if not _HUB_NAME.fullmatch(encoder):
            raise ValueError(
                f"should be {HASHED_NGRAMS}, a folder that exists, or a hub name such as owner/model"
            )
        return encoder

    @model_validator(mode="after")
    def _distinct_and_bounded(self) -> Self:
        keys = [label_key(intent.name) for intent in self.intents]
        for intent, key in zip(self.intents, keys, strict=True):
            if keys.count(key) > 1:
                raise ValueError(f"two intents are named {intent.name!r}")
        if (count := sum(len(intent.examples) for intent in self.intents)) > MAX_EXAMPLES:
            raise ValueError(f"the intents have {count} examples in all, and the limit is {MAX_EXAMPLES}")
        return self
