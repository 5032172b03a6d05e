"""Reads a span by every convention that it follows, since one span often follows several."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from ...schemas import jsontext
from ...schemas.cases import INPUT_BYTES_MAX
from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.spans import Span
from ...schemas.times import Timestamp
from .. import skips
from ..mapping import Mapping
from ..providers.dialect import call
from ..providers.messages import text_of
from ..providers.requests import request_of, tools_of
from ..values import MISREAD, decoded, text_or_none, unquoted
from . import (
    genai,
    google_adk,
    langfuse,
    langsmith,
    litellm,
    logfire,
    mlflow,
    openinference,
    openllmetry,
    other_tools,
    vercel,
)
from .contents import agent_reply, documents_in, model_reply, question_in
from .recorded import RawSpan, Recorded
from .steps import Kind, Step, encode

# A new convention is a module with `read`, and a line here. The first to know a thing is believed.
CONVENTIONS = (
    vercel,
    google_adk,
    litellm,
    langsmith,
    openinference,
    openllmetry,
    genai,
    langfuse,
    mlflow,
    logfire,
)

_SLICES = "vetoline.slices."
# By field of a case, the attributes that give it, best first.
_FIELDS = {
    "conversation_id": ("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
    "source.user_id": ("user.id", "enduser.id", "gen_ai.user.id", "langfuse.user.id", "llm.user"),
    "source.model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
    "source.response_id": ("gen_ai.response.id", "ai.response.id"),
    "source.prompt_version": ("langfuse.observation.prompt.version",),
}
# Frameworks pass the application's own metadata on under a prefix of theirs.
_ENDINGS = {
    "conversation_id": ("session_id", "sessionId", "conversation_id", "thread_id"),
    "source.user_id": ("user_id", "userId", "user_api_key_end_user_id"),
    "source.model": ("ai.model.id", "langfuse.observation.model.name"),
}
_REDACTED = (openinference.REDACTED, litellm.REDACTED)
_NOTHING = (None, "", [])
_KEPT_CHARS_MAX = 1024 * 1024


def span_of(raw: RawSpan, mapping: Mapping, received_at: Timestamp) -> Span | None:
    """None for a log record that has nothing to do with a model."""
    for name, attributes in raw.events:
        if name == genai.DETAILS_EVENT:
            raw.attributes |= attributes
    step = Step(id=raw.id, parent=raw.parent, start_ns=raw.start_ns, end_ns=raw.end_ns)
    step.failed, step.is_log = raw.failed or "error.type" in raw.attributes, raw.is_log
    try:
        step.fields = _fields(raw) | mapping.fields_in(raw.attributes)
        _read_content(raw, step)
    except (Unreadable, *MISREAD):
        # What cannot be read is still scanned.
        step = _unread(step, as_text([*map(str, raw.attributes.values()), str(raw.events)]))
    if raw.is_log and step.kind == "other":
        return None
    data = encode(step)
    if len(data) > INPUT_BYTES_MAX:
        step = _unread(step, encode([step.replies, step.call]).decode())
    if not raw.id or len(data) > INPUT_BYTES_MAX:
        # A log record has no id, so its content tells a repeat from a new one.
        step.id = raw.id or jsontext.digest_bytes(data)[:16]
        data = encode(step)
    return Span(
        trace_id=raw.trace_id or raw.parent or step.id,
        is_root=not raw.parent or not raw.trace_id,
        step=data.decode(),
        received_at=received_at,
    )


def unread_span(trace_id: str, text: str, received_at: Timestamp) -> Span:
    step = _unread(Step(id=jsontext.digest(text)[:16]), text)
    return Span(
        trace_id=trace_id, is_root=False, step=encode(step).decode(), received_at=received_at
    )


def _unread(step: Step, text: str) -> Step:
    place = {name: getattr(step, name) for name in ("id", "parent", "start_ns", "end_ns", "is_log")}
    return Step(**place, kind="tool", unread=[text[:_KEPT_CHARS_MAX]])


def _fields(raw: RawSpan) -> JsonObject:
    found = [(use, value) for key, value in raw.attributes.items() if (use := _use_of(key))]
    ranked = sorted(found, key=lambda pair: pair[0][1], reverse=True)
    fields = {field: value for (field, _), value in ranked if value not in (None, "", "None")}
    return {**fields, "source.trace_id": raw.trace_id} if raw.trace_id else fields


@lru_cache(4096)
def _use_of(key: str) -> tuple[str, int] | None:
    """The field of a case that this attribute gives, and its rank among those that do."""
    if key.startswith(_SLICES):
        return f"slices.{key.removeprefix(_SLICES)}", 0
    for field, keys in _FIELDS.items():
        if key in keys:
            return field, keys.index(key)
        for rank, ending in enumerate(_ENDINGS.get(field, ()), len(keys)):
            if f".{key}".endswith(f".{ending}") and not key.startswith(("mcp.", "db.")):
                return field, rank
    return None


def _read_content(raw: RawSpan, step: Step) -> None:
    found = [one for convention in CONVENTIONS if (one := convention.read(raw))]
    step.kind = _kind(raw, found)
    is_unclaimed = step.kind == "other" and not raw.is_log and not _each(found, "kind")
    if is_unclaimed and (tool := other_tools.read(raw)):
        step.kind, found = "tool", [*found, tool]
    match step.kind:
        case "model" | "prompt":
            _read_model_call(raw, found, step)
        case "tool":
            name = _first(found, "tool_name") or raw.name
            step.call = call(name, _first(found, "input"), _first(found, "call_id"))
            step.result = text_of(decoded(unquoted(_first(found, "output"))))
        case "retrieval":
            step.documents = documents_in(_first(found, "documents"))
        case _:
            step.question = question_in(_first(found, "input"))
            outputs = (*_each(found, "messages"), *_each(found, "output"))
            step.replies = next(([said] for one in outputs if (said := agent_reply(one))), [])


def _kind(raw: RawSpan, found: Sequence[Recorded]) -> Kind:
    kinds = _each(found, "kind")
    if "traceloop.span.kind" in raw.attributes:
        # OpenLLMetry calls every function a task, where another convention knows better.
        kinds.sort(key=lambda kind: kind == "other")
    if kinds:
        return kinds[0]
    names_model = (
        "gen_ai.request.model" in raw.attributes and "gen_ai.agent.id" not in raw.attributes
    )
    return "model" if names_model or _first(found, "messages") else "other"


def _read_model_call(raw: RawSpan, found: Sequence[Recorded], step: Step) -> None:
    request = request_of(_first(found, "input"), _first(found, "system"))
    if request.is_from_judge:
        step.skip = skips.JUDGE_CALL
        return
    step.input = request.messages
    if step.kind == "prompt":
        return
    answer = model_reply(raw, step.input, _each(found, "messages"), _each(found, "output"))
    echoed = request_of(answer.request) if answer.request else request
    step.tools = tools_of(_first(found, "tools")) or request.tools or echoed.tools
    named = {"source.model": answer.model, "source.response_id": answer.id}
    step.fields = {key: value for key, value in named.items() if value} | step.fields
    if any(one.text in _REDACTED and not one.calls for one in answer.messages):
        step.skip = skips.REDACTED
    elif not answer.choices:
        step.skip = skips.FAILED_CALL if step.failed else skips.NO_TEXT
    else:
        finish = _first(found, "finish") or decoded(
            raw.attributes.get("gen_ai.response.finish_reasons")
        )
        finish = text_or_none(finish[-1] if isinstance(finish, list) and finish else finish or None)
        step.replies = answer.choices
        if finish and not (last := answer.messages[-1]).finish:
            step.replies[-1][-1] = replace(last, finish=finish.lower())


def _each(found: Sequence[Recorded], name: str) -> list[Json]:
    return [value for one in found if (value := getattr(one, name)) not in _NOTHING]


def _first(found: Sequence[Recorded], name: str) -> Json:
    return next(iter(_each(found, name)), None)
