"""Signed webhooks, as the Standard Webhooks specification has them."""

import hmac
import time
import uuid
from base64 import b64decode, b64encode
from collections.abc import Sequence

from ...graders.config import SettingError
from ...schemas import times
from ...schemas.alerts import Alert
from ...schemas.jsontext import JsonObject, digest, dumps
from ...schemas.records import Decision
from .base import FeedSettings, Held, Refused, Sent
from .http import JSON, HttpReply, HttpSink, checked_url
from .views import as_json

_KEY_BYTES_MIN = 24
_CURE = "check its URL and the secret"


class WebhookSettings(FeedSettings, frozen=True, kw_only=True):
    url: str | None = None
    # For a URL that is itself a secret.
    url_env: str | None = None
    secret_env: str
    decisions: bool = False
    alerts: bool = False


class Webhook(HttpSink[WebhookSettings]):
    settings_type = WebhookSettings

    def __init__(self, settings: WebhookSettings) -> None:
        super().__init__(settings)
        if (settings.url is None) == (settings.url_env is None):
            raise SettingError("", 'it needs either "url" or "url_env". Set just one.')
        if settings.url is not None:
            self._url = checked_url(settings.url, "https://example.com/hook", "url_env")

    def read_secrets(self) -> None:
        if self.settings.url_env:
            self._url = self.secret_url(self.settings.url_env)
        variable = self.settings.secret_env
        self._keys = [_key(secret) for secret in self.secret(variable).split()]
        if min(map(len, self._keys)) < _KEY_BYTES_MIN:
            raise self.unusable(variable, '"whsec_" and the output of "openssl rand -base64 32"')

    async def send(self, records: Sequence[Sent]) -> None:
        (record,) = records
        kind, at = _kind_and_time(record)
        message = kind, record.id, at, as_json(record)
        reply = await self._post(*message)
        if reply.is_refusal:
            # Many receivers answer 400 to a bad signature, which every record would have.
            ping = await self._post("ping", uuid.uuid4().hex, times.now(), {})
            if ping.status == reply.status:
                raise Held(
                    f"it answered {reply.status}, and to a ping too: check the secret, and that "
                    'it accepts the type "ping"',
                    needs_person=True,
                )
            # It may have been mended between the two.
            first, reply = reply, await self._post(*message)
            if reply.status == first.status and ping.status not in (429, 502, 503, 504):
                raise Refused(f"the receiver answered {reply.status}")
        if not reply.ok:
            raise reply.held(_CURE)

    async def _post(self, kind: str, record_id: str, at: str, data: JsonObject) -> HttpReply:
        body = dumps({"type": kind, "timestamp": at, "data": data})
        message_id, now = f"msg_{digest([kind, record_id])}", int(time.time())
        headers = {
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": " ".join(signature(k, message_id, now, body) for k in self._keys),
        }
        return await self.request("POST", self._url, body, JSON | headers)


def signature(key: bytes, message_id: str, seconds: int, body: bytes) -> str:
    signed = f"{message_id}.{seconds}.".encode() + body
    return f"v1,{b64encode(hmac.digest(key, signed, 'sha256')).decode()}"


def _key(secret: str) -> bytes:
    """The secret's bytes, or none if it is not base64."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _kind_and_time(record: Sent) -> tuple[str, str]:
    if isinstance(record, Alert):
        return f"alert.{record.state}", record.at
    if isinstance(record, Decision):
        return "decision", record.decided_at
    return f"review.{record.action}", as_json(record).get("decided_at", record.received_at)
