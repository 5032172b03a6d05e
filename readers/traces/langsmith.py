"""The attributes of LangSmith's OpenTelemetry export. Its text is in OpenLLMetry's."""

from ...schemas.jsontext import as_text
from .recorded import RawSpan, Recorded
from .steps import Kind

_KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "retriever": "retrieval"}


def read(span: RawSpan) -> Recorded | None:
    if (kind := span.attributes.get("langsmith.span.kind")) is None:
        return None
    documents = span.attributes.get("gen_ai.completion")
    return Recorded(_KINDS.get(as_text(kind).lower(), "other"), documents=documents)
