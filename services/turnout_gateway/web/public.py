"""The routes that applications and probes call, other than the model APIs."""

from typing import Any

from fastapi import APIRouter, Request, Response

from turnout.domain.errors import Refused
from turnout.feedback.intake import MAX_FEEDBACK_BYTES
from turnout.feedback.schema import feedback_schema
from turnout_gateway.access import caller_of
from turnout_gateway.dialects import parse_request
from turnout_gateway.dialects.fields import decode_body, encode
from turnout_gateway.gateway import Gateway
from turnout_gateway.web.body import headers_of
from turnout_gateway.web.dependencies import TheGateway, json_response, read_body

router = APIRouter()


@router.get("/healthz")
async def healthz() -> Response:
    """200 while the process runs."""
    return json_response({"status": "ok"})


@router.get("/readyz")
async def readyz(gateway: TheGateway) -> Response:
    """503 while the gateway starts or stops. A degraded gateway still serves, so it is ready."""
    if gateway.phase != "ready":
        return json_response({"status": "starting" if gateway.phase == "starting" else "stopping"}, 503)
    degraded = gateway.transport.status().degraded
    return json_response({"status": "degraded" if degraded else "ready", "degraded": degraded})


@router.get("/v1/models")
@router.get("/models", include_in_schema=False)
@router.get("/openai/models", include_in_schema=False)
@router.get("/openai/v1/models", include_in_schema=False)
async def list_models(request: Request, gateway: TheGateway) -> Response:
    """`auto`, and the models and aliases that the key may use, in a form that both official SDKs read."""
    names = _model_names(gateway, request)
    page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
    return json_response({"object": "list", "data": [_model_entry(name) for name in names], **page})


@router.get("/v1/models/{name:path}")
async def get_model(name: str, request: Request, gateway: TheGateway) -> Response:
    if name not in _model_names(gateway, request):
        raise Refused("no model has that name: see /v1/models", code="model_not_found", status=404)
    return json_response(_model_entry(name))


@router.post("/v1/messages/count_tokens")
async def count_tokens(request: Request, gateway: TheGateway) -> Response:
    """Turnout's own estimate, which errs high: the model that will answer is not known yet."""
    gateway.access.api_key(headers_of(request.scope))
    body = {"max_tokens": 1} | decode_body(await read_body(request))
    messages = parse_request("messages", encode(body), gateway.config.catalog)
    return json_response({"input_tokens": messages.ask.input_tokens})


@router.post("/api/v1/route")
async def explain_route(request: Request, gateway: TheGateway) -> Response:
    """The decision for a chat request and why, without calling a model. The admin token works too."""
    headers = headers_of(request.scope)
    key = None if gateway.access.has_admin_token(headers) else gateway.access.api_key(headers)
    chat = parse_request("chat", await read_body(request), gateway.config.catalog, default_model="auto")
    return json_response(gateway.decide(chat, caller_of(key, headers), dry_run=True).explained())


@router.post("/feedback", status_code=202)
async def post_feedback(request: Request, gateway: TheGateway) -> Response:
    """One event or a list. 202 means that all of it is stored durably."""
    raw = await read_body(request, MAX_FEEDBACK_BYTES)
    return json_response({"accepted": await gateway.take_feedback(raw, headers_of(request.scope))}, 202)


@router.get("/feedback/schema.json")
async def get_feedback_schema() -> Response:
    """The JSON Schema of what `/feedback` and the feedback topic take."""
    return json_response(feedback_schema())


def _model_names(gateway: Gateway, request: Request) -> list[str]:
    key, config = gateway.access.api_key(headers_of(request.scope)), gateway.config
    names = [
        "auto",
        *(name for name in config.catalog if not key or key.models is None or name in key.models),
    ]
    aliases = [alias for alias, name in config.settings.routing.aliases.items() if name in names]
    return list(dict.fromkeys(names + aliases))


def _model_entry(name: str) -> dict[str, Any]:
    openai = {"id": name, "object": "model", "created": 0, "owned_by": "turnout"}
    return openai | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
