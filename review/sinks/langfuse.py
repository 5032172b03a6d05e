"""Verdicts as scores on Langfuse's traces.

Langfuse replaces a score that has the same id, name and timestamp. All three follow from the case
alone, so a redelivery adds nothing and a revision takes the place of the one before.
"""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Annotated, TypeGuard

from msgspec import Meta

from ...graders.config import SettingError
from ...schemas.erasures import TURN_DIGITS
from ...schemas.jsontext import Json, JsonObject, as_text, digest, dumps
from ...schemas.records import Decision
from ...schemas.topics import Topic
from .base import FeedSettings, Refused, Sent
from .http import JSON, HttpReply, HttpSink, checked_url
from .views import explanation

_COMMENT_CHARS_MAX = 1000


class LangfuseSettings(FeedSettings, frozen=True, kw_only=True):
    url: str
    public_key_env: str = "LANGFUSE_PUBLIC_KEY"
    secret_key_env: str = "LANGFUSE_SECRET_KEY"
    environment: Annotated[str, Meta(pattern=r"^(?!langfuse)[a-z0-9_-]{1,40}\Z")] | None = None


class Langfuse(HttpSink[LangfuseSettings]):
    settings_type = LangfuseSettings
    batch_max = 20

    def __init__(self, settings: LangfuseSettings) -> None:
        super().__init__(settings)
        if self.routes:
            raise SettingError("routes", "this sink takes every decision. Remove this key.")
        url = checked_url(settings.url, "https://cloud.langfuse.com", "secret_key_env")
        self._url = f"{url.rstrip('/')}/api/public/scores"

    @property
    def topics(self) -> list[Topic]:
        return [Topic.DISPOSITIONS]

    def takes(self, record: Sent) -> bool:
        return super().takes(record) and _is_scored(record)

    def read_secrets(self) -> None:
        keys = map(self.secret, (self.settings.public_key_env, self.settings.secret_key_env))
        login = b64encode(":".join(keys).encode()).decode()
        self._headers = {**JSON, "Authorization": f"Basic {login}"}

    async def send(self, records: Sequence[Sent]) -> None:
        # Only the last revision, since one request's scores are stored in no known order.
        decisions = filter(_is_scored, records)
        scores = list({one["id"]: one for d in decisions for one in self._scores(d)}.values())
        if not scores:
            return
        reply = await self._post(scores)
        # A server before 4.59 takes one score in a request.
        for score in scores if reply.status == 400 else ():
            if not (reply := await self._post(score)).ok:
                break
        # A 207 does not say which were rejected. Sending the others again does no harm.
        if reply.is_refusal or reply.status == 207:
            raise Refused(f"Langfuse answered {reply.status}, and did not take every score")
        if not reply.ok:
            keys = f"{self.settings.public_key_env} and {self.settings.secret_key_env}"
            raise reply.held(f"check its URL and region, {keys}")

    async def _post(self, body: Json) -> HttpReply:
        return await self.request("POST", self._url, dumps(body), self._headers)

    def _scores(self, decision: Decision) -> Iterator[JsonObject]:
        about = {"case_id": decision.case_id, "case_key": decision.case_key}
        about |= {"revision": decision.revision, "policy": decision.policy.id}
        environment = self.settings.environment
        for name, value, comment in _verdicts(decision):
            yield {
                # A case that a late span gave its turn begins its key as the one it replaces did.
                "id": digest([decision.case_key[:TURN_DIGITS], name]),
                "timestamp": decision.received_at,
                "traceId": as_text(decision.source["trace_id"]),
                "name": f"vetoline.{name}",
                "value": value,
                "dataType": "CATEGORICAL" if isinstance(value, str) else "NUMERIC",
                "comment": comment[:_COMMENT_CHARS_MAX],
                "metadata": about,
                **({"environment": environment} if environment else {}),
            }


def _is_scored(record: Sent) -> TypeGuard[Decision]:
    if not isinstance(record, Decision) or record.replaced_by:
        return False
    return bool(record.source.get("trace_id"))


def _verdicts(decision: Decision) -> Iterator[tuple[str, str | float, str]]:
    """A grader's error has a category of its own and no number, so it is never a verdict."""
    yield "disposition", decision.disposition, ", ".join(one.code for one in decision.reasons)
    for grade in decision.grades:
        yield grade.grader, grade.status, explanation(grade)
        if grade.score is not None and grade.status != "error":
            yield f"{grade.grader}.score", grade.score, ""
