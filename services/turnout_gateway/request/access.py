"""Who may call models and who may operate, judged by a request's headers."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from urllib.parse import unquote, urlsplit

from turnout.config.auth import ApiKey
from turnout.config.settings import Settings
from turnout.domain.errors import ConfigError, Refused
from turnout.domain.facts import Caller
from turnout.routing.rates import RateLimit, limits_for
from turnout_gateway.dialects.errors import Json
from turnout_gateway.providers.failures import TryLater
from turnout_gateway.request.client_sessions import client_ids
from turnout_gateway.runtime.loopback import is_loopback

Headers = Mapping[str, str]
"""By lower-case name."""


class Access:
    def __init__(self, settings: Settings, earlier: "Access | None" = None) -> None:
        """A rate limit that has not changed since `earlier` keeps its count."""
        auth = settings.auth
        self._server = settings.server
        # Looking up a digest takes no longer for a guess that is nearly right.
        self._keys = {_digest(key.key.get_secret_value()): key for key in auth.api_keys}
        self._admin = _digest(auth.admin_token.get_secret_value()) if auth.admin_token else None
        rates = {key.name: key.rate_limit for key in auth.api_keys}
        self._limits: dict[str, RateLimit] = limits_for(rates, earlier._limits if earlier else {})

    def require_safe_on(self, host: str) -> None:
        if not is_loopback(host) and not (self._keys and self._admin):
            raise ConfigError(
                f"on {host} others can reach the gateway, so auth.api_keys and auth.admin_token must be set"
            )

    def api_key(self, headers: Headers) -> ApiKey | None:
        """The caller's key, or None where no keys are set. Raises `Refused`."""
        if not self._keys:
            self._require_local(headers, self._server.cors_origins)
            return None
        for digest in _presented(headers):
            if key := self._keys.get(digest):
                return key
        message = "a valid API key is required: send it as 'Authorization: Bearer', x-api-key or api-key"
        raise Refused(message, code="invalid_api_key", status=401)

    def require_server(self, headers: Headers) -> None:
        """For feedback that only an application's own servers may give."""
        if self._keys and not any(digest in self._keys for digest in _presented(headers)):
            message = "downstream_success and downstream_failure need an API key; send them from a server"
            raise Refused(message, code="invalid_api_key", status=401, field="event")

    def has_admin_token(self, headers: Headers) -> bool:
        return self._admin is not None and self._admin in _presented(headers)

    def require_admin(self, headers: Headers) -> None:
        if self._admin is None and not self._keys:
            self._require_local(headers, ())
        elif self._admin is None:
            message = "API keys are set, so the admin API is closed until auth.admin_token is set too"
            raise Refused(message, code="admin_token_not_set", status=403)
        elif not self.has_admin_token(headers):
            message = "the admin token is required: send it as 'Authorization: Bearer'"
            raise Refused(message, code="invalid_admin_token", status=401)

    def reader(self, headers: Headers) -> ApiKey | None:
        """Who reads evidence: a key that has an application, or None for an operator. Raises `Refused`."""
        if not self.has_admin_token(headers):
            for digest in _presented(headers):
                if (key := self._keys.get(digest)) and key.application:
                    return key
        self.require_admin(headers)
        return None

    def count_request(self, key: ApiKey, now_ms: int) -> None:
        limit = self._limits.get(key.name)
        if limit and not limit.take(now_ms):
            message = f"the API key {key.name} is limited to {limit.rate}"
            raise TryLater(message, code="rate_limit_exceeded", retry_after_ms=limit.wait_ms(now_ms))

    def _require_local(self, headers: Headers, origins: tuple[str, ...]) -> None:
        """With no credential to ask for, this keeps out web pages, those that rebind a host name too."""
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        if not _is_trusted(host, self._server.allowed_hosts):
            message = "without a key this gateway answers only as localhost; see server.allowed_hosts"
            raise Refused(message, code="host_not_allowed", status=403)
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *origins):
            message = "a page on another origin may not use this gateway; see server.cors_origins"
            raise Refused(message, code="origin_not_allowed", status=403)


def access_on(host: str, settings: Settings, earlier: Access | None = None) -> Access:
    """Raises `ConfigError` if others could reach a gateway on `host` with no credential."""
    access = Access(settings, earlier)
    access.require_safe_on(host)
    return access


def caller_of(key: ApiKey | None, headers: Headers, body: Json) -> Caller:
    ids = client_ids(headers, body)
    return Caller(
        key_name=key.name if key else "",
        application=key.application if key else None,
        allowed_models=None if key is None or key.models is None else frozenset(key.models),
        # Browsers and some SDKs can only send ASCII, so these two may be percent-encoded.
        intent=unquote(headers.get("x-user-intent", "")) or None,
        region=unquote(headers.get("x-region", "")) or None,
        user_id=headers.get("x-user-id"),
        session_id=headers.get("x-session-id"),
        client_session=ids.session,
        client_agent=ids.agent,
        cache_key=ids.cache_key,
    )


@lru_cache(maxsize=64)
def _is_trusted(host_header: str, allowed_hosts: tuple[str, ...]) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return (
        is_loopback(name) or name.endswith(".localhost") or name in ("host.docker.internal", *allowed_hosts)
    )


def _presented(headers: Headers) -> Iterator[bytes]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    for secret in (
        token if scheme.lower() == "bearer" else "",
        headers.get("x-api-key"),
        headers.get("api-key"),
    ):
        if secret:
            yield _digest(secret.strip())


def _digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
