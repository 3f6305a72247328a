"""The OpenAPI document. Routes read and write raw bytes, so their bodies are described here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from turnout.config.rules import MAX_RULES, Rule
from turnout.feedback.intake import MAX_BATCH, Feedback
from turnout.reports.cost_report import CostReport
from turnout.reports.ledger import Ledger
from turnout.reports.routing_report import RoutingReport
from turnout.reports.shadow_report import ShadowReport
from turnout_gateway.admin import openapi_shapes as shapes
from turnout_gateway.admin.history import Version
from turnout_gateway.admin.openapi_shapes import Schema, listed, named
from turnout_gateway.admin.operations import Reloaded
from turnout_gateway.admin.status import Evidence, Status
from turnout_gateway.admin.steering import (
    ModeRequest,
    Override,
    OverrideRequest,
    PolicyState,
    RecordedChange,
    RollbackRequest,
)
from turnout_gateway.admin.warm_start import WarmStarted

JSON = "application/json"
_REFERENCE = "#/components/schemas/{}"
_WRITTEN = (Rule, OverrideRequest, RollbackRequest, ModeRequest)
_ANSWERED = (
    *(Status, Evidence, Reloaded, Version, PolicyState, Override, RecordedChange),
    *(CostReport, RoutingReport, ShadowReport, Ledger, WarmStarted, Feedback),
)
_TEXT: Schema = {"type": "string"}


class _Bodies(NamedTuple):
    answer: Schema | None = None
    request: Schema | None = None
    other_answers: Mapping[str, Schema] = {}
    """By media type."""
    other_statuses: tuple[int, ...] = ()


_RULE, _RULES = named("Rule"), listed(named("Rule"), maxItems=MAX_RULES)
_SHOWN_RULE = named("ListedRule")
_FEEDBACK = {"anyOf": [named("Feedback"), listed(named("Feedback"), maxItems=MAX_BATCH)]}
_STREAM = {"text/event-stream": shapes.EVENT}
_BODIES = {
    "get /healthz": _Bodies(shapes.PROBE),
    "get /readyz": _Bodies(shapes.PROBE, other_statuses=(503,)),
    "get /v1/models": _Bodies(shapes.MODELS),
    "get /v1/models/{name}": _Bodies(shapes.MODEL),
    "post /v1/chat/completions": _Bodies(shapes.CHAT_ANSWER, shapes.CHAT, _STREAM),
    "post /v1/responses": _Bodies(shapes.RESPONSES_ANSWER, shapes.RESPONSES, _STREAM),
    "post /v1/messages": _Bodies(shapes.MESSAGES_ANSWER, shapes.MESSAGES, _STREAM),
    "post /v1/messages/count_tokens": _Bodies(
        {"type": "object", "properties": {"input_tokens": {"type": "integer"}}},
        shapes.MESSAGES | {"required": ["model", "messages"]},
    ),
    "post /v1/embeddings": _Bodies(shapes.EMBEDDINGS_ANSWER, shapes.EMBEDDINGS),
    "post /api/v1/route": _Bodies(shapes.ROUTE, shapes.CHAT | {"required": ["messages"]}),
    "post /feedback": _Bodies(shapes.ACCEPTED, _FEEDBACK),
    "get /feedback/schema.json": _Bodies({"type": "object"}),
    "post /feedback/mixpanel": _Bodies(shapes.ACCEPTED, {"type": ["object", "array"]}),
    "get /api/v1/traces/{trace_id}": _Bodies(shapes.TRACE),
    "get /api/v1/rules": _Bodies(listed(_SHOWN_RULE)),
    "post /api/v1/rules": _Bodies({"anyOf": [_SHOWN_RULE, listed(_SHOWN_RULE)]}, {"anyOf": [_RULE, _RULES]}),
    "get /api/v1/rules/stats": _Bodies(listed(shapes.RULE_STATS)),
    "get /api/v1/rules/{rule_id}": _Bodies(_SHOWN_RULE),
    "put /api/v1/rules/{rule_id}": _Bodies(_SHOWN_RULE, _RULE, other_statuses=(201,)),
    "delete /api/v1/rules/{rule_id}": _Bodies(),
    "post /reload": _Bodies(named("Reloaded")),
    "post /api/v1/rules/reload": _Bodies(named("Reloaded")),
    "get /api/v1/intent/override": _Bodies(listed(named("Override"))),
    "post /api/v1/intent/override": _Bodies(named("Override"), named("OverrideRequest")),
    "delete /api/v1/intent/override/{intent}": _Bodies(),
    "get /api/v1/policy/versions": _Bodies(listed(named("Version"))),
    "post /api/v1/policy/rollback": _Bodies(named("PolicyState"), named("RollbackRequest")),
    "post /api/v1/policy/mode": _Bodies(named("PolicyState"), named("ModeRequest")),
    "post /api/v1/warm-start": _Bodies(named("WarmStarted")),
    "delete /api/v1/warm-start/{source}": _Bodies(),
    "get /api/v1/changes": _Bodies(listed(named("RecordedChange"))),
    "get /api/v1/evolution/status": _Bodies(named("Status")),
    "get /api/v1/evidence": _Bodies(named("Evidence")),
    "get /api/v1/config": _Bodies(shapes.CONFIG),
    "get /reports/daily-cost-breakdown.md": _Bodies(other_answers={"text/markdown": _TEXT}),
    "get /api/v1/reports/cost": _Bodies(named("CostReport")),
    "get /api/v1/reports/routing": _Bodies(named("RoutingReport")),
    "get /api/v1/reports/shadow": _Bodies(named("ShadowReport")),
    "get /api/v1/reports/ledger": _Bodies(named("Ledger"), other_answers={"text/csv": _TEXT}),
}
_MODEL_APIS = {
    "/v1/chat/completions": "OpenAI's Chat Completions",
    "/v1/responses": "OpenAI's Responses",
    "/v1/messages": "Anthropic's Messages",
    "/v1/embeddings": "OpenAI's Embeddings, for a named model",
}


def document(api: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=api.title, version=api.version, routes=api.routes)
    for path, summary in _MODEL_APIS.items():
        spec["paths"][path] = {"post": _model_operation(path, summary)}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            _describe(path, operation, _BODIES.get(f"{method} {path}"))
    bearer = {"type": "http", "scheme": "bearer"}
    spec["components"] = {
        "schemas": _schemas(),
        "securitySchemes": {
            "apiKey": bearer | {"description": "One of auth.api_keys."},
            "apiKeyHeader": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            "adminToken": bearer | {"description": "auth.admin_token."},
        },
    }
    return spec


def _describe(path: str, operation: dict[str, Any], bodies: _Bodies | None) -> None:
    responses = operation["responses"]
    responses.pop("422", None)  # FastAPI's own; Turnout answers 400
    operation["security"] = [{scheme: []} for scheme in _schemes(path)]
    if bodies:
        success = next(iter(responses.values()))
        answers = {**({JSON: bodies.answer} if bodies.answer else {}), **bodies.other_answers}
        if answers:
            success["content"] = {kind: {"schema": schema} for kind, schema in answers.items()}
        responses.update({str(status): success for status in bodies.other_statuses})
        if bodies.request:
            takes_yaml = _schemes(path) == ["adminToken"]
            kinds = [JSON, "application/yaml"] if takes_yaml else [JSON]
            content = {kind: {"schema": bodies.request} for kind in kinds}
            operation["requestBody"] = {"required": True, "content": content}
    error = {"content": {JSON: {"schema": named("Error")}}}
    responses["4XX"] = {"description": "Refused. The message names the cause, and nothing changed.", **error}
    responses["5XX"] = {"description": "A provider or the event log failed.", **error}
    for parameter in operation.get("parameters", ()):
        if options := parameter["schema"].pop("anyOf", None):  # a query cannot say null
            parameter["schema"].update(options[0])


def _schemes(path: str) -> list[str]:
    if path == "/api/v1/route":
        return ["apiKey", "apiKeyHeader", "adminToken"]
    if path.startswith("/v1/"):
        return ["apiKey", "apiKeyHeader"]
    return ["adminToken"] if path.startswith(("/api/", "/reports/", "/reload")) else []


def _model_operation(path: str, summary: str) -> dict[str, Any]:
    given = ("X-User-Intent", "X-User-ID", "X-Session-ID", "X-Region")
    told = ("X-Router-Trace-ID", "X-Router-Model-Used", "X-Router-Reason", "X-Router-Policy-Version")
    return {
        "summary": summary,
        "description": "Fields that are not listed pass through, in both directions.",
        "operationId": path.removeprefix("/v1/").replace("/", "_"),
        "parameters": [{"name": name, "in": "header", "schema": dict(_TEXT)} for name in given],
        "responses": {
            "200": {"description": "The answer.", "headers": {name: {"schema": _TEXT} for name in told}}
        },
    }


def _schemas() -> dict[str, Schema]:
    _, answered = msgspec.json.schema_components(_ANSWERED, ref_template=_REFERENCE.format("{name}"))
    _, written = models_json_schema(
        [(model, "validation") for model in _WRITTEN], ref_template=_REFERENCE.format("{model}")
    )
    schemas: dict[str, Schema] = answered | written["$defs"] | {"Error": shapes.ERROR}
    # The id of an induced or learned rule may be longer than an operator's.
    rule = schemas["Rule"]
    schemas["ListedRule"] = rule | {"title": "ListedRule", "properties": rule["properties"] | {"id": _TEXT}}
    return schemas
