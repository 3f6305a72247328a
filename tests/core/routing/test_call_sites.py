"""Which requests share a call site. Each test shows some traffic, and then asks about new requests."""

from collections import defaultdict

import msgspec
import pytest

from tests.support.call_sites import CHINESE_TEMPLATES, TEMPLATES, Filler, vocabulary
from tests.support.core import KEYRING, Desk, application, config_of
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import Keyring
from turnout.domain.times import DAY_MS
from turnout.routing import call_sites
from turnout.routing.router import Router
from turnout.semantics.reading import Reading
from turnout.state.commands import NameSite

TOOLS = ("search", "read_file", "write_file", "run_tests")


class Traffic(Desk):
    def __init__(self, **settings):
        super().__init__(config_of(**settings))

    @property
    def sites(self):
        return self.shared.control.of("default").sites.by_id

    def send(self, count, request):
        """`request()` gives a label, the user's turns and the other facts."""
        for _ in range(count):
            _, turns, facts = request()
            self.ask(*turns, **facts)
            for name in self.router.sites.due():
                if command := self.router.sites.search(name, self.now_ms).run("found"):
                    self.shared.read_control(msgspec.json.encode(command))
        return self

    def site(self, *turns, **facts):
        return self.ask(*turns, dry_run=True, **facts).event.situation.site

    def one_each(self, request, count=60):
        """By label, its site. It fails unless each label has one site, and each site one label."""
        found = defaultdict(set)
        for label, turns, facts in (request() for _ in range(count)):
            found[label].add(self.site(*turns, **facts))
        assert all(len(sites) == 1 for sites in found.values()), found
        by_label = {label: min(sites) for label, sites in found.items()}
        assert len(set(by_label.values()) - {""}) == len(by_label), found
        return by_label


def from_templates(filler, templates, document=None, **facts):
    def request():
        template = filler.rng.choice(templates)
        system = filler.fill(template, document=document() if document else filler.text(30))
        return template, [filler.text(12)], {"system": system, **facts}

    return request


@pytest.mark.parametrize("chinese", [False, True])
@pytest.mark.parametrize(("words", "pool"), [(0, None), (30, None), (700, None), (700, 3), (40, 20)])
def test_each_template_is_one_site_whatever_is_filled_in_and_on_another_day(chinese, words, pool):
    filler = Filler(chinese=chinese)
    documents = [filler.text(words) for _ in range(pool or 0)]
    request = from_templates(
        filler,
        CHINESE_TEMPLATES if chinese else TEMPLATES,
        lambda: filler.rng.choice(documents) if pool else filler.text(words),
    )
    traffic = Traffic().send(260, request)
    filler.day, pool = 11, None
    assert sorted(traffic.one_each(request).values()) == sorted(traffic.sites)


def test_a_site_found_while_one_user_had_it_alone_is_the_other_users_too():
    filler, traffic = Filler(), Traffic()
    names, request = filler.names, from_templates(filler, TEMPLATES[:1])
    filler.names = names[:1]
    first = traffic.send(40, request).one_each(request)
    filler.names = names
    assert traffic.send(200, request).one_each(request) == first


def paragraphs(filler, count):
    preamble, closing = filler.text(900), filler.text(300)
    return [
        f"{preamble}. {filler.text(40)}. {closing}. Today is {{date}}, for {{name}}." for _ in range(count)
    ]


def test_templates_that_differ_by_a_paragraph_are_parts_of_what_they_share():
    filler = Filler()
    request = from_templates(filler, paragraphs(filler, 4))
    traffic = Traffic().send(130, request)
    [parent] = {traffic.sites[site].parent for site in traffic.one_each(request).values()}
    assert len(traffic.sites) == 5
    assert parent in traffic.sites


def test_a_later_template_with_another_paragraph_leaves_the_first_its_id_and_is_no_part_of_it():
    filler = Filler()
    templates = paragraphs(filler, 2)
    first, both = from_templates(filler, templates[:1]), from_templates(filler, templates)
    traffic = Traffic().send(40, first)
    before = traffic.one_each(first)
    assert before.items() < traffic.send(100, both).one_each(both).items()
    assert [site.parent for site in traffic.sites.values()] == ["", ""]


@pytest.mark.parametrize(
    "prompts",
    [
        ["You are a poet.", "You are a SQL expert.", "Be brief.", "Translate into French."],
        [f"You are a helpful assistant. {' '.join(vocabulary(n, 60))}" for n in range(15)],
    ],
)
def test_prompts_that_only_open_alike_are_sites_of_their_own(prompts):
    request = from_templates(Filler(), prompts)
    Traffic().send(400, request).one_each(request)


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    "variants",
    [
        [{"tools": TOOLS}, {"tools": ("search", "book_flight", "book_hotel")}, {}],
        [{"schema": "answer label"}, {"schema": "answer sql"}, {}],
    ],
)
def test_other_tools_or_another_schema_make_another_site(variants, at_once):
    filler, shown = Filler(), variants[:1]

    def request():
        facts = filler.rng.choice(shown)
        return str(facts), [filler.text(12)], {"system": filler.fill(TEMPLATES[0]), **facts}

    traffic = Traffic().send(0 if at_once else 40, request)
    before = {} if at_once else traffic.one_each(request)
    shown = variants
    assert before.items() < traffic.send(130, request).one_each(request).items()


def test_a_site_from_graded_rows_keeps_its_requests_though_the_rows_left_out_their_tools():
    filler, traffic = Filler(), Traffic()
    sites = traffic.router.sites
    rows = [Ask(user_turns=(filler.text(12),), system=filler.fill(TEMPLATES[0])) for _ in range(20)]
    command = sites.search("default", traffic.now_ms, [sites.sample(row, Reading()) for row in rows]).run(
        "rows"
    )
    traffic.shared.read_control(msgspec.json.encode(command))
    request = from_templates(filler, TEMPLATES[:1], tools=TOOLS, schema="answer label")
    assert [*traffic.send(70, request).one_each(request).values()] == [command.sites[0].id]


def test_a_tool_more_or_less_makes_no_site():
    filler = Filler()

    def request():
        more = filler.rng.choice([(), (), (), ("browse",), ("calculate",), ("draw",)])
        tools = filler.rng.sample(TOOLS, filler.rng.choice([3, 4, 4, 4]))
        return "", [filler.text(12)], {"system": filler.fill(TEMPLATES[0]), "tools": (*tools, *more)}

    traffic = Traffic().send(300, request)
    assert list(traffic.sites) == [*traffic.one_each(request).values()]


@pytest.mark.parametrize("system", ["", "You are a helpful assistant."])
def test_a_template_in_the_users_message_is_a_site_for_all_of_its_conversation(system):
    filler = Filler()
    templates = [
        *TEMPLATES[:2],
        "Summarise: {document}",
        "Translate into French:\n{document}",
        "翻译：{document}",
    ]

    def request():
        template = filler.rng.choice(templates)
        return template, [filler.fill(template, document=filler.text(600))], {"system": system}

    traffic = Traffic().send(200, request)
    site, opening = traffic.one_each(request)[TEMPLATES[0]], filler.fill(TEMPLATES[0])
    assert traffic.site(opening, "Summarise: all of that", system=system) == site
    assert traffic.site(opening, system=system, first_answer="call_1 search", bound_model="small") == site


def test_free_chat_has_no_site_however_often_a_question_or_a_conversation_comes():
    filler, turns = Filler(), []
    popular, openings = filler.text(30), ["What is the", "Can you tell me how to", "Please", "Hi!", ""]

    def request():
        if filler.rng.random() < 0.2:
            turns.append(filler.text(20))
            return "", turns, {}
        asked = f"{filler.rng.choice(openings)} {filler.text(filler.rng.randint(3, 40))}?"
        return "", [popular if filler.rng.random() < 0.2 else asked], {}

    assert Traffic().send(400, request).sites == {}


def test_the_examples_of_a_few_shot_prompt_are_a_site():
    filler = Filler()
    examples = [filler.text(20), filler.text(20)]

    def request():
        return "", [*examples, filler.text(20)], {}

    Traffic().send(40, request).one_each(request)


@pytest.mark.parametrize("students", [20, 3000])
def test_a_subject_that_is_filled_in_is_a_site_and_a_name_or_a_weekday_is_not(students):
    filler = Filler()
    names, subjects = vocabulary("names", students), vocabulary("subjects", 14)
    terms = {subject: vocabulary(subject, 25) for subject in subjects}

    def request():
        [subject] = filler.rng.choices(subjects, weights=range(3, 17))
        filler.day = filler.rng.randrange(28)
        template = "You are a tutor in {subject}. Today is {date}. The student is {name}."
        question = f"{filler.text(20)} {' '.join(filler.rng.choices(terms[subject], k=6))}?"
        system = filler.fill(template, subject=subject, name=filler.rng.choice(names))
        return subject, [question], {"system": system}

    traffic = Traffic().send(900, request)
    by_subject = traffic.one_each(request, 300)
    [tutor] = traffic.sites.keys() - by_subject.values()
    assert {traffic.sites[site].parent for site in by_subject.values()} == {tutor}


def test_a_header_names_the_kind_for_learning_and_a_rule_still_sees_the_site():
    filler = Filler()
    rule = {"id": "desk", "pinned": True, "condition": {"kind": ["Help Desk"]}, "action": {"model": "small"}}
    request = from_templates(filler, TEMPLATES[:2])
    traffic = Traffic(rules=[rule]).send(40, request)
    traffic.command(NameSite, site=traffic.one_each(request)[TEMPLATES[0]], name="help-desk")
    caller = Caller(intent="refund")
    desk, clerk = (traffic.ask(system=filler.fill(each), caller=caller).event for each in TEMPLATES[:2])
    assert (desk.situation.site, desk.reason, desk.model) == ("", "pinned-rule", "small")
    assert clerk.situation.rule_id is None


def test_a_rule_for_a_site_takes_its_parts_and_one_for_a_half_takes_that_half(monkeypatch):
    filler = Filler()
    templates = paragraphs(filler, 2)
    request = from_templates(filler, templates)
    traffic = Traffic().send(70, request)
    part = traffic.one_each(request)[templates[0]]
    whole = traffic.sites[part].parent
    rules = [
        {"id": "hard", "condition": {"kind": [f"{whole}:harder"]}, "action": {"model": "large"}},
        {"id": "rest", "condition": {"kind": [whole], "NOT": {"kind": [part]}}, "action": {"model": "small"}},
    ]
    traffic.router.reconfigure(config_of(rules=rules))
    monkeypatch.setattr(
        "turnout.policy.chances.Policy.lean", lambda _, asked: -0.2 * (asked.prompt_chars > 9)
    )
    fired = [
        traffic.ask(question, system=filler.fill(template)).event.situation.rule_id
        for question in ("short", "a long question")
        for template in (*templates, TEMPLATES[0])
    ]
    assert fired == [None, "rest", None, "hard", "hard", None]


def test_of_two_replicas_that_find_a_site_at_once_the_first_wins_and_both_use_it():
    one, other, filler = Traffic(), Traffic(), Filler()
    request, commands = from_templates(filler, TEMPLATES), []
    for replica in (one, other):
        for _, turns, facts in (request() for _ in range(60)):
            replica.ask(*turns, **facts)
        commands.append(replica.router.sites.search("default", replica.now_ms).run(str(len(commands))))
    for replica in (one, other):
        for command in (*commands, commands[0]):
            replica.shared.read_control(msgspec.json.encode(command))
    assert list(other.sites) == [site.id for site in commands[0].sites]
    assert other.send(100, request).one_each(request) == one.one_each(request)


def test_a_site_means_nothing_in_another_application_or_under_another_secret():
    filler = Filler()
    traffic = Traffic(applications=[application("shop")]).send(40, from_templates(filler, TEMPLATES[:1]))
    system = filler.fill(TEMPLATES[0])
    assert traffic.site(system=system)
    assert not traffic.site(system=system, caller=Caller(application="shop"))
    traffic.router = Router(traffic.router.config, Keyring(KEYRING.secret + b"!"), traffic.shared)
    assert not traffic.site(system=system)


def test_at_the_limit_a_new_site_waits_until_an_unnamed_one_has_been_idle_for_a_day(monkeypatch):
    monkeypatch.setattr(call_sites, "MAX_SITES", 3)
    monkeypatch.setattr(call_sites, "MAX_RECENT", 64)
    filler, new = Filler(), "Write a limerick about the weather for {name}."
    old, later = from_templates(filler, TEMPLATES), from_templates(filler, [TEMPLATES[0], new])
    traffic = Traffic().send(70, old)
    busy, named, idle = map(traffic.one_each(old).get, TEMPLATES)
    traffic.command(NameSite, site=named, name="clerk")
    assert traffic.send(100, later).sites.keys() == {busy, named, idle}
    traffic.now_ms += DAY_MS
    assert traffic.send(100, later).sites.keys() == {busy, named, traffic.one_each(later)[new]}


@pytest.mark.parametrize(
    "text", ["", " ", "12 34", "Monday", "\ud800 x", "İ" * 40_000, "😀" * 9, ":\n" * 500], ids=len
)
def test_any_text_can_be_read_and_searched(text):
    filler = Filler()
    traffic = Traffic().send(34, lambda: ("", [f"{text}{filler.rng.random()}"], {"system": text}))
    assert traffic.site(text, system=text) in ("", *traffic.sites)
