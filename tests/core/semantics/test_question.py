import random

import pytest

from turnout.semantics.layout import MAX_BLOCKS, blocks_of
from turnout.semantics.question import MAX_PARTS, question_in

BARE = [
    "",
    "  Hello there!\n",
    "You are a poet. Write a poem about the sea.",
    "Write a function that reverses a list. Do not use recursion. Keep it short.",
    "Let G be a group of order 15.\n\nWhat is its centre?\n\nAnswer with one word.",
    "Write a bot that should respond to the user within a second. It runs on one core.",
    "Each user request takes three seconds when the cache is cold. Find the cause.",
    "Mass: 5 kg\nTime: 3 s\nWhat is the force?",
    "Language: Python\n\nReverse a linked list in place.",
    "Write a function that adds two lists.\nInput: [1, 2], [3, 4]\nOutput: [4, 6]",
    "Context: I run a shop with two tills, and my queues are long.\n\nWhat should I do?",
    "My page is blank, why?\n<div><p>Hello</p></div>",
    'The server fails at start, why?\n{"message": "bad token", "code": 7}',
    "Explain this template:\n```\n<user_query>hi</user_query>\nQuestion: why?\n```",
    "Summarize this e-mail:\nFrom: Ann\nTo: Bo\nDate: 2026-03-02\nMessage: Can you prove the theorem?",
    "<document>The parcel left late.</document>\n\nTranslate the text above into French.",
    "Compare the following articles and recommend one.\n\nTea is good.\n\nCoffee is better.",
    "Which is a noble gas?\nA. Neon\nB. Use the information given\nC. Salt\nAnswer:",
    "[1, 2, 3] sorted backwards is what?",
    "提取这句话里的日期：聚会定在六月十二日。",
    "根据以下资料写一首诗：春天来了，花都开了。",
]


@pytest.mark.parametrize("message", BARE)
def test_a_message_that_is_all_the_users_own_is_its_question(message):
    assert question_in(message).asked == (message,)


@pytest.mark.parametrize("message", BARE[2:])
def test_a_reminder_changes_nothing_of_the_question_beside_it(message):
    assert question_in(f"<system-reminder>Why not plan first?</system-reminder>\n{message}").asked == (
        message,
    )


def test_a_question_about_what_is_attached_is_read_with_it():
    message = "<file>while True: pass</file>\nWhat is wrong with this?"
    assert message in question_in(message).asked


def test_a_message_that_is_all_wrapping_asks_nothing():
    assert question_in("<environment_context><cwd>/srv</cwd></environment_context>").asked == ()


def test_a_templates_fixed_part_is_told_from_what_fills_it():
    template = "Answer the question from the sources.\n\nSources:\n{}\n\nQuestion: {}\nAnswer:"
    one, other = (
        question_in(template.format(*each)) for each in (("Tea is hot.", "Why?"), ("Ice melts.", "When?"))
    )
    assert (
        one.frame == other.frame == ("Answer the question from the sources.", "Sources", "Question", "Answer")
    )
    assert (one.filling, other.filling) == (("Tea is hot.",), ("Ice melts.",))


@pytest.mark.parametrize(
    "template", ["Context:\n{}\nQuestion: Why?", "Question: Why?\n\nContext:\n{}", "<docs>{}</docs>Why?"]
)
def test_the_question_is_found_beside_400_kb_of_sources_in_a_bounded_number_of_blocks(template):
    message = template.format("The parcel left late.\n" * 18_000)
    assert question_in(message).asked == ("Why?",)
    assert len(blocks_of(message)) <= 2 * MAX_BLOCKS + 1


def test_any_markup_gives_a_few_parts_and_no_error():
    pieces = [
        *(
            "<query>",
            "</query>",
            "<a_b>",
            "</a_b>",
            "<x/>",
            "[A]",
            "[/A]",
            "```",
            '"""',
            "---",
            "--",
            "> ",
            "# ",
        ),
        *(
            '{"query": ',
            '"hi"',
            "}",
            '[{"',
            "]",
            "Question:",
            "Context: ",
            "Answer:",
            "Q: ",
            "A: ",
            "问题：",
            "【资料】",
        ),
        *(
            "== BEGIN x ==",
            "== END ==",
            "[09:14]",
            "Use the context. ",
            "why?",
            "\n",
            "\n",
            "\n\n",
            " ",
            "\ud800",
            "\r",
            "\x1f",
        ),
    ]
    rng = random.Random(0)
    for _ in range(1000):
        question = question_in("".join(rng.choices(pieces, k=rng.choice([1, 2, 5, 12, 40]))))
        assert max(len(question.asked), len(question.doubtful)) <= MAX_PARTS
    assert question_in('{"a":' * 5000).asked
