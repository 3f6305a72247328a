"""A second server, on its own origin: the simulated models, and an example application with its chat page."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import ClientSession, web

from turnout_lab.demo.world import task_of


@dataclass
class Site:
    url: str = ""
    gateway_url: str = ""
    """Set once the gateway, which needs `url` first, has started."""


@asynccontextmanager
async def running_site(client: ClientSession) -> AsyncIterator[Site]:
    site = Site()

    async def page(_: web.Request) -> web.Response:
        text = Path(__file__).with_name("chat.html").read_text("utf-8")
        return web.Response(text=text.replace("$gateway", site.gateway_url), content_type="text/html")

    async def ask(request: web.Request) -> web.Response:
        """What an application's server does: it calls Turnout, and hands its page the trace id."""
        asked = await request.json()
        body = {"model": "auto", "messages": asked["messages"], "user": asked["user"]}
        async with client.post(f"{site.gateway_url}/v1/chat/completions", json=body) as answer:
            headers = {
                name: value for name, value in answer.headers.items() if name.lower().startswith("x-router-")
            }
            return web.json_response(await answer.json(), status=answer.status, headers=headers)

    app = web.Application()
    app.add_routes([web.get("/", page), web.post("/ask", ask), web.post("/v1/chat/completions", _complete)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        site.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield site
    finally:
        await runner.cleanup()


async def _complete(request: web.Request) -> web.Response:
    body = await request.json()
    task = task_of(str(body["messages"][-1].get("content")))
    tokens = 400 + len(str(body["messages"])) // 4, task.output_tokens if task else 150
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    message = {"role": "assistant", "content": f"This is a simulated answer from {body['model']}."}
    head = {"id": "simulated", "created": 0, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    parts: list[dict[str, object]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": usage},
    ]
    events = [*(json.dumps({**head, "object": "chat.completion.chunk", **part}) for part in parts), "[DONE]"]
    return web.Response(
        text="".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream"
    )
