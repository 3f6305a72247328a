import gzip
import json
import time

import pytest

from tests.support.gateway import in_thread, trace_id_of, two_models
from tests.support.provider import Provider

PATH = "/feedback/mixpanel"
GZIP = {"content-encoding": "gzip"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    auth = {"admin_token": "the-token", "api_keys": [{"name": "app", "key": "the-key"}]}
    with (
        Provider() as provider,
        in_thread(tmp_path_factory.mktemp("g"), two_models(provider), {"auth": auth}) as g,
    ):
        yield g


@pytest.fixture
def trace_id(gateway):
    return trace_id_of(gateway.chat(key="the-key"))


def event(name, **properties):
    usual = {"time": int(time.time()), "distinct_id": "ann", "$insert_id": name, "$browser": "Firefox"}
    return {"event": name, "properties": usual | properties}


@pytest.mark.parametrize(
    ("encode", "headers"),
    [
        (lambda events: json.dumps(events, indent=2), {}),
        (lambda events: "".join(json.dumps(event) + "\r\n" for event in events), {}),
        (lambda events: gzip.compress(json.dumps(events).encode()), GZIP),
    ],
)
def test_a_batch_in_any_of_mixpanels_forms_becomes_signals(gateway, trace_id, encode, headers):
    events = [
        event("Signed Up"),
        event("Regenerate Click", trace_id=trace_id),
        event("Rated Answer", trace_id=trace_id, quality_score=4, time=int(time.time() * 1000)),
    ]
    response = gateway.http.post(PATH, content=encode(events), headers=headers)
    assert (response.status_code, response.json()) == (202, {"accepted": 2, "ignored": 1})
    assert gateway.trace(trace_id)["reward"] == -0.4


def test_a_bad_event_is_named_and_the_rest_are_stored(gateway, trace_id):
    response = gateway.http.post(
        PATH, json=[event("sufficient", trace_id=trace_id), event("accurate", trace_id="x")]
    )
    assert response.status_code == 400
    assert [(failed["index"], failed["field"]) for failed in response.json()["failed_records"]] == [
        (1, "trace_id")
    ]
    assert gateway.trace(trace_id)["reward"] == 0.2


def test_a_downstream_result_needs_a_key_here_too(gateway, trace_id):
    success = event("downstream_success", trace_id=trace_id)
    assert gateway.http.post(PATH, json=success).status_code == 401
    assert (
        gateway.http.post(PATH, json=success, headers={"authorization": "Bearer the-key"}).status_code == 202
    )


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"event": "accurate"}', {}, 400, "properties"),
        (b"", {}, 400, "no event"),
        (b"plain", GZIP, 400, "gzip"),
        (gzip.compress(b" " * 11 * 2**20), GZIP, 413, "when unpacked"),
        (b'{"event": "a", "properties": {}}\n' * 2001, {}, 413, "2000 events"),
    ],
    ids=["no properties", "empty", "not gzip", "too large", "too many"],
)
def test_a_bad_body_is_refused_with_its_cause(gateway, body, headers, status, cause):
    response = gateway.http.post(PATH, content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]
