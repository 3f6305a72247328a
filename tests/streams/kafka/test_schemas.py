import json

import msgspec
import pytest
from jsonschema import Draft202012Validator

from scripts.write_schemas import FOLDER, schema_files
from tests.support.core import KEYRING, REACTIONS, START_MS, Desk, config_of
from tests.support.event_log import Undisturbed, recent_log
from tests.support.kafka import messages_of
from turnout.domain.errors import Refused
from turnout.feedback.intake import accept_feedback
from turnout_streams.kafka.intake import Input, dead_letter
from turnout_streams.kafka.topics import message_for


def validator(topic):
    return Draft202012Validator(json.loads((FOLDER / f"{topic}.schema.json").read_text()))


def test_the_published_files_match_the_code():
    published = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert published == schema_files(), "run scripts/write_schemas.py"


def test_what_turnout_publishes_fits_its_topics_schema():
    log = recent_log(seed=2, requests=20, hours_ago=2)
    messages = messages_of(log, 1) + [message_for(one, 1) for one in Undisturbed().take(log).rated.values()]
    messages.append(
        dead_letter(Input("feedback", 0, 7, START_MS, b"?"), Refused("no", code="malformed_json"))
    )
    validators = {topic: validator(topic) for topic in {message.topic for message in messages}}
    assert len(validators) == len(schema_files())
    for message in messages:
        validators[message.topic].validate(json.loads(message.value))


GOOD = [*REACTIONS, {"quality_score": 4.5, "redundancy_score": 2, "user_id": "ann"}, {"dwell_ms": 10}]
BAD = [{}, {"quality_score": 6}, {"quality_score": None}, {"event": "liked"}, {"event": "dwell"}]
BAD += [{"redundancy_score": "2"}, {"quality_score": 4, "trace_id": "abc"}]


@pytest.mark.parametrize("fields", GOOD + BAD, ids=str)
def test_the_feedback_schema_agrees_with_intake(fields):
    event = {"trace_id": Desk(config_of()).ask().event.id, **fields}
    for body in (event, [event]):
        try:
            accepted = bool(accept_feedback(msgspec.json.encode(body), KEYRING, START_MS * 1000, 86400))
        except Refused:
            accepted = False
        assert validator("feedback").is_valid(body) == accepted == (fields in GOOD)
