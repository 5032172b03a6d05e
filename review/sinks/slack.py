"""Slack's incoming webhooks. What comes from a case is `plain_text`, which Slack never parses."""

import asyncio
from collections.abc import Sequence
from time import monotonic

from ...policy.routes import AUDIT
from ...schemas.alerts import Alert
from ...schemas.jsontext import JsonObject, dumps
from ...schemas.records import Review
from .base import FeedSettings, Refused, Sent
from .http import JSON, HttpSink
from .views import output_text, verdict_lines

INTERVAL_S = 1.0
_SECTION_CHARS_MAX = 3000
_TITLE_CHARS_MAX = 150
_CASES_SHOWN = 10
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Slack also answers 400 to a bad token or a missing channel. Only these are about the message.
_BAD_MESSAGE = (b"invalid_payload", b"invalid_blocks", b"invalid_blocks_format", b"msg_too_long")


class SlackSettings(FeedSettings, frozen=True, kw_only=True):
    url_env: str
    alerts: bool = False
    # Whether a message quotes the masked output and what the graders said of it.
    quote: bool = True


class Slack(HttpSink[SlackSettings]):
    settings_type = SlackSettings

    def __init__(self, settings: SlackSettings) -> None:
        super().__init__(settings)
        self._turn = asyncio.Lock()
        self._next_at = float("-inf")

    @property
    def place(self) -> object:
        return self.settings.url_env

    def read_secrets(self) -> None:
        self._url = self.secret_url(self.settings.url_env)

    async def send(self, records: Sequence[Sent]) -> None:
        (record,) = records
        assert isinstance(record, Review | Alert)
        message = _alert(record) if isinstance(record, Alert) else self._review(record)
        # Reviews and alerts come apart, and share the channel's rate.
        async with self._turn:
            await asyncio.sleep(max(0, self._next_at - monotonic()))
            self._next_at = monotonic() + INTERVAL_S
            reply = await self.request("POST", self._url, dumps(message), JSON)
        if reply.is_refusal and reply.body.strip() in _BAD_MESSAGE:
            raise Refused(f"Slack answered {reply.status} {reply.body.strip().decode()}")
        if not reply.ok:
            raise reply.held(f"check {self.settings.url_env}, and that the channel is not archived")

    def _review(self, review: Review) -> JsonObject:
        is_blind = review.route == AUDIT
        if review.action == "withdraw":
            outcome = "" if is_blind else f"Revision {review.revision}: {review.disposition}."
            return _message(f"Withdrawn from {review.route}", f"Case {review.case_id}", outcome)
        title, about = f"Review on {review.route}", [f"Case {review.case_id}"]
        if not is_blind:
            title += f" ({review.priority})"
            about.append(f"revision {review.revision}")
            about += [f"owner {review.owner}"] if review.owner else []
        quote = self.settings.quote
        return _message(
            title,
            ", ".join(about),
            "\n".join(verdict_lines(review, evidence=quote)),
            f"Output:\n{output_text(review) or '(none)'}" if quote else "",
            "" if is_blind else f"vetoline explain {review.case_key}",
        )


def _alert(alert: Alert) -> JsonObject:
    cases = ", ".join(alert.case_ids[:_CASES_SHOWN])
    if (more := len(alert.case_ids) - _CASES_SHOWN) > 0:
        cases += f" and {more:,} more"
    title = f"Alert{' ended' if alert.state == 'end' else ''}: {alert.kind}"
    freeze = "The release gate is frozen until a person lifts this." if alert.freezes else ""
    return _message(title, alert.subject, alert.message, freeze, cases and f"Cases: {cases}")


def _message(title: str, *sections: str) -> JsonObject:
    blocks = [{"type": "header", "text": _plain(title, _TITLE_CHARS_MAX)}]
    blocks += (
        {"type": "section", "text": _plain(text, _SECTION_CHARS_MAX)}
        for text in sections
        if text.strip()
    )
    # `text` is for notifications. Slack would link a URL in it, so it holds nothing of the case.
    return {
        "text": _escaped(title, _TITLE_CHARS_MAX),
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _plain(text: str, chars_max: int) -> JsonObject:
    return {"type": "plain_text", "text": _escaped(text, chars_max), "emoji": False}


def _escaped(text: str, chars_max: int) -> str:
    """Cut between entities, and counting UTF-16 units, which is never too few."""
    kept, room = [], chars_max - 1
    for char in text:
        piece = char.translate(_ESCAPES)
        room -= 2 if char > "\uffff" else len(piece)
        if room < 0:
            return "".join([*kept, "…"])
        kept.append(piece)
    return "".join(kept)
