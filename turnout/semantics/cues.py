"""The words, in English and Chinese, that tell what a label stands over and what a sentence is for."""

import re
from enum import Enum, auto

from turnout.semantics import shape
from turnout.semantics.text import EXCERPT_CHARS, excerpt


class Role(Enum):
    """What stands under a label."""

    QUESTION = auto()
    TURN = auto()
    """Perhaps the question, or perhaps a name or a template's own words: "user", "input", "task"."""
    ANSWER = auto()
    MATERIAL = auto()
    """Documents, which a question may be about."""
    AMBIENT = auto()
    """What a client adds whatever is asked: reminders, the environment, standing instructions, metadata."""


ASKING = (Role.QUESTION, Role.TURN)


class Mood(Enum):
    REQUEST = auto()
    STATEMENT = auto()
    MANNER = auto()
    """How to answer, or as whom. Users write such sentences too."""
    FRAME = auto()
    """It speaks of the question, the user or the sources from outside, as only a template does."""


_NOUNS = {
    Role.QUESTION: """
        question query inquiry enquiry utterance asks asked ask q 问题 問題 提问 提問 问 询问 咨询 查询""",
    Role.TURN: """
        user human customer visitor client message msg input request prompt task instruction problem text
        content body description inst says said wrote writes
        用户 用戶 客户 顾客 访客 消息 留言 输入 请求 任务 题目 正文 内容 说 需求""",
    Role.ANSWER: "answer assistant ai bot agent response reply output 回答 答案 答 助手 回复 客服",
    Role.MATERIAL: """
        context document doc passage source excerpt snippet chunk reference result knowledge kb article notes
        background evidence retrieved retrieval faq attachment file page facts extract policy hits search
        selected
        上下文 文档 文檔 资料 資料 参考 片段 来源 结果 知识 知识库 背景 材料 文章 已知信息 附件 段落
        文件 政策 检索 搜索""",
    Role.AMBIENT: """
        system reminder environment env metadata meta info information instructions guideline rules persona
        role memory memories remember history conversation transcript profile preference setting config
        session state status workspace cwd directory shell os platform editor ide tool skill permission caveat
        notice notification hook id name username sender from to channel chat group thread time timestamp date
        timezone locale language lang device plan tier account format style tone header md sys automated title
        url ticket priority queue subject
        系统 提醒 提示 环境 元数据 信息 指令 规则 规范 要求 须知 注意事项 角色 设定 记忆 历史 记录 会话 状态
        目录 编号 昵称 姓名 用户名 发送者 发送人 发件人 渠道 频道 群 群聊 时间 日期 时区 语言 平台 设备
        等级 格式""",
}
_ROLES = {noun: role for role, nouns in _NOUNS.items() for noun in nouns.split()}
_CHINESE_NOUNS = sorted((noun for noun in _ROLES if not noun.isascii()), key=len, reverse=True)
_LABEL_WORD = re.compile("|".join(["[A-Z]?[a-z]+|[A-Z]+", *_CHINESE_NOUNS]))
_AFTER_THE_HEAD = frozenset({"for", "from", "to", "of", "about", "on", "in", "that", "which", "with", "by"})
_BRACKETED = re.compile(r"[(（][^)）]*")

_TEXT_WORK = "summari[sz]e|sum up|translate|extract|rewrite|rephrase|proofread|shorten|classify|pull out"
_HARD_WORK = "prove|derive|solve|compute|calculate|implement|debug|refactor|optimi[sz]e|show that"
_STUDY = "write|explain|find|design|analy[sz]e|compare|evaluate|determine"
_OTHER_WORK = (
    "describe|list|give|tell|show|help|fix|make|create|build|draft|compose|generate|review|estimate|assess"
    "|weigh|discuss|define|name|suggest|recommend|plan|add|cancel|change|check|send|convert|suppose|let|need"
)
_GREETING = "hi|hello|hey|thanks|thank you|good (?:morning|afternoon|evening|night)|bye|goodbye"
_SENTENCE_START = r"(?:^\W{0,4}|[.!:;,] +|\n)(?:please |now |then |and )?"
_REQUEST = re.compile(
    rf"{_SENTENCE_START}(?:{_TEXT_WORK}|{_HARD_WORK}|{_STUDY}|{_OTHER_WORK}|{_GREETING})\b"
    r"|^\W{0,4}(?:what(?! (?:you|we|they) )|why|how|who|where|which|can you|could you)\b"
    r"|\b(?:my|me|i(?![.)]))\b"
)
_CHINESE_REQUEST = re.compile(
    r"[吗嗎呢]|什[么麼]|怎[么麼样]|如何|为何|多少|哪|是谁|几[个点天岁]|请问|[你您]好|谢谢|[早晚]上好|再见"
    r"|我(?!们)|(?:^|[，。；：\n])(?:请|請|试|麻烦)?(?:(?:用|根据|基于).{1,12}?)?"
    r"(?:证明|求|解(?!答)|计算|推导|写|实现|设计|分析|比较|评估|论述|翻译|总结|概括|提取|列出|介绍|推荐"
    r"|找出|优化|把|将|给|讲)"
)
_WORK = re.compile(rf"\b(?:{_HARD_WORK})\b|证明|推导|求解|计算|实现")
_PROBLEM = re.compile(rf"(?:{_HARD_WORK}|{_STUDY})\b|请?(?:求|写|分析|设计|解释|比较|评估|论述)")
_WORD_PROBLEM = re.compile(r"\d\D+\d.*[?？]$")
_WORKS_ON_TEXT = re.compile(rf"{_SENTENCE_START}(?:{_TEXT_WORK})\b|翻译|总结|概括|提取|改写|润色")

_SOURCES = (
    "context|documents?|passages|policy|sources?|excerpts?|snippets?|extracts|results|notes|articles"
    "|references?|knowledge base|materials?|information"
)
_CHINESE_SOURCES = "上下文|文档|资料|片段|知识库|材料|信息|结果"
_NAMES_SOURCES = re.compile(rf"\b(?:{_SOURCES})\b|{_CHINESE_SOURCES}")
_NAMES_QUESTION = re.compile("question|query|问题|提问")
_FRAME_WORD = re.compile(rf"\b(?:{_SOURCES}|questions?|query|user|customer|visitor|conversation|instruction)")
_CLAUSE_START = r"(?:^\W{0,4}|, |\b(?:to|and|please|when|should|must|only|then) )"
_FRAME = re.compile(
    r"^(?:the following|below|this) is an? [\w ]{0,20}(?:conversation|instruction)"
    rf"|{_CLAUSE_START}(?:answer|answering|respond|reply|address|help|assist)\b[^.]{{0,60}}"
    r"\b(?:questions?|query|the (?:user|customer|visitor))\b"
    r"|\b(?:user|customer|visitor)(?:'s|’s)? (?:\w+ )?(?:question|query|message|request|ask|wrote|says)"
    r"[^.]{0,30}(?::|below|above|follows)"
    rf"|(?:{_CLAUSE_START}use|\b(?:using|given|based on|rely on|cite|consult|here (?:is|are)))\b"
    rf"[^.]{{0,30}}\b(?:{_SOURCES})\b"
    rf"|\b(?:{_SOURCES}) (?:\w+ ){{0,2}}(?:below|above|follows?|provided|retrieved)\b"
    rf"|\b(?:following(?! information)|retrieved|provided) (?:\w+ ){{0,2}}(?:{_SOURCES})\b"
)
_CHINESE_FRAME = re.compile(
    r"(?:回答|回复|解答)[^。]{0,12}(?:问题|提问|用户|客户|顾客)|(?:用户|客户|顾客)的?(?:问题|提问|消息|留言)"
    rf"|(?:根据|基于|依据|参考|结合|使用|以下是|下面是|以上是)[^。]{{0,12}}(?:{_CHINESE_SOURCES})"
)
_ASKS_FOR_A_REPLY = re.compile(
    r"\b(?:an?|your) (?:\w+,? ){0,3}(?:answer|reply|response)\b|\b(?:answer|help) the\b|回答|回复|作答"
)
_ONLY_A_REPLY = re.compile(
    r"(?:write|draft|give|compose) (?:an?|your) (?:\w+,? ){0,3}(?:answer|reply|response)"
)
_PERSONA = re.compile(
    r"\W{0,4}(?:you are|you're|act as|your (?:task|job|role) is|你是一|你是[^，。？]*(?:助手|客服|机器人))"
)
_MANNER = re.compile(
    r"\W{0,4}(?:please )?(?:answer|respond|reply|do not|don't|never|always|keep|be|use|cite|remember|avoid"
    r"|only|make sure|stay|think|sign|end|offer|say|follow|ignore|you (?:must|should|may)"
    r"|if (?:you|the|it|they|no\w*))\b"
    r"|.{0,80}\b(?:your (?:answer|reply|response)|tone)\b"
    r"|请?(?:不要|不得|务必|始终|保持|只|仅|如果|若|注意|禁止|切勿|勿)|.{0,20}(?:回答|回复|作答|语气)"
)

_POINTER = re.compile(
    r"\b(?:following|above|below|attached|this|these|here|it|its)\b"
    r"|以下|下[面列述文]|以上|上[面述文]|[这這该它]|[:：]$"
)
_OWN_MATERIAL = re.compile(r"[:：\n]\s*\S|[\"“「`]")
_FIRST_PERSON = re.compile(r"\b(?:I(?![.)])|[Mm]y)\b|我(?!们)")


def role_of(label: str) -> Role | None:
    """By the label's head noun: the last known word, before any "for", "from" or the like."""
    if label.isdecimal():
        return Role.MATERIAL
    role = None
    for word in map(str.lower, _LABEL_WORD.findall(_BRACKETED.sub("", label[:200]))):
        if role and word in _AFTER_THE_HEAD:
            break
        found = _ROLES.get(word) or _ROLES.get(word.removesuffix("s"))
        if found is Role.TURN and role not in (None, Role.TURN):
            continue  # "system message", "document text": the noun before says more
        role = Role.AMBIENT if found is Role.MATERIAL and role in (Role.AMBIENT, Role.TURN) else found or role
    return role


def mood_of(sentence: str) -> Mood:
    text = excerpt(sentence).lower()
    if "?" in text or "？" in text:
        return Mood.REQUEST
    frames = _FRAME.search(text) or (not text.isascii() and _CHINESE_FRAME.search(text))
    if frames and (_ASKS_FOR_A_REPLY.search(text) or not is_request(text)):
        mood = Mood.FRAME
    elif _PERSONA.match(text) or _MANNER.match(text) or _ONLY_A_REPLY.match(text):
        mood = Mood.MANNER
    else:
        return Mood.REQUEST if is_request(text) else Mood.STATEMENT
    return Mood.REQUEST if _WORK.search(text) or speaks_for_itself(sentence) else mood


def is_request(passage: str) -> bool:
    text = excerpt(passage).lower()
    if "?" in text or "？" in text or _REQUEST.search(text):
        return True
    return not text.isascii() and _CHINESE_REQUEST.search(text) is not None


def sets_a_problem(sentence: str) -> bool:
    """A quicker and narrower test than `is_request`."""
    text = sentence[:EXCERPT_CHARS].lower()
    return bool(_PROBLEM.match(text) or (not text.isascii() and _WORK.search(text)))


def is_hard_work(request: str) -> bool:
    """By its verb, by its terms, or as a question on several numbers."""
    text = excerpt(request).lower()
    return bool(
        _WORK.search(text)
        or _WORD_PROBLEM.search(text[-200:])
        or (_PROBLEM.match(text) and shape.looks_hard(text))
    )


def may_be_the_task(request: str) -> bool:
    """Beside a labelled question, "explain each step" and its like are the template's."""
    text = excerpt(request)
    return "?" in text or "？" in text or is_hard_work(text) or shape.looks_hard(text)


def may_direct(line: str) -> bool:
    """A quick test that spares most lines a look at each sentence. A template speaks at a line's ends."""
    text = excerpt(line).lower()
    if not text.isascii() or _PERSONA.match(text) or _MANNER.match(text):
        return True
    return _FRAME_WORD.search(text) is not None


def role_of_lead_in(sentence: str, *, runs_on: bool) -> Role | None:
    """What follows a template's sentence that ends in a colon. `runs_on` if that is in the same line."""
    if not names_sources(sentence):
        return Role.TURN
    if not _NAMES_QUESTION.search(sentence.lower()):
        return Role.MATERIAL
    return Role.TURN if runs_on else None


def is_persona(sentence: str) -> bool:
    return _PERSONA.match(sentence[:80].lower()) is not None


def names_sources(sentence: str) -> bool:
    return _NAMES_SOURCES.search(excerpt(sentence).lower()) is not None


def points_elsewhere(request: str) -> bool:
    """Whether a request is about something that it does not hold: "what is wrong with the code below?"."""
    text = excerpt(request).lower()
    return _POINTER.search(text) is not None and _OWN_MATERIAL.search(text) is None


def works_on_text(request: str) -> bool:
    """Whether it asks for a summary, a translation or the like, whatever the text itself may ask."""
    return _WORKS_ON_TEXT.search(excerpt(request).lower()) is not None


def speaks_for_itself(passage: str) -> bool:
    """Whether it is in the first person, as a user's own background is and a retrieved document is not."""
    return _FIRST_PERSON.search(passage, 0, 200) is not None
