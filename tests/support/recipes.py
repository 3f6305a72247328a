"""Runs the recipes of docs/clients.md, as the page has them, with the real clients.

A client gets an empty home and no environment but its own, and has its telemetry and update checks off.
`make test-clients` installs them all.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import pytest

from tests.support.gateway import DEADLINE_SEC
from tests.support.kafka import ROOT, missing

PAGE = (ROOT / "docs/clients.md").read_text()
PAGE_URL = "http://127.0.0.1:8000"
NODE_MODULES = Path(sys.prefix) / "node_modules"

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.plugins = false
"""


@dataclass(frozen=True)
class Recipe:
    client: str
    """Its heading on the page."""
    language: str
    code: str
    codex_config: str = ""

    def changed(self, pattern, text):
        """With `text` in place of each match, of which there must be one."""
        assert re.search(pattern, self.code + self.codex_config), f"the recipe has no {pattern}"
        code, config = (re.sub(pattern, text, each) for each in (self.code, self.codex_config))
        return replace(self, code=code, codex_config=config)

    def then(self, code):
        return replace(self, code=f"{self.code}\n{code}\n")

    def run(self, url, key, folder):
        """Works in `folder`, and keeps its home beside it."""
        here = self.changed(re.escape(PAGE_URL), url)
        home = folder.with_name("home")
        (home / ".codex").mkdir(parents=True, exist_ok=True)
        (home / ".codex/config.toml").write_text(QUIET_CODEX + here.codex_config)
        path = os.pathsep.join([*_program_folders(self.client), os.defpath])
        environment = QUIET | {"HOME": str(home), "PATH": path, "TURNOUT_KEY": key}
        if self.language == "python":  # in this process, so that a framework is imported once
            with mock.patch.dict(os.environ, environment, clear=True):
                exec(compile(here.code, self.client, "exec"), {"__name__": "recipe"})
            return
        if self.language == "js":
            command, folder = [shutil.which("node"), "--input-type=module", "-e"], NODE_MODULES.parent
        else:
            command = ["bash", "-e", "-o", "pipefail", "-c"]
        done = subprocess.run(
            [*command, here.code],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SEC,
        )
        assert done.returncode == 0, done.stdout + done.stderr


def recipes_of(client):
    """The recipe under a heading, and one more for each of its `or:` lines."""
    blocks = _blocks_under(client)
    config = blocks.pop("toml", "")
    ((language, code),) = blocks.items()
    if language == "python":
        code = _blocks_under("In Python")["python"] + code
    choice = re.search(r"^.*\n(?:(?:#|//) or: .*\n)+", code, re.MULTILINE)
    lines = re.split(r"(?:#|//) or: ", choice[0]) if choice else ()
    codes = [code.replace(choice[0], line) for line in lines] or [code]
    return [Recipe(client, language, each, config) for each in codes]


def _blocks_under(heading):
    section = re.search(rf"^##+ {heading}\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL)[1]
    blocks = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
        blocks[language] = blocks.get(language, "") + code
    return blocks


def _program_folders(client):
    """Skips the test if the client is not installed, except that CI must have Codex."""
    absent = f"{client} is not installed: `make test-clients` runs it"
    if client == "Codex":
        package = importlib.util.find_spec("codex_cli_bin") or missing(absent)
        return [str(Path(package.origin).with_name("bin"))]
    if client == "LlamaIndex" and not importlib.util.find_spec("llama_index"):
        pytest.skip(absent)
    if client in ("Claude Code", "Vercel AI SDK"):
        return [str(NODE_MODULES / ".bin")] if NODE_MODULES.exists() else pytest.skip(absent)
    return []
