"""The `gcp.vertex.agent.*` attributes of Google's Agent Development Kit."""

from ...schemas.jsontext import Json
from .recorded import RawSpan, Recorded


def read(span: RawSpan) -> Recorded | None:
    if span.name.startswith("execute_tool (merged"):
        # A summary of parallel calls, each of which has a span of its own.
        return Recorded("other")
    if "gcp.vertex.agent.tool_call_args" in span.attributes:
        return Recorded(
            "tool", _given(span, "tool_call_args"), output=_given(span, "tool_response")
        )
    if "gcp.vertex.agent.llm_request" in span.attributes:
        return Recorded("model", _given(span, "llm_request"), output=_given(span, "llm_response"))
    return None


def _given(span: RawSpan, name: str) -> Json:
    """With capture off, it writes an empty object."""
    value = span.attributes.get(f"gcp.vertex.agent.{name}")
    return None if value == "{}" else value
