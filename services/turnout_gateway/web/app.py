"""The front door: model requests go straight to their route, and all else to FastAPI."""

import asyncio
from functools import cache
from importlib import import_module
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from turnout.domain.errors import ConfigError, Refused
from turnout_gateway.admin import reports, rules, status, steering, warm_start
from turnout_gateway.console import routes as console
from turnout_gateway.dialects import error_body
from turnout_gateway.failures import error_headers, internal_error
from turnout_gateway.gateway import Gateway
from turnout_gateway.web import mixpanel, public, traces
from turnout_gateway.web.body import headers_of
from turnout_gateway.web.model_api import model_endpoint, serve_model_request

ROUTERS = [
    public.router,
    mixpanel.router,
    console.router,
    traces.router,
    status.router,
    rules.router,
    steering.router,
    warm_start.router,
    reports.router,
]
"""Their routes are `async def`, since a `Gateway` is used only on its event loop."""

_SHOWN_TO_PAGES = [
    "X-Router-Trace-ID",
    "X-Router-Model-Used",
    "X-Router-Reason",
    "X-Router-Policy-Version",
    "X-Request-ID",
    "Retry-After",
]


class App:
    def __init__(self, gateway: Gateway) -> None:
        self.started = asyncio.Event()
        """Until it is set, only `/healthz` and `/readyz` are answered, and other requests wait."""
        self._gateway = gateway
        self._api = _fastapi(gateway)
        self._cross_origin = CORSMiddleware(
            self._route,
            allow_origin_regex=".*",
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_credentials=True,  # sendBeacon insists on it; Turnout has no cookies
            allow_private_network=True,
            expose_headers=_SHOWN_TO_PAGES,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.started.is_set() and scope["path"] not in ("/healthz", "/readyz"):
            await self.started.wait()
        await (self._cross_origin if self._is_open_to_its_page(scope) else self._route)(scope, receive, send)

    def _is_open_to_its_page(self, scope: Scope) -> bool:
        path, origins = scope["path"], self._gateway.config.settings.server.cors_origins
        if path.startswith("/feedback"):
            return True
        if not origins or headers_of(scope).get("origin") not in origins:
            return False
        return model_endpoint(path) is not None or path.startswith("/v1/") or path == "/api/v1/route"

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and (endpoint := model_endpoint(scope["path"])):
            await serve_model_request(self._gateway, *endpoint, scope, receive, send)
        else:
            await self._api(scope, receive, send)


def _fastapi(gateway: Gateway) -> FastAPI:
    api = FastAPI(title="Turnout", version=version("turnout"), docs_url=None, redoc_url=None)
    api.state.gateway = gateway
    for router in ROUTERS:
        api.include_router(router)
    api.openapi = cache(lambda: import_module("turnout_gateway.admin.openapi").document(api))  # type: ignore[method-assign]
    for kind in (Refused, ConfigError, HTTPException, RequestValidationError, Exception):
        api.add_exception_handler(kind, _error_response)
    return api


async def _error_response(request: Request, raised: Exception) -> Response:
    """Every error has OpenAI's shape, or Anthropic's for Anthropic's SDK."""
    headers: dict[str, str] = {}
    match raised:
        case Refused():
            error = raised
        case ConfigError():
            error = Refused(str(raised), code="invalid_config", field=raised.field)
        case HTTPException(status_code=404) if model_endpoint(request.scope["path"]):
            error, headers = Refused("use POST", code="method_not_allowed", status=405), {"allow": "POST"}
        case HTTPException(status_code=405):
            error = Refused("this path does not take that method", code="method_not_allowed", status=405)
            headers = {"allow": ", ".join(_methods_of(request.scope["path"]))}
        case HTTPException(status_code=code, detail=detail):
            error = Refused(detail, code="not_found" if code == 404 else "bad_request", status=code)
            headers.update(raised.headers or {})
        case RequestValidationError():
            first = raised.errors()[0]
            field = ".".join(map(str, first["loc"][1:]))
            error = Refused(f"{field or 'body'}: {first['msg']}", code="invalid_field", field=field or None)
        case _:
            error = internal_error()  # uvicorn logs the exception
    body = error_body("messages" if "anthropic-version" in request.headers else "chat", error)
    return Response(body, error.status, headers | error_headers(error), "application/json")


def _methods_of(path: str) -> list[str]:
    """FastAPI would name only those of the first route that matches."""
    routes = [route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)]
    exact = [route for route in routes if route.path == path]
    matching = exact or [route for route in routes if route.path_regex.match(path)]
    return sorted({method for route in matching for method in route.methods or ()})
