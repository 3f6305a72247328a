"""Making a Responses body one that its model takes."""

from turnout_gateway.dialects import openai
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import as_object
from turnout_gateway.dialects.responses.read_prompt import ENCRYPTED_REASONING, ITEM_HINTS
from turnout_gateway.dialects.target import Target

_LEAST_OUTPUT_TOKENS = 16


def fit(body: Json, target: Target) -> Json:
    body = openai.fit_settings(body, target)
    body = target.with_limit(body, "max_output_tokens", _LEAST_OUTPUT_TOKENS if target.translated else 0)
    if isinstance(items := body.get("input"), list):
        body = body | {"input": [target.without(item, ITEM_HINTS, "input[].") for item in items]}
    if target.quirks.efforts == ():
        body = target.without(body, ["reasoning"])
        if isinstance(include := body.get("include"), list):
            body = body | {"include": [each for each in include if each != ENCRYPTED_REASONING]}
    elif reasoning := body.get("reasoning"):
        body = body | {"reasoning": target.with_effort(reasoning, "effort", "reasoning.")}
    if "verbosity" in target.quirks.drop and (text := body.get("text")):
        body = body | {"text": target.without(text, ["verbosity"], "text.")}
    effort = as_object(body.get("reasoning")).get("effort")
    return target.with_sampling(body, reasons=effort not in (None, "none"))
