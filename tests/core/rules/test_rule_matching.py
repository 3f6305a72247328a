import pytest

from tests.support.core import LARGE, MEDIUM, SMALL, Desk, config_of
from turnout.domain.facts import Caller


def rule(name, model="small", **more):
    condition = {key: more.pop(key) for key in [*more] if key not in ("pinned", "parent", "rate_limit")}
    return {"id": name, "condition": condition, "action": {"model": model}, "pinned": True, **more}


def desk_with(*rules):
    return Desk(config_of([SMALL, MEDIUM, LARGE], rules, rule_engine={"cold_start_mode": "baseline"}))


def fired(desk, *turns, dry_run=False, **headers):
    return desk.ask(*turns, caller=Caller(**headers), dry_run=dry_run).event.situation.rule_id


@pytest.mark.parametrize(
    ("keyword", "text", "matches"),
    [
        ("退款", "我想退款谢谢", True),
        ("sue", "one issue", False),
        ("sue", "I will SUE.", True),
        ("refund", "我要refund谢谢", True),
        ("refund", "ＲＥＦＵＮＤ", True),
        ("refund", "_refund_", True),
        ("café", "un cafe\u0301 noir", True),
        ("caf", "un café", False),
        ("money back", "my money\n back", True),
        ("money back", "back up my money backup", False),
        ("c++", "is C++17 fast", True),
        ("a.b", "a axb b", False),
        ("can't", "I can’t log in", True),
        ("환불", "환불해 주세요", True),
        ("суд", "посуда", False),
    ],
)
def test_keywords_match_whole_words_where_a_script_has_them(keyword, text, matches):
    assert (fired(desk_with(rule("r", contains_keywords=[keyword])), text) == "r") == matches


@pytest.mark.parametrize("padding", range(65_530, 65_538))
def test_a_long_text_is_never_cut_inside_a_word(padding):
    desk = desk_with(
        rule("part", contains_keywords=["sue", "is"]), rule("whole", contains_keywords=["issue"])
    )
    assert fired(desk, " " * padding + "issue") == "whole"


def test_conditions_read_the_latest_message_and_all_must_hold():
    inner = {"contains_keywords": ["lawyer"], "NOT": {"contains_keywords": ["no"]}}
    desk = desk_with(
        rule("r", prompt_length_chars={"min": 6, "max": 17}, contains_keywords=["refund"], NOT=inner)
    )
    assert fired(desk, "lawyer", "refund") == "r"
    assert fired(desk, "refund, no lawyer") == "r"
    assert fired(desk, "refund", "thanks") is None
    assert fired(desk, "refund or lawyer") is None
    assert fired(desk, "refund, no lawyer!") is None


def test_intent_beats_keywords_then_length_then_region_then_order():
    desk = desk_with(
        rule("any"),
        rule("any-later"),
        rule("region", region="EU"),
        rule("length", prompt_length_chars={"max": 6}),
        rule("keywords", contains_keywords="refund"),
        rule("intent", intent="Refund_Request"),
    )
    assert fired(desk, "refund", region="eu", intent="refund-request") == "intent"
    assert fired(desk, "refund", region="eu") == "keywords"
    assert fired(desk, "thanks", region="eu") == "length"
    assert fired(desk, "thanks a lot", region="eu") == "region"
    assert fired(desk, "thanks a lot") == "any"


def test_a_child_narrows_its_parent():
    desk = desk_with(rule("parent", intent="refund"), rule("child", parent="parent", contains_keywords="now"))
    assert fired(desk, "pay now", intent="refund") == "child"
    assert fired(desk, "pay later", intent="refund") == "parent"
    assert fired(desk, "pay now", intent="other") is None


@pytest.mark.parametrize("pinned", [True, False])
def test_past_its_rate_limit_the_next_choice_takes_over(pinned):
    desk = desk_with(
        rule("first", rate_limit="2req/minute", pinned=pinned), rule("next", "medium", pinned=pinned)
    )
    assert [fired(desk, dry_run=True) for _ in range(3)] == ["first"] * 3
    assert [fired(desk) for _ in range(3)] == ["first", "first", "next"]
    desk.now_ms += 30_000
    assert [fired(desk) for _ in range(2)] == ["first", "next"]
