"""What a page in the operator's browser can do to a local gateway that has no keys."""

import json

from jsonschema import Draft202012Validator

from tests.support.wire import BODIES

PAGE = "https://page.example"
STATUS = "/api/v1/evolution/status"


def preflight(gateway, path, origin):
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "content-type"}
    return gateway.http.options(path, headers={"origin": origin, **asks})


def test_another_origin_can_neither_spend_nor_operate(gateway, provider):
    for origin in (PAGE, "null", "http://127.0.0.1:1", f"{gateway.url}.page.example"):
        headers = {"origin": origin, "content-type": "text/plain"}
        for path, body in BODIES.items():
            assert gateway.http.post(path, content=json.dumps(body), headers=headers).status_code == 403
        assert gateway.http.get(STATUS, headers=headers).status_code == 403
    assert "access-control-allow-origin" not in preflight(gateway, "/v1/chat/completions", PAGE).headers
    assert provider.received == []
    assert gateway.chat(headers={"origin": gateway.url}).status_code == 200


def test_a_rebound_host_name_is_refused_unless_it_is_listed(start):
    gateway = start({"server": {"allowed_hosts": ["Router.Internal:8000"]}})
    for host in ("page.example:8000", "localhost.page.example", "127.0.0.1.page.example", "[::1"):
        headers = {"host": host, "origin": f"http://{host}"}
        assert gateway.chat(headers=headers).status_code == 403
        assert gateway.http.get(STATUS, headers={"host": host}).status_code == 403
    for host in ("localhost:8000", "[::1]:8000", "router.internal"):
        assert gateway.chat(headers={"host": host}).status_code == 200


def test_a_listed_origin_may_call_models_and_read_the_headers_but_not_operate(start):
    gateway = start({"server": {"cors_origins": ["https://Page.example:443/"]}})
    assert preflight(gateway, "/v1/chat/completions", PAGE).headers["access-control-allow-origin"] == PAGE
    answer = gateway.chat(headers={"origin": PAGE})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, PAGE)
    assert "X-Router-Trace-ID" in answer.headers["access-control-expose-headers"]
    assert gateway.http.get(STATUS, headers={"origin": PAGE}).status_code == 403


def test_any_page_may_post_feedback_as_a_beacon_does_and_read_why_it_was_refused(gateway):
    answer, headers = gateway.chat(), {"origin": PAGE, "content-type": "text/plain;charset=UTF-8"}
    assert preflight(gateway, "/feedback", PAGE).headers["access-control-allow-origin"] == PAGE
    event = json.dumps({"trace_id": answer.headers["x-router-trace-id"], "event": "accurate"})
    assert gateway.http.post("/feedback", content=event, headers=headers).status_code == 202
    assert gateway.trace(answer)["reward"] == 1
    refused = gateway.http.post(
        "/feedback", content='{"trace_id": "x", "event": "accurate"}', headers=headers
    )
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (400, PAGE)
    assert refused.json()["error"]["param"] == "trace_id"


def test_the_published_schema_agrees_with_what_feedback_takes(gateway):
    schema = Draft202012Validator(gateway.http.get("/feedback/schema.json").json())
    trace = {"trace_id": gateway.chat().headers["x-router-trace-id"]}
    good = [trace | {"quality_score": 4, "user_id": "ann"}, [trace | {"event": "copy_text"}]]
    bad = [trace, trace | {"quality_score": 6}, trace | {"event": "liked"}, {"event": "accurate"}]
    for body in good + bad:
        status = gateway.http.post("/feedback", json=body).status_code
        assert (schema.is_valid(body), status) == ((True, 202) if body in good else (False, 400))
