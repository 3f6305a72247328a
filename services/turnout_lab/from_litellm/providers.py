"""From LiteLLM's `provider/model` and its parameters to an endpoint and a way to sign in."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

from turnout_lab.from_litellm.source import Block, NotCarried
from turnout_lab.from_litellm.variables import as_written, variable_in


class Provider(NamedTuple):
    base: str
    """Its address, or the variable in which LiteLLM looks for one."""
    key_variable: str | None
    listed_as: str | None = None
    """In the price table."""


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "openai"),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic"),
    "azure": Provider("${AZURE_API_BASE}", "AZURE_API_KEY", "azure"),
    "bedrock": Provider("", None, "aws"),
    "vertex_ai": Provider("", None, "google"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "google"),
    "cerebras": Provider("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "cerebras"),
    "deepseek": Provider("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek"),
    "fireworks_ai": Provider("https://api.fireworks.ai/inference/v1", "FIREWORKS_AI_API_KEY", "fireworks"),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", "groq"),
    "mistral": Provider("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral"),
    "moonshot": Provider("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "moonshotai"),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
    "perplexity": Provider("https://api.perplexity.ai", "PERPLEXITYAI_API_KEY", "perplexity"),
    "together_ai": Provider("https://api.together.xyz/v1", "TOGETHERAI_API_KEY", "together"),
    "xai": Provider("https://api.x.ai/v1", "XAI_API_KEY", "x-ai"),
    "hosted_vllm": Provider("${HOSTED_VLLM_API_BASE}", None),
    "litellm_proxy": Provider("${LITELLM_PROXY_API_BASE}", "LITELLM_PROXY_API_KEY"),
    "lm_studio": Provider("${LM_STUDIO_API_BASE}", None),
    "ollama": Provider("http://localhost:11434", None),
    "openai_like": Provider("${OPENAI_LIKE_API_BASE}", None),
}
AZURE_API_VERSION = "2025-02-01-preview"
"""What LiteLLM asks for when none is written."""

_SAME_AS = {"ollama_chat": "ollama", "vertex_ai_beta": "vertex_ai", "custom_openai": "openai"}
_BY_BARE_NAME = {
    r"gpt-|chatgpt-|o\d|ft:|text-embedding-": "openai",
    "claude-": "anthropic",
    "gemini-": "vertex_ai",
    r"(\w+\.)?anthropic\.": "bedrock",
}
_PATHS = {"chat": "/chat/completions", "responses": "/responses", "embedding": "/embeddings"}
_USUAL_VARIABLES = {
    "aws_access_key_id": "AWS_ACCESS_KEY_ID",
    "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "aws_session_token": "AWS_SESSION_TOKEN",
    "vertex_credentials": "GOOGLE_APPLICATION_CREDENTIALS",
    "tenant_id": "AZURE_TENANT_ID",
    "client_id": "AZURE_CLIENT_ID",
    "client_secret": "AZURE_CLIENT_SECRET",
}
"""Where each cloud's library looks by itself."""


class Served(NamedTuple):
    provider: str
    model: str
    mode: str
    """A key of `_PATHS`."""


def served_by(written: str, params: Block, info: Block) -> Served:
    """Raises `NotCarried`."""
    if variable_in(written):
        raise NotCarried("its model is read from the environment, so its provider is not known")
    provider, slash, model = written.partition("/")
    if (declared := params.text("custom_llm_provider")) and declared != provider:
        provider, model = declared, written
    elif not slash:
        provider = next((name for start, name in _BY_BARE_NAME.items() if re.match(start, written)), "")
        model = written
    provider = _SAME_AS.get(provider, provider)
    if provider not in PROVIDERS:
        mend = "if it has an OpenAI-compatible endpoint, add it by hand"
        raise NotCarried(f"the importer does not know the provider of {written[:100]}; {mend}")
    mode = info.text("mode") or ("embedding" if "embed" in model.lower() else "chat")
    if provider in ("openai", "azure"):
        mode = "responses" if model.startswith("responses/") else mode
        model = re.sub(r"^(responses|o_series|gpt5_series)/", "", model)
    elif provider == "bedrock":
        model = re.sub(r"^(converse|invoke)/", "", model)
    if mode not in _PATHS:
        raise NotCarried(f"Turnout serves chat and embedding models, and this one's mode is {mode[:40]}")
    return Served(provider, model, mode)


def address(served: Served, params: Block, *, has_key: bool, signs_in_to_azure: bool) -> dict[str, Any]:
    """A deployment's `endpoint`, `upstream_model` and what else its provider needs. Raises `NotCarried`."""
    provider, model, mode = served
    for key, usual in _USUAL_VARIABLES.items():
        if variable_in(params.peek(key)) == usual:
            params.take(key)
    base = _base(params, "api_base", "base_url", "aws_bedrock_runtime_endpoint")
    if provider == "bedrock":
        return _bedrock(model, base, params, has_key)
    if provider == "vertex_ai":
        return _vertex(served, base, params)
    base = base or PROVIDERS[provider].base
    if provider == "azure":
        by_entra = signs_in_to_azure or any(map(params.peek, ("client_id", "tenant_id", "azure_ad_token")))
        sign_in = {"auth": "azure"} if by_entra and not has_key else {"key_header": "api-key"}
        return {"endpoint": _azure(served, base, params), "upstream_model": model, **sign_in}
    if provider == "anthropic":
        endpoint = base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"
    elif provider == "ollama":
        endpoint = base.removesuffix("/v1") + "/v1" + _PATHS[mode]
    else:
        endpoint = base.removesuffix(_PATHS[mode]) + _PATHS[mode]
    return {"endpoint": endpoint, "upstream_model": model}


def _base(params: Block, *keys: str) -> str | None:
    key = next((key for key in keys if params.peek(key)), None)
    if key is None:
        return None
    written = as_written(params.text(key) or "")
    base = re.sub(r"(?<=://)[^/]*@|[?#].*", "", written)
    if base != written:
        params.leave(key, "its login and its query were left out, since they may be secrets; use headers")
    return base.rstrip("/")


def _azure(served: Served, base: str, params: Block) -> str:
    version = as_written(params.text("api_version") or AZURE_API_VERSION)
    root, _, deployment = re.sub(r"/openai(/v1)?$", "", base).partition("/openai/deployments/")
    if version in ("v1", "preview", "latest") or served.mode == "responses":
        return f"{root}/openai/v1{_PATHS[served.mode]}"
    name = deployment.partition("/")[0] or quote(served.model)
    return f"{root}/openai/deployments/{name}{_PATHS[served.mode]}?api-version={version}"


def _bedrock(model: str, base: str | None, params: Block, has_key: bool) -> dict[str, Any]:
    if not re.search("anthropic|claude", model):
        raise NotCarried("on Bedrock Turnout calls only Claude; if this is Claude, add it by hand")
    region = as_written(params.text("aws_region_name") or "${AWS_REGION_NAME}")
    host = base or f"https://bedrock-runtime.{region}.amazonaws.com"
    called = as_written(params.text("model_id") or model)
    keys = {"endpoint": f"{host}/model/{quote(called, safe=':${}')}/invoke", "upstream_model": model}
    return keys if has_key else keys | {"auth": "aws"} | ({"region": region} if base else {})


def _vertex(served: Served, base: str | None, params: Block) -> dict[str, Any]:
    if served.mode != "chat" or not served.model.startswith(("claude", "gemini")):
        raise NotCarried("on Vertex Turnout calls only the chat models of Claude and Gemini")
    project = params.text("vertex_project") or params.text("vertex_ai_project") or "${VERTEXAI_PROJECT}"
    location = params.text("vertex_location") or params.text("vertex_ai_location") or "${VERTEXAI_LOCATION}"
    project, location = as_written(project), as_written(location)
    host = base or f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"
    root = f"{re.sub(r'/v1(beta1)?(/projects/.*)?$', '', host)}/v1/projects/{project}/locations/{location}"
    if served.model.startswith("claude"):
        path, model = f"/publishers/anthropic/models/{served.model}:rawPredict", served.model
    else:
        path, model = "/endpoints/openapi", f"google/{served.model}"
    return {"endpoint": root + path, "upstream_model": model, "auth": "google"}
