"""OpenTelemetry's GenAI conventions: attributes, span events and log records."""

from ...schemas.jsontext import Json, JsonObject, as_text
from ..providers.replies import unwrapped
from ..values import decoded, first_of, is_objects
from .recorded import RawSpan, Recorded
from .steps import Kind

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content"), "model"),
    **dict.fromkeys(("retrieval", "retrieve", "vector_db_retrieve"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    "execute_tool": "tool",
}
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"
MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    operation = as_text(given.get("gen_ai.operation.name") or "")
    prompt = [_message(name, fields) for name, fields in span.events if name in MESSAGE_EVENTS]
    choices = [_choice(fields) for name, fields in span.events if name == CHOICE_EVENT]
    messages = given.get("gen_ai.output.messages") or choices
    kind = KINDS.get(operation)
    if not operation and "gen_ai.tool.name" in given and not messages:
        kind = "tool"
    if span.is_log and prompt:
        return Recorded("prompt", prompt)
    if kind == "tool":
        # Strands gives a tool's arguments as a message, and its result as a choice.
        arguments = first_of(given, "gen_ai.tool.call.arguments", "tool_arguments")
        result = first_of(given, "gen_ai.tool.call.result", "tool_response")
        return Recorded(
            kind,
            input=prompt[0].get("content") if arguments is None and prompt else arguments,
            output=choices[0].get("content") if result is None and choices else result,
            tool_name=given.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "),
            call_id=given.get("gen_ai.tool.call.id"),
        )
    if not (operation or prompt or messages or "gen_ai.input.messages" in given):
        return None
    return Recorded(
        # An operation that is new to us is some part of an agent, unless a model replied in it.
        kind or ("other" if operation and "gen_ai.response.id" not in given else None),
        input=given.get("gen_ai.input.messages") or prompt or _pydantic_request(given),
        system=given.get("gen_ai.system_instructions"),
        tools=given.get("gen_ai.tool.definitions"),
        messages=messages,
        output=given.get("final_result"),
        documents=given.get("gen_ai.retrieval.documents"),
    )


def _message(event: str, fields: JsonObject) -> JsonObject:
    message = {key: fields[key] for key in ("role", "id", "name", "tool_calls") if key in fields}
    # The Agent Development Kit logs every message as a user's, with the real one inside.
    if isinstance(inner := decoded(fields.get("content")), dict) and "parts" in inner:
        message["role"] = inner.get("role") or MESSAGE_EVENTS[event]
    return {"role": MESSAGE_EVENTS[event], **message, "content": _content(fields.get("content"))}


def _choice(fields: JsonObject) -> JsonObject:
    message = first_of(fields, "message", "content")
    if isinstance(given := decoded(message), dict) and (message is given or unwrapped(message)):
        message = given
    else:
        message = {"content": _content(message)}
    beside = {key: fields[key] for key in ("tool_calls", "finish_reason") if fields.get(key)}
    return {"role": "assistant", **beside, **message}


def _content(content: Json) -> Json:
    """An event's attribute is flat, so it holds a list of parts as JSON text."""
    parts = decoded(content)
    if isinstance(parts, dict) and "role" in parts and is_objects(parts.get("parts")):
        return parts["parts"]
    keys = {"text", "toolUse", "toolResult", "reasoningContent", "image", "document"}
    is_parts = is_objects(parts) and all(len(part) == 1 and keys & part.keys() for part in parts)
    return parts if is_parts or (is_objects(parts) and unwrapped(parts)) else content


def _pydantic_request(given: JsonObject) -> Json:
    """Pydantic AI gives an agent's span the whole conversation, and no input."""
    messages = decoded(given.get("pydantic_ai.all_messages"))
    if not is_objects(messages):
        return None
    own = messages[int(given.get("pydantic_ai.new_message_index", 0)) :]
    return [message for message in own if message.get("role") == "user"][:1]
