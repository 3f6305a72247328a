"""The cascade's test of an unstreamed answer: is it empty, or not in the shape that was asked for?"""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import decode_arguments, to_text
from turnout_gateway.dialects.form import Answer, Opaque, Prompt

Flaw = Literal["empty", "not_json", "breaks_schema", "no_tool_call", "wrong_tool", "bad_tool_arguments"]

MAX_SCHEMA_STEPS = 5_000


class _TooManySteps(Exception):
    pass


def flaw_in(answer: Answer, prompt: Prompt) -> Flaw | None:
    if answer.tool_calls:
        return _flaw_in_calls(answer, prompt)
    if any(isinstance(part, Opaque) for part in answer.parts) and prompt.answers == 1:
        return None  # audio, or a provider's own tool: there is nothing to hold it to
    if not answer.text.strip():
        return "empty"
    if prompt.forced_tool or prompt.tool_choice == "required":
        return "no_tool_call"
    if prompt.format is None:
        return None
    try:
        value = msgspec.json.decode(answer.text)
    except (ValueError, RecursionError):
        return "not_json"
    return "breaks_schema" if _breaks(value, prompt.format.schema or {"type": "object"}) else None


def _flaw_in_calls(answer: Answer, prompt: Prompt) -> Flaw | None:
    # A model of the client's own API calls a tool by the client's name for it.
    schemas = {prompt.names.own(tool.name).name: tool.parameters for tool in prompt.tools}
    schemas |= {tool.name: tool.parameters for tool in prompt.tools}
    forced = prompt.forced_tool and (prompt.forced_tool, prompt.names.own(prompt.forced_tool).name)
    for call in answer.tool_calls:
        offered = call.name in schemas or "builtin_tools" in prompt.requires
        if not offered or prompt.tool_choice == "none" or (forced and call.name not in forced):
            return "wrong_tool"
        arguments = decode_arguments(call.arguments)
        if arguments is None or _breaks(arguments, schemas.get(call.name) or {}):
            return "bad_tool_arguments"
    return None


def _breaks(value: object, schema: Json) -> bool:
    """Whether `value` is known to break `schema`.

    The schema is the client's, so nothing is fetched for it, none of its regular expressions is run and
    its steps are counted. One that cannot be checked on these terms is no fault of the answer.
    """
    import jsonschema
    from referencing import Registry

    if '"patternProperties"' in to_text(schema):
        return False
    steps = iter(range(MAX_SCHEMA_STEPS))

    def counted(check: Callable[..., Any]) -> Callable[..., Any]:
        def step(*arguments: Any) -> Any:
            if next(steps, None) is None:
                raise _TooManySteps
            return check(*arguments)

        return step

    base = jsonschema.Draft202012Validator
    checks = {keyword: counted(check) for keyword, check in base.VALIDATORS.items()}
    checks["pattern"] = checks["uniqueItems"] = lambda *_: None
    validator = jsonschema.validators.extend(base, checks)  # type: ignore[no-untyped-call]
    # A `$schema` key would make the library switch to a validator without these limits.
    plain = msgspec.json.decode(to_text(schema).replace('"$schema":"http', '"$comment":"http'))
    try:
        return not validator(plain, registry=Registry()).is_valid(value)
    except Exception:  # a malformed schema can make the library raise anything
        return False
