import random

import pytest

from turnout_lab.calibration.reference import is_matchable, matches

BOXES = "Tom has 6 boxes of 7 apples. How many apples does he have?"
CHOICES = "Which planet is the largest?\nA. Mars\nB. Jupiter\nC. Venus\nD. Earth"

CASES = [
    # reference, prompt, right answers, wrong answers
    (
        "42",
        BOXES,
        [
            "42",
            "The answer is 42.",
            "**42**",
            "42.0",
            "$42.00",
            "Forty-two.",
            "He has forty-two apples.",
            "6 × 7 = 42",
            "6 * 7 = 42 apples",
            "6 times 7 is 42.",
            "Tom has 42 apples in his 6 boxes.",
            "With 6 boxes of 7, he has 42 apples (3.5 dozen).",
            "42, because 6 times 7 is that.",
            "It is 42 because 40 + 2 = 42.",
            "42\n\nEach of the 6 boxes holds 7.",
            "1. There are 6 boxes.\n2. Each holds 7.\n3. So he has 42.",
            "First 6 × 5 = 30, then 6 × 2 = 12.\n#### 42",
            "So the total is \\(\\boxed{42}\\).",
            "**Final Answer:**\n\n42 apples",
            "The answer is 6 × 7 = 42.",
            "The answer is 41. Wait, that is wrong. The answer is 42.",
            "It's not 41, it's 42.",
            '{"reasoning": "6 boxes of 7", "answer": "42"}',
            "<think>Maybe 48?</think>42",
            "He has 42 apples. To check: 42 / 6 = 7.",
            "He has 42 apples. Let me know if you have 1 more question!",
            "答案是42。",
            "一共有４２个苹果",
            "一共四十二个苹果。",
        ],
        [
            "",
            "420",
            "The answer is 420.",
            "142",
            "4.2",
            "42.5",
            "-42",
            "42,000",
            "1,042",
            "42/7",
            "It is not 42.",
            "It isn't 42, it's 43.",
            "41 or 42",
            "42 or 43, I think.",
            "The answer is 42 or 48.",
            "6 × 7 = 42, and 42 + 6 = 48. The answer is 48.",
            "First he has 42. Then he doubles them, so he has 84.",
            "42 + 6 = 48",
            "<think>It is 42.</think>48",
            "I don't know.",
        ],
    ),
    (
        "1200",
        "",
        ["1,200", "$1,200.00", "1 200", "1.2 thousand", "twelve hundred", "1{,}200"],
        ["1.200", "12"],
    ),
    (
        "18",
        "Ducks lay 16 eggs. Jo eats three, bakes with four and sells the rest at $2 each. Her takings?",
        [
            "To find the answer: we subtract 3 and 4 from 16.\n\nThat leaves 9. At $2 each, she earns $18.",
            "### Answer\nJo sells 9 eggs and makes **$18** a day.",
            "Therefore, by selling the remaining 9 eggs at $2 each, Jo makes $18.",
            "16 - 7 = 9\n9*2 = 18",
            "9 × 2 is eighteen.",
            "Jo makes $18. That is 126 in a week.",
        ],
        [
            "She has 18 eggs, so she makes $36.",
            "She makes $36 (18 eggs).",
            "Somewhere between 12 and 18.",
            "It could be 9, 18, 20 or 32.",
            "14 16 18 20 22 24",
        ],
    ),
    ("1969", "When did Apollo 11 land?", ["It landed on July 20, 1969."], ["On July 20, 1968."]),
    ("42 km", "", ["It is 42km.", "About 42 kilometres."], ["420 km"]),
    (
        "B. Jupiter",
        CHOICES,
        ["B", "Answer - B", "The largest is (B), and (A) is small.", "A hard one. B."],
        ["A"],
    ),
    ("-3", "", ["x = -3", "x = −3", "minus three", "The answer is: -3"], ["3", "x = 5 - 3"]),
    ("0.5", "", ["1/2", "50%", ".5", "\\frac{1}{2}", "0.50"], ["5", "0.05", "0.6"]),
    ("3.14", "", ["About 3.14159."], ["3", "3.1", "3.15"]),
    ("1/3", "", ["0.333", "\\dfrac{1}{3}"], ["0.3", "3"]),
    ("25%", "", ["25 percent", "0.25", "25"], ["2.5%"]),
    ("42", "Which is larger, 42 or 17?", ["42 is larger than 17."], ["17 is larger than 42."]),
    ("25", "What is the area of a square of side 5 m?", ["The area is 25 m².", "25 m^2"], ["2"]),
    (
        "B",
        CHOICES,
        [
            "B",
            "b",
            "(B)",
            "B. Jupiter",
            "The answer is (B).",
            "**Answer: B**",
            "The correct option is B) Jupiter.",
            "A gas giant is the largest, so I choose B.",
            "A. Mars is small.\nB. Jupiter is huge.\nSo B is correct.",
            "Jupiter is the largest.",
            "答案：B",
        ],
        [
            "C",
            "The answer is (C), not B.",
            "Both are large.",
            "A. Mars\nB. Jupiter",
            "Mars",
            "A or B",
            "B or C",
        ],
    ),
    (
        "A",
        CHOICES,
        ["A", "The answer is A because it is red."],
        ["A large planet is Jupiter.", "Answer: a giant"],
    ),
    (
        "yes",
        "",
        ["Yes.", "Yes, there is no doubt.", "True", "The answer is yes.", "是的。"],
        ["No.", "No, although some say yes.", "That is not true.", "My eyes hurt.", "不是。"],
    ),
    ("false", "", ["False", "No it does not.", "The statement is false.", "That's not true."], ["True."]),
    (
        "Paris",
        "What is the capital of France?",
        [
            "Paris",
            "paris.",
            "The capital of France is **Paris**.",
            "It's not Lyon, it's Paris.",
            "Paris's the one",
        ],
        [
            "A comparison is hard.",
            "Parisian",
            "It is not Paris.",
            "It isn't Paris.",
            "Paris is big. Answer: Lyon",
        ],
    ),
    (
        "Jupiter",
        "Which is larger, Mars or Jupiter?",
        ["Jupiter is larger than Mars.", "Good question! Jupiter is the larger."],
        ["Mars is larger than Jupiter.", "Mars. Jupiter is smaller."],
    ),
    ("the Nile", "", ["Nile River"], ["The Amazon"]),
    ("São Paulo", "", ["Sao Paulo."], ["Paulo"]),
    ("C++", "", ["It is written in C++."], ["It is written in C."]),
    ("北京", "", ["中国的首都是北京。"], ["不是北京，是南京。"]),
    ("2024-03-05", "", ["It falls on 2024-03-05."], ["2024-05-03"]),
    ("[1, 2]", "", ["It returns `[1,2]`."], ["[1, 2, 3]", "(1, 2)"]),
    ("get_weather", "", ['get_weather({"city": "Oslo"})'], ["get_time({})"]),
]


@pytest.mark.parametrize(("reference", "prompt", "right", "wrong"), CASES, ids=[case[0] for case in CASES])
def test_the_answer_that_a_model_settles_on_is_what_counts(reference, prompt, right, wrong):
    assert is_matchable(reference)
    assert [answer for answer in right if not matches(answer, [reference], prompt)] == []
    assert [answer for answer in wrong if matches(answer, [reference], prompt)] == []


def test_any_of_several_references_is_right():
    assert matches("It is Bombay.", ["Mumbai", "Bombay"])


def test_a_sentence_is_left_to_the_judge():
    assert not is_matchable("Refunds reach the card within five working days.")


def test_a_number_never_matches_one_that_merely_contains_it():
    rng = random.Random(1)
    for _ in range(300):
        number = rng.randrange(1, 10 ** rng.randrange(1, 8))
        phrase = rng.choice(["{}", "The answer is {}.", "So she pays ${} in all.", "x = {}", "共{}个"])
        assert matches(phrase.format(rng.choice([str(number), f"{number:,}"])), [str(number)])
        longer = rng.choice([f"{number}0", f"1{number}", f"{number}.5", f"0.{number}", f"{number},000"])
        assert not matches(phrase.format(longer), [str(number)])


def test_no_text_breaks_the_grader():
    rng = random.Random(2)
    pieces = [
        "answer is ",
        "\\boxed{",
        "}",
        "1/0",
        "9" * 5000,
        "1e99",
        "=",
        " or ",
        "**",
        "\n",
        "(",
        "十",
        "٣",
        ".",
    ]
    for _ in range(300):
        answer = "".join(rng.choices(pieces, k=rng.randrange(8)))
        assert not matches(answer, ["42", "B", "yes", "Paris"])
