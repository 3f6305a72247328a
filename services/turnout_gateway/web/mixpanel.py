"""Feedback that comes by way of an analytics webhook."""

import zlib

from fastapi import APIRouter, Request, Response

from turnout.domain.errors import Refused
from turnout.feedback.mixpanel import MAX_BYTES, accept_mixpanel
from turnout_gateway.web.body import Upload, headers_of
from turnout_gateway.web.dependencies import TheGateway, json_response

router = APIRouter()


@router.post("/feedback/mixpanel", status_code=202)
async def post_mixpanel(request: Request, gateway: TheGateway) -> Response:
    """Events in Mixpanel's format. The good ones are stored even when others are bad, which makes a 400."""
    headers = headers_of(request.scope)
    is_gzipped = headers.get("content-encoding", "").lower() == "gzip"
    if is_gzipped:
        del headers["content-encoding"]
    with Upload(gateway, headers, request.receive, MAX_BYTES) as upload:
        raw = await upload.read()
    window_sec = gateway.config.settings.feedback.join_window_sec
    arrival_us = int(gateway.clock() * 1e6)
    batch = accept_mixpanel(_gunzip(raw) if is_gzipped else raw, gateway.keyring, arrival_us, window_sec)
    if batch.accepted:
        await gateway.store_feedback(batch.accepted, headers)
    counts = {"accepted": len(batch.accepted), "ignored": batch.ignored}
    if not batch.failed:
        return json_response(counts, 202)
    for _, error in batch.failed:
        gateway.metrics.feedback_rejected.labels(error.code).inc()
    index, first = batch.failed[0]
    summary = {"message": f"event {index}: {first}", "param": first.field, "code": first.code}
    failed = [{"index": index, "field": error.field, "message": str(error)} for index, error in batch.failed]
    return json_response(
        {"error": {"type": "invalid_request_error", **summary}, **counts, "failed_records": failed}, 400
    )


def _gunzip(packed: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    try:
        raw = stream.decompress(packed, MAX_BYTES + 1)
    except zlib.error:
        raw = b""
    if len(raw) > MAX_BYTES:
        raise Refused(f"the body is limited to {MAX_BYTES} bytes when unpacked", code="too_large", status=413)
    if not stream.eof or stream.unused_data:
        raise Refused("the body is not one whole gzip stream", code="malformed_json")
    return raw
