"""The `ai.*` attributes of the Vercel AI SDK."""

from ...schemas.jsontext import as_text
from ..values import first_of
from .recorded import RawSpan, Recorded


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    operation = as_text(given.get("ai.operationId") or "")
    if not operation:
        return None
    if "embed" in operation or "rerank" in operation:
        return Recorded("other")
    if operation == "ai.toolCall":
        return Recorded(
            "tool",
            input=first_of(given, "ai.toolCall.args", "ai.toolCall.input"),
            output=first_of(given, "ai.toolCall.result", "ai.toolCall.output"),
            tool_name=given.get("ai.toolCall.name"),
            call_id=given.get("ai.toolCall.id"),
        )
    reply = {
        "role": "assistant",
        "content": first_of(given, "ai.response.object", "ai.response.text", "ai.result.text"),
        "tool_calls": first_of(given, "ai.response.toolCalls", "ai.result.toolCalls"),
        "reasoning": given.get("ai.response.reasoning"),
        "finish_reason": given.get("ai.response.finishReason"),
    }
    return Recorded(
        "model" if operation.endswith((".doGenerate", ".doStream")) else "agent",
        input=first_of(given, "ai.prompt.messages", "ai.prompt"),
        tools=given.get("ai.prompt.tools"),
        messages=[reply],
    )
