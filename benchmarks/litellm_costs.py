"""What LiteLLM makes of each usage shape, beside the cost that was worked out from the list prices.

Usage, in an environment that has `litellm`: python -m benchmarks.litellm_costs

It calls a server on loopback that gives the shape's answer, and reads the prices that it was installed with.
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from importlib.metadata import version

from benchmarks.usage_shapes import SHAPES, Shape


class Answering(BaseHTTPRequestHandler):
    """The first part of the path names the shape."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        shape = next(each for each in SHAPES if each.name == self.path.split("/")[1])
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(shape.answer).encode())

    def log_message(self, *_: object, **__: object) -> None:
        pass


def litellm_usd(shape: Shape, port: int) -> float:
    """The figure that its proxy logs as the call's spend."""
    litellm = import_module("litellm")
    model = shape.price_as.replace("x-ai/", "xai/")
    call = {"model": model, "api_base": f"http://127.0.0.1:{port}/{shape.name}", "api_key": "unused"}
    if shape.service_tier != "default":
        call["service_tier"] = shape.service_tier
    if "speed" in shape.usage:
        call["speed"] = shape.usage["speed"]
    if shape.api == "responses":
        answer = litellm.responses(input="Hello", **call)
    else:
        answer = litellm.completion(messages=[{"role": "user", "content": "Hello"}], **call)
    return float(answer._hidden_params["response_cost"] or 0)


def main() -> None:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"| Shape | Worked out | LiteLLM {version('litellm')} | |\n|---|---|---|---|")
        for shape in SHAPES:
            usd, theirs = shape.micro_usd / 1e6, litellm_usd(shape, server.server_port)
            print(f"| {shape.name} | {usd:.7f} | {theirs:.7f} | {'differs' * (abs(usd - theirs) > 1e-9)} |")
        server.shutdown()


if __name__ == "__main__":
    main()
