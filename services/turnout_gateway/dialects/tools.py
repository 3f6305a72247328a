"""The function that stands for each type of tool that a client runs, where a model lacks the type."""

from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import Fields, decode_arguments, to_text

TEXT: Json = {"type": "string"}
TEXTS: Json = {"type": "array", "items": TEXT}
WHOLE_NUMBER: Json = {"type": "integer"}


def arguments_schema(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def one_of(*words: str) -> Json:
    return TEXT | {"enum": list(words)}


def free_text_schema(grammar: Fields) -> Json:
    """For a `custom` tool. The model is shown the grammar, but nothing holds it to that."""
    description = "The tool's whole input, as plain text."
    if definition := grammar.text("definition"):
        description += f" It must match this {grammar.text('syntax') or ''} grammar:\n{definition}"
    return arguments_schema("input", input=TEXT | {"description": description})


def as_arguments(free_text: str) -> str:
    return to_text({"input": free_text})


def free_text_in(arguments: str) -> str:
    """A model may give its one argument another name, or write the text with no JSON around it."""
    given = decode_arguments(arguments)
    if given is None:
        return arguments
    text = given.get("input", next(iter(given.values()), "") if len(given) <= 1 else None)
    return text if isinstance(text, str) else arguments
