"""A second server, on its own origin: the simulated models, and an example application with its chat page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import ClientSession, web

from turnout_lab.demo.models import Models


@dataclass
class Site:
    url: str = ""
    gateway_url: str = ""
    """Set once the gateway, which needs `url` first, has started."""


@asynccontextmanager
async def running_site(client: ClientSession, models: Models) -> AsyncIterator[Site]:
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
    app.add_routes(
        [web.get("/", page), web.post("/ask", ask), web.post("/v1/chat/completions", models.complete)]
    )
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        site.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield site
    finally:
        await runner.cleanup()
