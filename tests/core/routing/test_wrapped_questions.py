"""Routing reads what the user asked, whatever a client has wrapped around it."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.core import LARGE, MEDIUM, SMALL, Desk, config_of
from turnout.domain.facts import Caller

QUESTIONS, WRAPPINGS = (
    yaml.safe_load((Path(__file__).parent / "wrapped" / f"{name}.yaml").read_text("utf-8"))
    for name in ("questions", "wrappings")
)
MODELS = [
    {**SMALL, "reasoning_strength": 3, "capabilities": ["simple-QA"]},
    {**MEDIUM, "reasoning_strength": 5},
    {**LARGE, "reasoning_strength": 9},
]
ORDER = [model["name"] for model in MODELS]


def wrapped(wrapping, question):
    template = WRAPPINGS[wrapping]
    as_json = json.dumps(question, ensure_ascii=False)
    messages = template if isinstance(template, list) else [template]
    return [message.replace("{json}", as_json).replace("{question}", question) for message in messages]


def situation(desk, *messages):
    return desk.ask(*messages, first_answer=None).event.situation


def rank(desk, *messages):
    return ORDER.index(situation(desk, *messages).suggested_model)


@pytest.fixture(scope="module")
def desk():
    return Desk(config_of(MODELS))


def test_the_bare_questions_are_told_apart(desk):
    easy, hard = ([rank(desk, question) for question in QUESTIONS[kind]] for kind in ("easy", "hard"))
    assert len(easy) + len(hard) >= 100
    assert easy.count(0) > 0.7 * len(easy)
    assert hard.count(2) > 0.9 * len(hard)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_wrapped_questions_are_routed_as_bare_ones_and_no_hard_one_goes_down(desk, wrapping):
    moves = {
        question: rank(desk, *wrapped(wrapping, question)) - rank(desk, question)
        for question in QUESTIONS["easy"] + QUESTIONS["hard"]
    }
    moved = {question: move for question, move in moves.items() if move}
    assert [question for question in QUESTIONS["hard"] if moves[question] < 0] == []
    assert len(moved) <= 0.05 * len(moves), moved


def rule(condition, **more):
    return {"id": "rule", "condition": condition, "action": {"model": "medium"}, **more}


@pytest.mark.parametrize(("pinned", "fires"), [(False, False), (True, True)])
def test_only_a_pinned_rules_keywords_read_the_wrapping(pinned, fires):
    desk = Desk(config_of(MODELS, [rule({"contains_keywords": ["sue", "bash"]}, pinned=pinned)]))
    for wrapping in ("reminder", "instructions and environment as messages of their own"):
        assert (situation(desk, *wrapped(wrapping, "Hello there!")).rule_id == "rule") == fires
    assert situation(desk, *wrapped("reminder", "Can I sue?")).rule_id == "rule"


def test_a_pinned_rule_guards_a_question_that_the_client_followed_with_a_message_of_its_own():
    desk = Desk(config_of(MODELS, [rule({"contains_keywords": ["lawyer"]}, pinned=True)]))
    assert desk.ask("Get my lawyer", "<system-reminder>Be brief.</system-reminder>").event.model == "medium"


def test_a_rules_length_is_the_questions():
    desk = Desk(config_of(MODELS, [rule({"prompt_length_chars": {"max": 12}})]))
    found = situation(desk, *wrapped("markdown sections", "Hello there!"))
    assert (found.rule_id, found.prompt_chars) == ("rule", 12)


def test_asking_again_is_known_by_the_question_alone(desk):
    def turn(*questions):
        messages = [f"[2026-03-02 09:1{n}] ann: {question}" for n, question in enumerate(questions)]
        return desk.ask(*messages, caller=Caller(user_id="ann")).event

    first = turn("Where is my parcel now?")
    assert turn("Where is my parcel now?", "where is my parcel now").repeats == first.prompt_hash
    assert turn("go on", "go on").repeats is None


def test_a_wrapped_follow_up_is_read_as_the_task_that_it_continues(desk):
    task = QUESTIONS["hard"][0]
    turns = [*wrapped("chat header", task), *wrapped("reminder", "yes, go on")]
    assert situation(desk, *turns).needs == situation(desk, task).needs


@pytest.mark.parametrize("between", ["\n\n", "\n", " "])
def test_a_hard_question_amid_notes_with_no_sign_of_a_template_does_not_go_down(desk, between):
    notes = "Refunds go back to the card in five days. An order can be cancelled until it ships. " * 6
    closing = "Our support team is open daily, and refunds for late parcels need an order number. " * 3
    one_liners = [question for question in QUESTIONS["hard"] if "\n" not in question]
    lowered = [
        each for each in one_liners if rank(desk, between.join([notes, each, closing])) < rank(desk, each)
    ]
    assert lowered == []
