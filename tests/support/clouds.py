"""Bedrock, Vertex and Azure on loopback, with the services that hand out their credentials.

    with Clouds(folder) as clouds, clouds.in_this_process():  # or give another process clouds.env
        ...  # give a model the keys of clouds.deployment("bedrock")
        clouds.expire()  # every credential that has been handed out

Each signature and token is checked with its maker's library (for Entra ID, the JWT library that MSAL uses).
A call that passes is answered as a `Provider` would, by the script of the model that its address names.
"""

import asyncio
import json
import re
import socket
import struct
import threading
import time
import zlib
from base64 import b64encode
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import google.auth.crypt
import google.auth.jwt
import jwt
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.provider import Provider, Received
from tests.support.provider_rules import House
from tests.support.provider_wire import WIRES

REGION = "eu-west-3"
MODELS = {
    "bedrock": "eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "vertex": "claude-sonnet-4-5@20250929",
    "gemini": "google/gemini-2.5-flash",
    "azure": "gpt-4.1",
}
AUTH = {"bedrock": "aws", "vertex": "google", "gemini": "google", "azure": "azure"}
BEDROCK_API_KEY = "ABSKQmVkcm9ja0FQSUtleQ"

_LOCATION = "/v1/projects/shop/locations/us-east5"
_PATHS = {
    "bedrock": f"/model/{MODELS['bedrock']}/invoke",
    "vertex": f"{_LOCATION}/publishers/anthropic/models/{MODELS['vertex']}:rawPredict",
    "gemini": f"{_LOCATION}/endpoints/openapi",
    "azure": "/openai/deployments/gpt-4.1/chat/completions?api-version=2024-10-21",
}
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_AZURE_AUDIENCE = "https://cognitiveservices.azure.com"
_BEDROCK_BETAS = {"interleaved-thinking-2025-05-14", "context-1m-2025-08-07", "context-management-2025-06-27"}
_SIGNATURE = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/\d{8}/(?P<scope>[^,]+), "
    r"SignedHeaders=(?P<names>[^,]+), Signature=(?P<signature>\w+)"
)


def aws_frame(payload, **headers):
    """One message of AWS's event stream, whose headers are all strings. botocore can only read them."""
    head = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        head += struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def aws_exception(name, message):
    return aws_frame({"message": message}, message_type="exception", exception_type=name)


def aws_chunk(event):
    """Of a server-sent event of the Messages API."""
    payload = {"bytes": b64encode(event.partition(b"data: ")[2].strip()).decode(), "p": "abcdefgh"}
    return aws_frame(payload, message_type="event", event_type="chunk", content_type="application/json")


class _Refusal(Exception):
    def __init__(self, status, body, headers=None):
        self.response = web.json_response(body, status=status, headers=headers)


def _aws_refusal(status, name, message):
    kind = f"{name}:http://internal.amazon.com/coral/com.amazon.coral.service/"
    return _Refusal(status, {"message": message}, {"x-amzn-ErrorType": kind})


class Clouds(Provider):
    def __init__(self, folder):
        claude = House(thinking_types=("enabled", "disabled"))
        houses = {"bedrock": claude, "vertex": claude, "gemini": House("gemini"), "azure": House()}
        super().__init__(strict={MODELS[door]: house for door, house in houses.items()})
        self._folder = folder
        key = rsa.generate_private_key(65537, 2048)
        pem, formats = serialization.Encoding.PEM, serialization.PrivateFormat
        self._key = key
        self._private = key.private_bytes(pem, formats.PKCS8, serialization.NoEncryption()).decode()
        self._public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        self._signer = google.auth.crypt.RSASigner(key)
        self._aws_keys = {}
        self._expired = set()
        self.secrets = []
        """All that the token services have handed out."""
        self.issuing = threading.Event()
        """While it is clear, the token services hang."""
        self.reset()

    def reset(self):
        super().reset()
        self.issued, self.turned_away = Counter(), Counter()
        """How many credentials were handed out, and how many calls had a bad one, by `auth`."""
        self.lifetime_sec = 3600
        self.token_failure = None
        """What the token services say in place of a token."""
        self.issuing.set()

    def expire(self):
        self._expired.update(self.secrets)

    @property
    def origin(self):
        return self.url.removesuffix("/v1")

    @property
    def env(self):
        """With these, each library asks this server and nothing else."""
        account = self._folder / "service-account.json"
        fields = {"type": "service_account", "project_id": "shop", "client_email": "turnout@shop.example"}
        uri = f"{self.origin}/token/google"
        account.write_text(json.dumps(fields | {"private_key": self._private, "token_uri": uri}))
        return {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.origin}/token/aws",
            "NO_GCE_CHECK": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(account),
            "IDENTITY_ENDPOINT": f"{self.origin}/token/azure",
            "IDENTITY_HEADER": "from-app-service",
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
        }

    @contextmanager
    def in_this_process(self):
        """Sets `env`, and fails if any host but this one is looked up."""
        strays, look_up = set(), socket.getaddrinfo

        def only_loopback(host, *more, **options):
            if host != "127.0.0.1":
                strays.add(host)
                raise OSError(f"{host} is not on loopback")
            return look_up(host, *more, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", only_loopback)
            for name, value in (self.env | {"no_proxy": "*"}).items():
                patch.setenv(name, value)
            try:
                yield
            finally:
                # A library that is still at work must not find its token service gone, and try another.
                self.issuing.set()
                for thread in threading.enumerate():
                    if thread.name == "credentials":
                        thread.join()
        assert not strays

    def deployment(self, door):
        """The keys of a deployment at `bedrock`, `vertex`, `gemini` or `azure`."""
        keys = {"endpoint": self.origin + _PATHS[door], "auth": AUTH[door]}
        more = {"bedrock": {"region": REGION}, "vertex": {}}
        return keys | more.get(door, {"upstream_model": MODELS[door].removeprefix("google/")})

    def _routes(self):
        return [
            web.route("*", "/token/{auth}", self._issue),
            web.post(
                "/model/{model}/{verb:invoke|invoke-with-response-stream}", self._guarded(self._bedrock)
            ),
            web.post(
                _LOCATION + "/publishers/anthropic/models/{model}:{verb:rawPredict|streamRawPredict}",
                self._guarded(self._vertex),
            ),
            web.post(_LOCATION + "/endpoints/openapi/chat/completions", self._guarded(self._gemini)),
            web.post("/openai/{rest:.*}", self._guarded(self._azure)),
            *super()._routes(),
        ]

    async def _issue(self, request):
        while not self.issuing.is_set():
            await asyncio.sleep(0.01)
        if self.token_failure:
            return web.json_response(self.token_failure, status=400)
        auth, serial = request.match_info["auth"], len(self.secrets)
        self.issued[auth] += 1
        ends_at = int(time.time()) + self.lifetime_sec
        claims = {"iat": int(time.time()), "exp": ends_at, "jti": str(serial)}
        if auth == "aws":
            keys = Credentials(f"ASIA{serial:016}", f"secret/{serial:08}", f"session+{serial:08}==")
            self._aws_keys[keys.access_key] = keys
            self.secrets += [keys.access_key, keys.secret_key, keys.token]
            expiry = datetime.now(UTC) + timedelta(seconds=self.lifetime_sec)
            answer = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "Token": keys.token}
            return web.json_response(answer | {"Expiration": expiry.isoformat()})
        if auth == "google":
            asked = google.auth.jwt.decode((await request.post())["assertion"], self._public)
            token = google.auth.jwt.encode(self._signer, claims | {"aud": asked["scope"]}).decode()
        else:
            token = jwt.encode(claims | {"aud": request.query["resource"]}, self._key, "RS256")
        self.secrets.append(token)
        return web.json_response(
            {"access_token": token, "expires_in": self.lifetime_sec, "expires_on": ends_at}
        )

    def _guarded(self, door):
        async def handle(request):
            try:
                return await door(request, await request.read())
            except _Refusal as refusal:
                return refusal.response

        return handle

    def _check_signature(self, request, raw):
        if request.headers.get("authorization") == f"Bearer {BEDROCK_API_KEY}":
            return
        given = _SIGNATURE.fullmatch(request.headers.get("authorization", ""))
        keys = given and self._aws_keys.get(given["key"])
        if not keys or request.headers.get("x-amz-security-token") != keys.token:
            name, message = "UnrecognizedClientException", "The security token in the request is invalid."
        elif keys.token in self._expired:
            name, message = "ExpiredTokenException", "The security token included in the request is expired"
        else:
            headers = {name: request.headers[name] for name in given["names"].split(";")}
            as_sent = AWSRequest("POST", self.origin + request.raw_path, headers, raw)
            as_sent.context["timestamp"] = request.headers["x-amz-date"]
            signer = SigV4Auth(keys, "bedrock", REGION)
            canonical = signer.canonical_request(as_sent)
            if signer.signature(signer.string_to_sign(as_sent, canonical), as_sent) == given["signature"]:
                return
            name, message = "InvalidSignatureException", f"The Canonical String should have been {canonical}"
        self.turned_away["aws"] += 1
        raise _aws_refusal(403, name, message)

    def _check_token(self, request, auth):
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        try:
            if auth == "google":
                google.auth.jwt.decode(token, self._public, audience=_GOOGLE_SCOPE)
            else:
                jwt.decode(token, self._public, ["RS256"], audience=_AZURE_AUDIENCE)
            if scheme == "Bearer" and token not in self._expired:
                return
        except (ValueError, jwt.InvalidTokenError):
            pass
        self.turned_away[auth] += 1
        raise _Refusal(401, {"error": {"code": 401, "message": f"The token {token} has expired."}})

    async def _bedrock(self, request, raw):
        self._check_signature(request, raw)
        body = json.loads(raw)
        if body.pop("anthropic_version", None) != "bedrock-2023-05-31":
            raise _aws_refusal(400, "ValidationException", "anthropic_version: Field required")
        if extra := body.keys() & {"model", "stream", "service_tier"}:
            raise _aws_refusal(400, "ValidationException", f"{min(extra)}: Extra inputs are not permitted")
        if set(body.pop("anthropic_beta", ())) - _BEDROCK_BETAS:
            raise _aws_refusal(400, "ValidationException", "invalid beta flag")
        body |= {"model": unquote(request.match_info["model"]), "stream": request.path.endswith("-stream")}
        received = self._note(request, raw, body)
        script = self._next_script(received)
        if script.status != 200:
            name = script.headers.get("x-amzn-ErrorType", "ValidationException")
            raise _aws_refusal(script.status, name, script.message)
        if not body["stream"]:
            return await self._answer(request, received, script, len(self.received))
        response = web.StreamResponse(headers={"content-type": "application/vnd.amazon.eventstream"})
        await response.prepare(request)
        frames, contents = b"", 0
        for is_content, event in WIRES["messages"](script, body, len(self.received)).events():
            if script.fault and is_content and contents == script.fault_after:
                frames += script.raw or b""
                break
            frames, contents = frames + aws_chunk(event), contents + is_content
        for start in range(0, len(frames), size := script.cut_bytes or len(frames)):
            await response.write(frames[start : start + size])
            await asyncio.sleep(0.001)
        return response

    async def _vertex(self, request, raw):
        self._check_token(request, "google")
        body, is_stream = json.loads(raw), request.match_info["verb"] == "streamRawPredict"
        is_right = body.pop("anthropic_version", None) == "vertex-2023-10-16" and "model" not in body
        if not is_right or bool(body.get("stream")) != is_stream:
            raise _Refusal(
                400, [{"error": {"code": 400, "message": "Bad body", "status": "INVALID_ARGUMENT"}}]
            )
        received = self._note(request, raw, body | {"model": request.match_info["model"]})
        return await self._answer(request, received, self._next_script(received), len(self.received))

    async def _gemini(self, request, raw):
        self._check_token(request, "google")
        if not json.loads(raw)["model"].startswith("google/"):
            raise _Refusal(400, [{"error": {"code": 400, "message": "Malformed publisher model"}}])
        return await self._handle(request)

    async def _azure(self, request, _):
        self._check_token(request, "azure")
        return await self._handle(request)

    def _note(self, request, raw, body):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(Received("messages", request.raw_path, headers, raw, body))
        return self.received[-1]
