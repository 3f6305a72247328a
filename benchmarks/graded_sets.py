"""The public sets of graded answers, which are kept outside the repository."""

from functools import cache
from pathlib import Path

from turnout.config.document import Document
from turnout.config.load import Config, assemble
from turnout.config.settings import Settings
from turnout.domain.facts import Ask
from turnout.learning.graded import GradedRow, read_rows
from turnout.semantics.asked import Asked
from turnout.semantics.reader import Reader, Reading
from turnout_lab.replay.loop import KEYRING

BASELINES = {
    "mmlu_pro": "gemini-1.5-pro-002",
    "routellm_mmlu": "gpt-4-1106-preview",
    "zeroeval_mix": "gpt-4o-2024-08-06",
    "bfcl_tools": "gpt-4o-2024-08-06",
    "routellm_gsm8k": "gpt-4-1106-preview",
    "routellm_mtbench": "gpt-4-1106-preview",
}


def config_of(folder: Path, floor: float) -> Config:
    settings = {
        "routing": {"baseline_model": BASELINES[folder.name], "quality_floor": floor},
        "evolution_agent": {"silent_period_sec": 0},
    }
    source = Document("settings", settings)
    models = Document.read(folder / "models.yaml")
    return assemble(source.validate(Settings), source, models, Document("rules", []), {})


@cache
def rows_of(folder: Path) -> list[GradedRow]:
    return list(read_rows(folder / "dev.jsonl.gz"))


class RememberingReader(Reader):
    """Reads each prompt once for all the seeds."""

    def __init__(self, config: Config) -> None:
        super().__init__(config.settings.semantics, KEYRING.secret)
        self._asked, self._read = cache(super().asked), {}

    def asked(self, ask: Ask, now_ms: int) -> Asked:
        return self._asked(Ask(user_turns=ask.user_turns), 0)

    def read(self, ask: Ask, header_intent: str | None, now_ms: int, asked: Asked | None = None) -> Reading:
        if (key := (ask.user_turns, header_intent)) not in self._read:
            self._read[key] = super().read(ask, header_intent, 0)
        return self._read[key]
