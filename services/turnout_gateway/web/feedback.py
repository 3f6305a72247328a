"""Feedback in Turnout's own format."""

from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request

from turnout.feedback.intake import MAX_BATCH, MAX_FEEDBACK_BYTES, Feedback
from turnout.feedback.schema import feedback_schema
from turnout_gateway.request.feedback import FeedbackIntake
from turnout_gateway.web.body import headers_of
from turnout_gateway.web.parts import part
from turnout_gateway.web.typed import RawBody, typed_router

router = typed_router()

TheIntake = Annotated[FeedbackIntake, part(FeedbackIntake)]
_EVENTS = RawBody(
    Feedback | Annotated[list[Feedback], msgspec.Meta(max_length=MAX_BATCH)], MAX_FEEDBACK_BYTES
)


class Receipt(msgspec.Struct, frozen=True):
    accepted: int


@router.post("/feedback", status_code=202)
async def post_feedback(
    request: Request, raw: Annotated[bytes, Depends(_EVENTS)], intake: TheIntake
) -> Receipt:
    """One event or a list. 202 means that all of it is stored durably."""
    return Receipt(await intake.take(raw, headers_of(request.scope)))


@router.get("/feedback/schema.json")
async def get_feedback_schema() -> dict[str, Any]:
    """The JSON Schema of what `/feedback` and the feedback topic take."""
    return feedback_schema()
