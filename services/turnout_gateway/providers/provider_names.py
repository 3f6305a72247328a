"""Who runs a deployment, as OpenTelemetry's GenAI conventions name them in `gen_ai.provider.name`."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from turnout.config.model import Deployment

_BY_HOST = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "bedrock*.amazonaws.com": "aws.bedrock",
    "bedrock*.api.aws": "aws.bedrock",
    "*aiplatform.*googleapis.com": "gcp.vertex_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "*.openai.azure.com": "azure.ai.openai",
    "*.cognitiveservices.azure.com": "azure.ai.openai",
    "*.ai.azure.com": "azure.ai.inference",
    "api.cohere.*": "cohere",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "*.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "*.ml.cloud.ibm.com": "ibm.watsonx.ai",
    # The conventions list none of these, and allow a name of one's own.
    "openrouter.ai": "openrouter",
    "api.together.*": "together_ai",
    "api.fireworks.ai": "fireworks_ai",
    "api.cerebras.ai": "cerebras",
    "api.moonshot.*": "moonshot_ai",
}
_BY_AUTH = {"aws": "aws.bedrock", "google": "gcp.vertex_ai", "azure": "azure.ai.openai"}


def provider_name(deployment: Deployment) -> str:
    """By its host, else by its cloud's credentials, else by the maker of its API."""
    url = urlsplit(deployment.endpoint or "")
    by_host = next((name for host, name in _BY_HOST.items() if fnmatchcase(url.hostname or "", host)), None)
    if name := by_host or _BY_AUTH.get(deployment.auth):
        return name
    if "/openai/deployments/" in url.path:
        return "azure.ai.openai"
    return "anthropic" if deployment.api == "messages" else "openai"
