"""Each cloud's credentials, from its maker's library, which is imported only when it is first asked.

A library finds the identity in the process's environment, keeps the token, and renews it before it ends.
"""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC
from typing import ClassVar
from urllib.parse import urlsplit

from yarl import URL

from turnout.config.model import Auth, Deployment
from turnout_gateway.dialects import Call, UpstreamError
from turnout_gateway.dialects.bedrock import error_name

LONGEST_USE_SEC = 180
"""After this the library is asked again. Each renews a token that has under about four minutes left."""
_AZURE_TIMEOUT_SEC = 10
_AZURE_AUDIENCES = {
    ".services.ai.azure.com": "https://ai.azure.com",
    ".azure.us": "https://cognitiveservices.azure.us",
    ".azure.cn": "https://cognitiveservices.azure.cn",
    "": "https://cognitiveservices.azure.com",
}
"""By the end of the endpoint's host."""


class NoCredentials(UpstreamError):
    """Its message is Turnout's own, so it is safe to log."""

    def __init__(self, message: str, status: int = 401) -> None:
        super().__init__(message, code="upstream_credentials", status=status)


@dataclass(frozen=True)
class Credential:
    secrets: Mapping[str, str] = field(repr=False)
    good_for_sec: float
    headers_for: Callable[[Call], Mapping[str, str]] = field(repr=False)
    """All the headers of a call. It does no I/O."""


class Cloud(ABC):
    """Making one, and `credential`, may block."""

    name: ClassVar[str]
    mend: ClassVar[str]
    role: ClassVar[str]
    """What an identity needs in order to call a model."""

    @abstractmethod
    def __init__(self, scope: str) -> None: ...

    @abstractmethod
    def credential(self) -> Credential: ...

    @staticmethod
    @abstractmethod
    def scope_of(deployment: Deployment) -> str:
        """What a credential is for. Deployments with one scope share it."""

    @staticmethod
    def rejects(status: int, headers: Mapping[str, str]) -> bool:
        """Whether an answer says that the credential itself is no good."""
        return status == 401


class Aws(Cloud):
    name = "AWS"
    mend = (
        "give Turnout a role, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "or set AWS_PROFILE and run `aws sso login`"
    )
    role = "the actions bedrock:InvokeModel and bedrock:InvokeModelWithResponseStream"

    def __init__(self, scope: str) -> None:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        _silence("botocore")
        session = Session()
        self._region = scope or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        if not self._region:
            raise NoCredentials("The endpoint names no AWS region: set the deployment's `region`.")
        session.set_config_variable("region", self._region)  # a role is then assumed in that region
        self._source = session.get_credentials()
        if self._source is None:
            raise NoCredentialsError

    def credential(self) -> Credential:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        keys = self._source.get_frozen_credentials()

        def signed(call: Call) -> Mapping[str, str]:
            url = URL(call.url)  # as aiohttp will send it
            service = "bedrock-mantle" if "bedrock-mantle" in (url.host or "") else "bedrock"
            request = AWSRequest("POST", str(url), call.headers, call.body)
            SigV4Auth(keys, service, self._region).add_auth(request)
            return dict(request.headers)

        ends_within = getattr(self._source, "refresh_needed", lambda _: False)  # lasting keys have no end
        good_for_sec = next((sec for sec in (LONGEST_USE_SEC, 30) if not ends_within(sec)), 0)
        secrets = {"key": keys.access_key, "secret": keys.secret_key, "token": keys.token or ""}
        return Credential(secrets, good_for_sec, signed)

    @staticmethod
    def scope_of(deployment: Deployment) -> str:
        return deployment.region or ""

    @staticmethod
    def rejects(status: int, headers: Mapping[str, str]) -> bool:
        name = error_name(headers)
        return name.startswith("ExpiredToken") or (status in (401, 403) and name != "AccessDeniedException")


class Google(Cloud):
    name = "Google Cloud"
    mend = (
        "give Turnout a service account, set GOOGLE_APPLICATION_CREDENTIALS to a credentials file, "
        "or run `gcloud auth application-default login`"
    )
    role = "the role Vertex AI User"

    def __init__(self, scope: str) -> None:
        import google.auth
        from google.auth.transport.requests import Request

        _silence("google.auth", "google.oauth2")
        self._transport = Request()
        self._source, _ = google.auth.default([scope], self._transport)

    def credential(self) -> Credential:
        source, headers = self._source, dict[str, str]()
        if not source.valid:
            source.refresh(self._transport)  # type: ignore[no-untyped-call]
        source.apply(headers)  # type: ignore[no-untyped-call]
        ends_at = source.expiry.replace(tzinfo=UTC).timestamp() if source.expiry else float("inf")
        return _bearer(str(source.token), ends_at, headers)

    @staticmethod
    def scope_of(deployment: Deployment) -> str:
        return "https://www.googleapis.com/auth/cloud-platform"


class Azure(Cloud):
    name = "Azure"
    mend = (
        "give Turnout a managed identity, set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, "
        "or run `az login`"
    )
    role = "the role Cognitive Services OpenAI User, or Cognitive Services User for other makers' models"

    def __init__(self, scope: str) -> None:
        from azure.identity import DefaultAzureCredential

        _silence("azure", "msal")
        self._scope = scope
        self._source = DefaultAzureCredential(read_timeout=_AZURE_TIMEOUT_SEC)

    def credential(self) -> Credential:
        token = self._source.get_token(self._scope)
        return _bearer(token.token, token.expires_on, {"authorization": f"Bearer {token.token}"})

    @staticmethod
    def scope_of(deployment: Deployment) -> str:
        host = urlsplit(deployment.endpoint or "").hostname or ""
        return next(
            f"{audience}/.default" for end, audience in _AZURE_AUDIENCES.items() if host.endswith(end)
        )


CLOUDS: dict[Auth, type[Cloud]] = {"aws": Aws, "google": Google, "azure": Azure}


def _bearer(token: str, ends_at: float, headers: Mapping[str, str]) -> Credential:
    good_for_sec = min(LONGEST_USE_SEC, (ends_at - time.time()) / 2)
    return Credential({"token": token}, good_for_sec, lambda call: {**call.headers, **headers})


def _silence(*loggers: str) -> None:
    """Their warnings quote what a token service or a helper program said, which may hold a secret."""
    for name in loggers:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
