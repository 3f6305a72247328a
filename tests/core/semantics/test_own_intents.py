import pytest

from tests.support.core import LARGE, SMALL, Desk, config_of
from turnout.domain.errors import ConfigError

INTENTS = [
    {
        "name": "refund-request",
        "examples": ["I want a refund", "Give me my money back", "Can this order be refunded?", "我要退款"],
    },
    {
        "name": "VPN_help",
        "examples": ["VPN will not connect", "How do I set up the company VPN?", "my vpn keeps dropping"],
    },
    {
        "name": "chargeback-threat",
        "examples": ["I will file a chargeback", "Expect a chargeback from my bank", "chargeback is next"],
        "needs": {"reasoning": 0.9, "knowledge": 0.8},
    },
    {"name": "audit", "needs": {"reasoning": 1}},
]


@pytest.fixture(scope="module")
def read(reader_with):
    return reader_with(intents=INTENTS)


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("When do I get my refund?", "refund-request"),
        ("请问怎么申请退款", "refund-request"),
        ("the vpn is down again", "VPN_help"),
        ("I want a pizza", None),
        ("How do I set up a printer?", None),
        ("Where is my parcel?", None),
        ("Write a Python function to issue a refund", None),
        ("", None),
    ],
)
def test_a_few_examples_teach_an_intent_and_claim_nothing_else(read, text, intent):
    task = read(text).task
    assert (task if task in [each["name"] for each in INTENTS] else None) == intent


def test_an_own_intent_comes_before_the_built_in_capabilities(read):
    capabilities = read("When do I get my refund?").capabilities
    assert capabilities[0] == "refund-request"
    assert "simple-qa" in capabilities


def test_declared_needs_replace_those_of_the_text(read):
    reading = read("Cancel my order or I start a chargeback")
    assert (reading.needs.reasoning, reading.needs.knowledge, reading.needs.realtime) == (0.9, 0.8, 0.8)
    assert reading.capabilities == ("chargeback-threat",)
    assert read("hello", header="Audit").needs.reasoning == 1
    assert read("hello", header="audit").capabilities == ("audit",)


def test_examples_under_a_built_in_name_extend_that_intent(reader_with):
    examples = ["frobnicate the ledger", "please frobnicate this", "frobnicate row 4"]
    assert reader_with()("frobnicate everything").task != "extraction"
    taught = reader_with(intents=[{"name": "Extraction", "examples": examples}])
    assert taught("frobnicate everything").task == "extraction"


def test_a_rule_can_test_an_own_intent():
    rule = {"id": "vpn", "condition": {"intent": ["vpn-help"]}, "action": {"model": "small"}}
    desk = Desk(config_of((SMALL, LARGE), [rule], semantics={"intents": INTENTS}))
    assert desk.ask("the vpn is down again").event.situation.rule_id == "vpn"


@pytest.mark.parametrize(
    ("semantics", "message"),
    [
        ({"intents": [{"name": "a_b"}, {"name": "A-B"}]}, "two intents are named 'a_b'"),
        ({"intents": [{"name": "a", "example": ["x"]}]}, "did you mean 'examples'"),
        ({"intents": [{"name": "a", "needs": {"reasoning": 7}}]}, "reasoning"),
        ({"intents": [{"name": name, "examples": ["x"] * 1501} for name in "ab"]}, "the limit is 3000"),
        ({"intents": [{"name": f"n{n}"} for n in range(201)]}, "200"),
        ({"encoder": "./no/such/folder"}, "a folder that exists"),
        ({"classifier_model": "smal"}, "did you mean 'small'"),
    ],
)
def test_a_mistake_in_the_settings_is_named(semantics, message):
    with pytest.raises(ConfigError, match=message):
        config_of(semantics=semantics)
