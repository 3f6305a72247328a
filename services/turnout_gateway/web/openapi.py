"""Completes FastAPI's OpenAPI document with what it cannot read: typed routes' bodies and answers."""

from collections.abc import Iterator, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec
from fastapi import Response
from fastapi.dependencies.models import Dependant
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from turnout_gateway.web.errors import Error
from turnout_gateway.web.typed import JSON, Dumped, RawBody

Schema = dict[str, Any]

_COMPONENTS = "#/components/schemas/"
_ERRORS = {
    "4XX": "Refused. The message names the cause, and nothing changed.",
    "5XX": "A provider or the event log failed.",
}


def document(title: str, version: str, routes: Sequence[APIRoute]) -> Schema:
    spec, schemas = get_openapi(title=title, version=version, routes=routes), _Schemas()
    for route in routes:
        for method in route.methods or () if route.include_in_schema else ():
            _describe(route, spec["paths"][route.path_format][method.lower()], schemas)
    spec["components"]["schemas"] = schemas.fill()
    return spec


class _Schemas:
    """Hands out schemas that are filled in later, because msgspec tells namesakes apart only in one pass."""

    def __init__(self) -> None:
        self._wanted: list[tuple[object, Schema]] = []
        self._models: dict[type[BaseModel], None] = {}

    def of(self, kinds: Sequence[object]) -> Schema:
        """For a value that is of any one of `kinds`."""
        wanted: list[tuple[object, Schema]] = [(kind, {}) for kind in kinds]
        self._wanted += wanted
        return wanted[0][1] if len(wanted) == 1 else {"anyOf": [schema for _, schema in wanted]}

    def fill(self) -> dict[str, Schema]:
        """Returns the components that the schemas refer to."""
        found, structs = msgspec.json.schema_components(
            [kind for kind, _ in self._wanted], schema_hook=self._refer, ref_template=_COMPONENTS + "{name}"
        )
        for (_, schema), content in zip(self._wanted, found, strict=True):
            schema.update(content)
        _, models = models_json_schema(
            [(model, "validation") for model in self._models], ref_template=_COMPONENTS + "{model}"
        )
        components: dict[str, Schema] = structs | models["$defs"]
        assert len(components) == len(structs) + len(models["$defs"]), "a struct and a model share a name"
        return components

    def _refer(self, kind: type) -> Schema:
        model = kind.shape if issubclass(kind, Dumped) else kind
        assert issubclass(model, BaseModel), f"{kind} has no schema"
        self._models[model] = None
        return {"$ref": _COMPONENTS + model.__name__}


def _describe(route: APIRoute, operation: Schema, schemas: _Schemas) -> None:
    operation.setdefault("security", [])
    for parameter in operation.get("parameters", ()):
        if options := parameter["schema"].pop("anyOf", None):  # a query cannot say null
            parameter["schema"].update(options[0])
    for body in _bodies(route.dependant):
        taken = {"schema": schemas.of(_members(body.shape))}
        operation["requestBody"] = {"required": True, "content": dict.fromkeys(body.media_types, taken)}
    responses = operation["responses"]
    responses.pop("422", None)  # FastAPI's own; Turnout answers 400
    for status in responses.keys() - {"204"}:
        responses[status]["content"] = _answers(route, schemas)
    for status, meaning in _ERRORS.items():
        responses[status] = {"description": meaning, "content": {JSON: {"schema": schemas.of([Error])}}}


def _answers(route: APIRoute, schemas: _Schemas) -> Schema:
    """By media type. A `Response` is text, unless its class has a `shape`."""
    kinds: dict[str, list[object]] = {}
    for kind in _members(get_type_hints(route.endpoint, include_extras=True)["return"]):
        if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Response):
            assert kind.media_type, f"{route.path} does not say what it answers with"
            kinds[kind.media_type] = [getattr(kind, "shape", str)]
        else:
            kinds.setdefault(JSON, []).append(kind)
    return {media_type: {"schema": schemas.of(members)} for media_type, members in kinds.items()}


def _bodies(dependant: Dependant) -> Iterator[RawBody]:
    if isinstance(dependant.call, RawBody):
        yield dependant.call
    for dependency in dependant.dependencies:
        yield from _bodies(dependency)


def _members(kind: object) -> Sequence[object]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
