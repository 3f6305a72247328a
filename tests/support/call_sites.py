"""Made-up templates, and what an application fills them in with."""

import random
import string

WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
TEMPLATES = [
    "You are a support agent for a shop. Today is {date}. The customer is {name}, account {id}. "
    "Use this order history:\n{document}\nBe brief, and never promise a refund.",
    "You are a lawyer's clerk. Read the contract below for {name} and list each risk that it holds.\n"
    "{document}\nToday is {date}. Cite clauses by number, under reference {id}.",
    "You are a writer of release notes. Turn these commits into a list that a manager can follow.\n"
    "{document}\nThe release is {id}, due on {date}, and {name} signs it off.",
]
CHINESE_TEMPLATES = [
    "你是商店的客服。今天是{date}。顾客是{name}，编号{id}。请参考订单记录：{document}。回答要简短，不要承诺退款。",
    "你是律师助理。请为{name}阅读下面的合同并列出风险：{document}。今天是{date}。引用条款时注明编号{id}。",
    "你是发布说明的作者。把这些提交整理成经理能看懂的清单：{document}。版本{id}于{date}发布，由{name}签字。",
]


def vocabulary(seed, size, chinese=False):
    rng = random.Random(seed)
    letters = [chr(0x4E10 + n) for n in range(2000)] if chinese else string.ascii_lowercase
    return ["".join(rng.choices(letters, k=2 if chinese else rng.randint(3, 8))) for _ in range(size)]


class Filler:
    """Its words are as unevenly common as a language's, so unrelated documents share some phrases."""

    def __init__(self, seed=0, chinese=False):
        self.rng, self._chinese = random.Random(seed), chinese
        self._words = [
            word for rank, word in enumerate(vocabulary(0, 3000, chinese), 1) for _ in range(300 // rank + 1)
        ]
        self.names = [" ".join(vocabulary(n + 1, 2, chinese)).title() for n in range(20)]
        self.day = 0

    def text(self, words):
        return ("" if self._chinese else " ").join(self.rng.choices(self._words, k=words))

    def date(self):
        if self._chinese:
            return f"2026年{self.day % 12 + 1}月{self.day + 1}日 星期{'一二三四五六日'[self.day % 7]}"
        return f"{WEEKDAYS[self.day % 7]}, {['March', 'April'][self.day % 2]} {self.day + 1}, 2026"

    def fill(self, template, **given):
        values = {"date": self.date(), "name": self.rng.choice(self.names), "id": self.rng.randbytes(8).hex()}
        return template.format(**{"document": self.text(30), **values, **given})
