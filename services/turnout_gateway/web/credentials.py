"""The credential that a route asks for. `Access` judges it, and FastAPI's schemes only describe it."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import APIKeyHeader, HTTPBearer

from turnout.config.auth import ApiKey
from turnout_gateway.web.body import headers_of
from turnout_gateway.web.parts import TheAdmission

_Key = Annotated[
    object, Depends(HTTPBearer(scheme_name="apiKey", description="An API key.", auto_error=False))
]
_KeyHeader = Annotated[
    object, Depends(APIKeyHeader(name="x-api-key", scheme_name="apiKeyHeader", auto_error=False))
]
_Token = Annotated[
    object, Depends(HTTPBearer(scheme_name="adminToken", description="auth.admin_token.", auto_error=False))
]


async def _api_key(
    request: Request, admission: TheAdmission, _key: _Key, _header: _KeyHeader
) -> ApiKey | None:
    return admission.access.api_key(headers_of(request.scope))


async def _key_or_admin(
    request: Request, admission: TheAdmission, _key: _Key, _header: _KeyHeader, _token: _Token
) -> ApiKey | None:
    headers = headers_of(request.scope)
    return None if admission.access.has_admin_token(headers) else admission.access.api_key(headers)


async def _admin(request: Request, admission: TheAdmission, _token: _Token) -> None:
    admission.access.require_admin(headers_of(request.scope))


async def _reader(
    request: Request, admission: TheAdmission, _token: _Token, _key: _Key, _header: _KeyHeader
) -> ApiKey | None:
    return admission.access.reader(headers_of(request.scope))


API_KEY = Depends(_api_key)
"""Gives the caller's key, or None where no keys are set."""
KEY_OR_ADMIN = Depends(_key_or_admin)
"""As `API_KEY`, and None for the admin token."""
ADMIN = Depends(_admin)
READER = Depends(_reader)
"""Gives a key that has an application, or None for whoever passes `ADMIN`."""
