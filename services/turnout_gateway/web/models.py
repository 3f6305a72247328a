"""The models that a key may ask for."""

from typing import Annotated, Literal

import msgspec
from fastapi import Depends

from turnout.config.auth import ApiKey
from turnout.routing.target import unknown_model, usable_names
from turnout_gateway.web.credentials import API_KEY
from turnout_gateway.web.parts import TheConfig
from turnout_gateway.web.typed import typed_router

router = typed_router()


class ListedModel(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "turnout"
    type: Literal["model"] = "model"
    display_name: str
    created_at: str = "1970-01-01T00:00:00Z"


class ModelList(msgspec.Struct, frozen=True, kw_only=True):
    object: Literal["list"] = "list"
    data: list[ListedModel]
    has_more: bool = False
    first_id: str
    last_id: str


async def _usable_names(key: Annotated[ApiKey | None, API_KEY], config: TheConfig) -> list[str]:
    return usable_names(config, key.application, key.models) if key else usable_names(config, None, None)


UsableNames = Annotated[list[str], Depends(_usable_names)]


@router.get("/v1/models")
@router.get("/models", include_in_schema=False)
@router.get("/openai/models", include_in_schema=False)
@router.get("/openai/v1/models", include_in_schema=False)
async def list_models(names: UsableNames) -> ModelList:
    """`auto`, and the applications, models and aliases that the key may use. Both official SDKs read it."""
    models = [ListedModel(id=name, display_name=name) for name in names]
    return ModelList(data=models, first_id=names[0], last_id=names[-1])


@router.get("/v1/models/{name:path}")
async def get_model(name: str, names: UsableNames) -> ListedModel:
    if name not in names:
        raise unknown_model(name, names)
    return ListedModel(id=name, display_name=name)
