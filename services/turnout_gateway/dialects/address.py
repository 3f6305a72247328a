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
_STREAMING_VERBS = {
    "bedrock": ("/invoke", "/invoke-with-response-stream"),
    "vertex": (":rawPredict", ":streamRawPredict"),
}
ANTHROPIC_VERSION = "2023-06-01"
ANTHROPIC_HEADERS = ("anthropic-version", "anthropic-beta")


def url_of(deployment: Deployment, api: str, *, stream: bool) -> str:
    """The deployment's endpoint with the API's path, and with its query, such as Azure's `api-version`."""
    endpoint = deployment.endpoint or ""
    if deployment.platform is None:
        return _url(endpoint, api)
    whole, streamed = _STREAMING_VERBS[deployment.platform]
    url = urlsplit(endpoint)
    return url._replace(path=url.path.removesuffix(whole) + streamed).geturl() if stream else endpoint


@lru_cache(maxsize=1024)
def _url(endpoint: str, api: str) -> str:
    url = urlsplit(endpoint)
    path = url.path.rstrip("/")
    base = next((path.removesuffix(end) for end in _PATHS.values() if path.endswith(end)), path or "/v1")
    return url._replace(path=base + _PATHS[api], fragment="").geturl()


def headers_of(deployment: Deployment, api_key: str | None, *, stream: bool) -> dict[str, str]:
    is_sse = stream and deployment.platform != "bedrock"
    headers = {
        "content-type": "application/json",
        "accept": "text/event-stream" if is_sse else "application/json",
    }
    if deployment.api == "messages" and not deployment.platform:
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if api_key:
        usual = (
            "authorization"
            if deployment.platform
            else _usual_key_header(deployment.endpoint or "", deployment.api)
        )
        name = (deployment.key_header or usual).lower()
        headers[name] = (
            f"Bearer {api_key}" if name == "authorization" and not deployment.key_header else api_key
        )
    headers.update(deployment.headers)
    for name in ANTHROPIC_HEADERS if deployment.platform else ():
        headers.pop(name, None)  # `for_platform` puts them where they belong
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
