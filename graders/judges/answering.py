"""Turns one question into calls, and their replies into an observation."""

import asyncio
import math
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ...schemas import jsontext
from ...schemas.jsontext import JsonObject
from ..base import Observation, abstained
from ..errors import GradingError
from ..running import errored
from .endpoint import Endpoint
from .meter import Meter
from .prices import CHARS_PER_TOKEN, Pricing, chars_in
from .questions import (
    ABSTAIN,
    Call,
    Chat,
    CosineQuestion,
    LabelQuestion,
    PairwiseQuestion,
    PromptMessage,
    ScoreQuestion,
)
from .remote import RemoteSettings
from .replies import content_of, read_label, read_score
from .votes import compared, scored, tally

REPLY_BYTES_MAX = 4 * 1024 * 1024
_CHOICES = ("A", "B", "tie")


class JudgeEndpoint(NamedTuple):
    """The endpoint that a judge calls, and its settings, both from the worker's own files."""

    endpoint: Endpoint
    settings: RemoteSettings
    pricing: Pricing


class NotJsonReply(GradingError):
    def __init__(self, content: bytes) -> None:
        what = "an HTML page" if content.lstrip()[:1] == b"<" else "not a JSON object"
        super().__init__("not_json", f"The reply is {what}. Check the judge's base URL.")
        self.reply = content.decode(errors="replace")


async def answer(question: Call, via: JudgeEndpoint, meter: Meter) -> Observation:
    if isinstance(question, CosineQuestion):
        return await _similarity(question, via, meter)
    if question.repeats == 1:
        return await _round(question, 0, via, meter)
    rounds = (_round(question, number, via, meter) for number in range(question.repeats))
    return tally(await asyncio.gather(*rounds), question.vote)


async def _round(question: Chat, number: int, via: JudgeEndpoint, meter: Meter) -> Observation:
    if not isinstance(question, PairwiseQuestion):
        return await _chat(question, question.messages, number, via, meter)
    orders = (question.output_as_a, question.output_as_b)
    return compared(
        *await asyncio.gather(*(_chat(question, o, number, via, meter) for o in orders))
    )


async def _chat(
    question: Chat, messages: list[PromptMessage], number: int, via: JudgeEndpoint, meter: Meter
) -> Observation:
    body = {**question.parameters, "model": question.model, "messages": messages}
    if "seed" in body:
        body["seed"] += number  # With one seed, repeats would be one vote counted many times.
    if question.response_format == "json_schema":
        labels = tuple(question.labels) if isinstance(question, LabelQuestion) else _CHOICES
        body["response_format"] = _schema(None if isinstance(question, ScoreQuestion) else labels)
    elif question.response_format == "json_object":
        body["response_format"] = {"type": "json_object"}
    chars, reply = chars_in(messages), None
    try:
        reply, tokens = await _post("/chat/completions", body, chars, via, meter)
        if tokens and _was_cut(reply, tokens, chars):
            reason = (
                f"The server read only {tokens:,} tokens of the prompt. Raise its context size."
            )
            return abstained(code="evidence_too_long", reason=reason)
        reply = content_of(reply)
        return _observation(question, reply)
    except Exception as error:
        return _unanswered(error, reply)


def _observation(question: Chat, text: str) -> Observation:
    if isinstance(question, ScoreQuestion):
        score, reason = read_score(text, *question.range)
        if score is None:
            return abstained(reason=reason)
        return scored(score, question.pass_threshold, {"reason": reason})
    is_label = isinstance(question, LabelQuestion)
    label, reason = read_label(text, question.labels if is_label else _CHOICES)
    if label == ABSTAIN:
        return abstained(reason=reason)
    fails = is_label and label not in question.passing_labels
    return Observation("fail" if fails else "pass", label, {"reason": reason})


async def _similarity(question: CosineQuestion, via: JudgeEndpoint, meter: Meter) -> Observation:
    body = {"model": question.model, "input": question.texts}
    reply = None
    try:
        reply, _ = await _post("/embeddings", body, sum(map(len, question.texts)), via, meter)
        score = _cosine(reply)
    except Exception as error:
        return _unanswered(error, reply)
    reason = f"The cosine of the two embeddings is {score:.4f}."
    return scored(score, question.pass_threshold, {"reason": reason})


def _cosine(reply: JsonObject) -> float:
    try:
        first, second = (entry["embedding"] for entry in reply["data"])
        product = math.fsum(a * b for a, b in zip(first, second, strict=True))
        # Rounded, so that a text and its copy reach a threshold of 1.
        score = round(product / (math.hypot(*first) * math.hypot(*second)), 9)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        score = math.nan
    if not math.isfinite(score):
        raise GradingError("bad_embeddings", "The reply does not hold two usable embeddings.")
    return score


async def _post(
    path: str, body: JsonObject, chars: int, via: JudgeEndpoint, meter: Meter
) -> tuple[JsonObject, int | None]:
    """The reply, and how many tokens the server counted in the prompt."""
    model = body["model"]
    response = await via.endpoint.call(
        path, msgspec.json.encode(body), model, chars // CHARS_PER_TOKEN, via.settings, meter
    )
    if len(response.content) > REPLY_BYTES_MAX:
        raise GradingError("reply_too_large", "The reply is larger than the limit of 4 MiB.")
    try:
        reply = jsontext.loads(response.content)
    except ValueError:
        reply = None
    billed = response.headers.get("x-litellm-response-cost")
    tokens = meter.received(reply if isinstance(reply, dict) else {}, model, via.pricing, billed)
    if not isinstance(reply, dict):
        raise NotJsonReply(response.content)
    return reply, tokens


def _unanswered(error: Exception, reply: JsonObject | str | None) -> Observation:
    reply = error.reply if isinstance(error, NotJsonReply) else reply
    raw = {} if reply is None else {"reply": jsontext.as_text(reply)}
    return Observation("error", None, errored(error).evidence | raw)


def _was_cut(reply: JsonObject, tokens: int, chars: int) -> bool:
    """Ollama silently cuts a prompt to its context size, which is a power of two by default."""
    fills_context = tokens > 2000 and abs(tokens - 2 ** round(math.log2(tokens))) <= 4
    return fills_context and (reply.get("system_fingerprint") == "fp_ollama" or chars > 6 * tokens)


@lru_cache(maxsize=256)
def _schema(labels: tuple[str, ...] | None) -> msgspec.Raw:
    """For one of `labels`, or for a score. The reason comes first, to be written first."""
    if labels is None:
        verdict = {"score": {"anyOf": [{"type": "number"}, {"type": "string", "enum": [ABSTAIN]}]}}
    else:
        verdict = {"label": {"type": "string", "enum": [*labels, ABSTAIN]}}
    schema = {
        "type": "object",
        "properties": {"reason": {"type": "string"}, **verdict},
        "required": ["reason", *verdict],
        "additionalProperties": False,
    }
    named = {"name": "verdict", "strict": True, "schema": schema}
    return msgspec.Raw(jsontext.dumps({"type": "json_schema", "json_schema": named}))
