"""Where a deployment is called, and how it is shown its key."""

from functools import lru_cache
from urllib.parse import urlsplit

from turnout.config.model import Deployment

_PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "embeddings": "/embeddings",
}
_ANTHROPIC_VERSION = "2023-06-01"


def url_of(deployment: Deployment, api: str) -> str:
    """The deployment's endpoint with the API's path, and with its query, such as Azure's `api-version`."""
    return _url(deployment.endpoint or "", api)


@lru_cache(maxsize=1024)
def _url(endpoint: str, api: str) -> str:
    url = urlsplit(endpoint)
    path = url.path.rstrip("/")
    base = next((path.removesuffix(end) for end in _PATHS.values() if path.endswith(end)), path or "/v1")
    return url._replace(path=base + _PATHS[api], fragment="").geturl()


def headers_of(deployment: Deployment, api_key: str | None, *, stream: bool) -> dict[str, str]:
    headers = {
        "content-type": "application/json",
        "accept": "text/event-stream" if stream else "application/json",
    }
    if deployment.api == "messages":
        headers["anthropic-version"] = _ANTHROPIC_VERSION
    if api_key:
        name = (deployment.key_header or _usual_key_header(deployment.endpoint or "", deployment.api)).lower()
        headers[name] = (
            f"Bearer {api_key}" if name == "authorization" and not deployment.key_header else api_key
        )
    return headers


@lru_cache(maxsize=1024)
def _usual_key_header(endpoint: str, api: str) -> str:
    if api == "messages":
        return "x-api-key"
    url = urlsplit(endpoint)
    azure = (
        (url.hostname or "").endswith(".openai.azure.com")
        or "/openai/deployments/" in url.path
        or "api-version=" in url.query
    )
    return "api-key" if azure else "authorization"
