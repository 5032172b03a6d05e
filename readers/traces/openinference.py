"""OpenInference, which Arize Phoenix and its instrumentations write."""

from ...schemas.jsontext import Json, JsonObject, as_text
from ..providers.messages import calls_in, calls_of, without_repeats
from ..values import decoded, first_of
from .recorded import RawSpan, Recorded
from .steps import Kind

KIND = "openinference.span.kind"
REDACTED = "__REDACTED__"
_KINDS: dict[str, Kind] = {"LLM": "model", "TOOL": "tool", "AGENT": "agent"}
_KINDS |= {"RETRIEVER": "retrieval", "RERANKER": "retrieval"}


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    messages = span.listed("llm.output_messages")
    if not (messages or KIND in given or "input.value" in given or "output.value" in given):
        return None
    name = as_text(given.get(KIND) or "").upper()
    kind = _KINDS.get(name, "other") if name not in ("", "UNKNOWN") else None
    # LlamaIndex marks the building of a request as a call, and the OpenAI Agents SDK marks a
    # handoff as a tool, beside the model's own call of it.
    if "._prepare_chat" in span.name or (
        span.name.startswith("handoff") and "tool.name" not in given
    ):
        return Recorded("other")
    if kind == "retrieval":
        documents = span.listed("retrieval.documents") or span.listed("reranker.output_documents")
        # Without them, the output is documents only if it is not the objects as Python prints them.
        output = given.get("output.value")
        is_printed = isinstance(output, str) and output.startswith('["<')
        return Recorded(kind, documents=documents or (None if is_printed else output))
    is_model = kind == "model" or (kind is None and bool(messages))
    asked = span.listed("llm.input_messages") if is_model else []
    if isinstance(called := decoded(given.get("llm.function_call")), dict):
        messages = messages or [{"role": "assistant"}]
        _add_call(messages[0], called)
    for message in (*asked, *messages):
        if isinstance(message, dict) and (function := message.pop("function_call_name", None)):
            arguments = message.pop("function_call_arguments_json", None)
            _add_call(message, {"name": function, "arguments": arguments})
    return Recorded(
        kind,
        input=asked or given.get("input.value"),
        tools=[tool.get("json_schema") for tool in span.listed("llm.tools")] or _tools(span),
        messages=messages if is_model else None,
        output=given.get("output.value"),
        finish=given.get("llm.finish_reason"),
        tool_name=given.get("tool.name"),
        call_id=first_of(given, "tool.id", "tool_call.id"),
    )


def _add_call(message: JsonObject, call: JsonObject) -> None:
    """A call in OpenAI's older form, which the message may list among its tool calls too."""
    new = without_repeats(calls_of(call), calls_in(message))
    message["function_call"] = [*calls_of(message.get("function_call")), *new]


def _tools(span: RawSpan) -> Json:
    settings = span.attributes.get("llm.invocation_parameters")
    found = decoded(settings) if isinstance(settings, str) and '"tools"' in settings else None
    return found.get("tools") if isinstance(found, dict) else None
