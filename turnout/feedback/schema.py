"""The published JSON Schema of what `/feedback` and the feedback topic take."""

from typing import Any

import msgspec

from turnout.domain.ids import MARK, TRACE_ID
from turnout.feedback.intake import MAX_BATCH, Feedback

SCHEMA_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def feedback_schema() -> dict[str, Any]:
    """With the checks that `accept_feedback` makes beyond the fields' types, where a schema can say them."""

    def given(field: str) -> dict[str, Any]:
        return {"required": [field], "properties": {field: {"not": {"type": "null"}}}}

    definitions = msgspec.json.schema(Feedback)["$defs"]
    definitions["Feedback"]["properties"]["trace_id"]["pattern"] = f"^{TRACE_ID}$|{MARK}{TRACE_ID}"
    del definitions["Feedback"]["properties"]["trace_id"]["default"]
    by_session = {"required": ["session_id"], "properties": {"session_id": {"type": "string"}}}
    definitions["Feedback"] |= {
        "allOf": [{"anyOf": [{"required": ["trace_id"]}, by_session]}],
        "anyOf": [given(field) for field in ("quality_score", "redundancy_score", "event", "dwell_ms")],
        "if": {"required": ["event"], "properties": {"event": {"const": "dwell"}}},
        "then": given("dwell_ms"),
    }
    one = {"$ref": "#/$defs/Feedback"}
    batch = {"type": "array", "items": one, "maxItems": MAX_BATCH}
    return {"$schema": SCHEMA_DIALECT, "anyOf": [one, batch], "$defs": definitions}
