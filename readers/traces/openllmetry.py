"""OpenLLMetry, which Traceloop's SDK writes, and the numbered attributes that others share."""

from ...schemas.jsontext import Json, as_text
from ..values import decoded, first_of
from .genai import KINDS
from .recorded import RawSpan, Recorded
from .steps import Kind

_KINDS: dict[str, Kind] = {"tool": "tool", "agent": "agent", "workflow": "other", "task": "other"}


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    if kind := _KINDS.get(as_text(given.get("traceloop.span.kind") or "")):
        return Recorded(
            kind,
            input=_unwrapped(given.get("traceloop.entity.input"), "inputs"),
            output=_unwrapped(given.get("traceloop.entity.output"), "outputs", "output"),
            tool_name=given.get("traceloop.entity.name"),
        )
    found = [fields for name, fields in span.events if name == "db.query.result"]
    if documents := [text for one in found if (text := one.get("db.query.result.document"))]:
        return Recorded("retrieval", documents=documents)
    prompt, messages = span.listed("gen_ai.prompt"), span.listed("gen_ai.completion")
    request = as_text(given.get("llm.request.type") or "")
    whole = given.get("gen_ai.completion")
    if not (prompt or messages or request or whole):
        return None
    return Recorded(
        KINDS.get(request),
        input=prompt or given.get("gen_ai.prompt"),
        tools=span.listed("llm.request.functions"),
        messages=messages,
        output=whole,
    )


def _unwrapped(value: Json, *keys: str) -> Json:
    """It records a function's arguments and LangChain's settings around the value itself."""
    given = decoded(value)
    if not isinstance(given, dict) or "kwargs" not in given:
        return value
    if (inner := first_of(given, *keys, "input_str")) is not None:
        return inner
    positional = given.get("args") or []
    return positional[0] if len(positional) == 1 and not given["kwargs"] else given
