"""Bearer tokens for SASL OAUTHBEARER: from an OAuth server, or signed for AWS IAM."""

import asyncio
import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import quote

import httpx2
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from ...schemas.errors import UserError

# Less than a connection is allowed, so that a slow server is told from a slow broker.
_TIMEOUT_S = 4
_ASSUMED_LIFETIME_S = 60
_RETRY_AFTER_S = 1

# Gives a token and its lifetime in seconds, or raises `NoToken`.
Issuer = Callable[[], tuple[str, float]]


class NoToken(errors.KafkaConnectionError):
    """A failure to connect, so that a worker waits and tries again. The argument says why."""


class Tokens(AbstractTokenProvider):
    """One token serves the connections of every thread, and is renewed halfway to its expiry."""

    def __init__(self, issue: Issuer, extensions: Mapping[str, str] = {}) -> None:
        self._issue, self._extensions = issue, dict(extensions)
        self._lock = threading.Lock()
        self._token = self._problem = ""
        self._renew_at = self._expires_at = 0.0

    async def token(self) -> str:  # pyright: ignore[reportIncompatibleMethodOverride]
        return await asyncio.to_thread(self._current)

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _current(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, lifetime_s = self._issue()
                    self._renew_at, self._expires_at = now + lifetime_s / 2, now + lifetime_s
                except NoToken as problem:
                    self._problem, self._renew_at = problem.args[0], time.time() + _RETRY_AFTER_S
            if now >= self._expires_at:
                raise NoToken(self._problem)
            return self._token


def client_credentials(url: str, client: str, secret: str, scope: str | None) -> Issuer:
    if not re.match(r"https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url):
        raise UserError("VETOLINE_KAFKA_TOKEN_URL must begin with https://, unless on loopback.")
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    # RFC 6749, section 2.3.1, has both encoded.
    return partial(_ask_server, url, (quote(client, safe=""), quote(secret, safe="")), form)


def _ask_server(url: str, login: tuple[str, str], form: dict[str, str]) -> tuple[str, float]:
    """Of a refusal only the standard code is quoted, since the rest may repeat the secret."""
    try:
        reply = httpx2.post(url, data=form, auth=login, timeout=_TIMEOUT_S)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NoToken(f"VETOLINE_KAFKA_TOKEN_URL does not answer ({error})") from None
    try:
        body = reply.raise_for_status().json()
        return str(body["access_token"]), float(body.get("expires_in") or _ASSUMED_LIFETIME_S)
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        code = re.findall(r"(?:invalid|unauthorized|unsupported)_[a-z_]{1,20}", reply.text)
        raise NoToken(
            f"VETOLINE_KAFKA_TOKEN_URL answered {' '.join([str(reply.status_code), *code[:1]])}: "
            "check it, and VETOLINE_KAFKA_USERNAME, _PASSWORD and _SCOPE"
        ) from None


def aws_iam(address: str, default_region: str | None) -> Issuer:
    """MSK takes a request signed with the usual AWS credentials as a token."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UserError('AWS_MSK_IAM needs an extra: pip install "vetoline[aws]".') from None
    named = re.search(r"\.([a-z0-9-]+)\.amazonaws\.com", address)
    if not (region := named[1] if named else default_region):
        raise UserError("The broker's name does not say its region: set AWS_REGION.")

    def sign() -> tuple[str, float]:
        try:
            token, _ = generate_auth_token(region)
        # The signer's way of saying that there are no credentials is an AttributeError.
        except (AttributeError, ValueError, BotoCoreError, ClientError):
            raise NoToken("no AWS credentials were found, or they have expired") from None
        # It claims 15 minutes, but the credentials that signed it may end sooner.
        return token, _ASSUMED_LIFETIME_S

    return sign
