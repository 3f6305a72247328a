import base64
import io
import json
import re
import subprocess
import sys

from PIL import Image

from tests.support.gateway import model, write_config
from tests.support.provider import Provider, Script


def able(received):
    if "tools" in received.body:
        return Script(tool_calls=[("report", {"answer": "OK"})])
    if found := re.search(rb"iVBOR[\w+/=]+", received.raw):
        red, _, _ = Image.open(io.BytesIO(base64.b64decode(found[0]))).getpixel((0, 0))
        return Script(text="Yellow." if red else "Green.")
    return Script(text='{"answer": "OK"}')


def unforced(received):
    is_forced = received.body.get("tool_choice") == "required"
    return Script(status=400, message="A tool cannot be forced.") if is_forced else able(received)


def strict(received):
    """It refuses two fields, and answers about an image without seeing it."""
    return (
        Script(status=400, message="Unsupported")
        if {"max_tokens", "tools"} & {*received.body}
        else Script(text="Green, or else yellow.")
    )


def probe(path, *options):
    command = [sys.executable, "-m", "turnout_cli", "check", "--config", str(path), "--probe", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_probe_says_what_fails_and_what_could_be_listed(tmp_path):
    with Provider() as provider:
        for name, script in {
            "large": able,
            "modest": unforced,
            "strict": strict,
            "down": Script(status=503),
        }.items():
            provider.script(name, script)
        working = [
            model("large", provider, 0.01, "messages"),
            model("modest", provider, api="responses", supports=["tools"]),
            model("vectors", provider, api="embeddings"),
        ]
        good = probe(write_config(tmp_path, working))
        broken = [
            working[0],
            model("strict", provider, supports=["tools", "vision"]),
            model("down", provider),
            model("twins", provider, endpoint=None)
            | {
                "deployments": [
                    {"name": name, "endpoint": provider.url, "upstream_model": upstream}
                    for name, upstream in {"east": "large", "west": "down"}.items()
                ]
            },
        ]
        bad = probe(write_config(tmp_path, broken), "--json")

    assert (good.returncode, good.stdout.count("it works; add it to supports")) == (0, 2), good.stdout
    verdicts = {(each["model"], each["check"]): each["verdict"] for each in json.loads(bad.stdout)["probes"]}
    assert {verdict for (name, _), verdict in verdicts.items() if name == "large"} == {"ok"}
    assert (verdicts["strict", "answer"], verdicts["strict", "vision"]) == ("ok", "note")
    assert "did not answer as asked" in bad.stdout
    assert bad.returncode == 1
    failed = "strict (max_tokens), strict (tools), down (answer), twins/west (answer)"
    assert bad.stderr == f"Error: these probes failed: {failed}\n"
