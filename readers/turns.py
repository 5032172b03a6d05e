"""Every provider's way of writing a prompt or a reply, brought to the chat shape."""

from contextlib import suppress

from ..schemas import jsontext
from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json, JsonObject, as_text

_TEXT = {"text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text"}
_REASONING = {"reasoning", "thinking", "redacted_thinking"}
_CALLS = {"tool_call", "tool_use", "server_tool_use", "function_call", "custom_tool_call"}
_CALLS |= {"mcp_call", "mcp_tool_use"}
_RESULTS = {"tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output"}
_REPLY_PARTS = _TEXT | _REASONING | _CALLS | {"message"}
ASSISTANT_ROLES = ("assistant", "model", "ai")


class _Turn:
    """Collects one turn's parts by kind, each in order."""

    def __init__(self, content: Json) -> None:
        self.texts: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[JsonObject] = []
        self.results: list[JsonObject] = []
        self.media: list[str] = []
        self._add(content)

    def _add(self, part: Json) -> None:
        if isinstance(part, list):
            for inner in part:
                self._add(inner)
        elif isinstance(part, dict):
            self._add_object(part)
        elif part is not None:
            self.texts.append(as_text(part))

    def _add_object(self, part: JsonObject) -> None:
        kind = part.get("type")
        if kind in _REASONING or part.get("thought") is True:
            thought = first_of(part, "thinking", "text", "content") or part.get("summary")
            self.reasoning += _Turn(thought).texts
        elif kind in _CALLS:
            self.calls.append(tool_call(part))
        elif kind in _RESULTS:
            result = first_of(part, "content", "response", "result", "output")
            text = "\n".join(_Turn(result).texts) if is_reply(result) else as_text(result or "")
            call_id = first_of(part, "tool_use_id", "call_id", "id")
            self.results.append({"role": "tool", "tool_call_id": call_id, "content": text})
        elif kind in _TEXT or "text" in part:
            self._add(first_of(part, "text", "content", "refusal", "value"))
        elif kind == "message" or part.keys() & {"role", "content", "parts", "tool_calls"}:
            self._add_message(part)
        elif kind is None:
            self.texts.append(as_text(part))
        else:
            self.media.append(f"[{kind}]")

    def _add_message(self, message: JsonObject) -> None:
        if thought := first_of(message, "reasoning_content", "reasoning"):
            self.reasoning += _Turn(thought).texts
        content = first_of(message, "content", "parts", "contents")
        # An object that is not a part is structured output, which some tracers store parsed.
        self._add(
            as_text(content) if isinstance(content, dict) and not _is_part(content) else content
        )
        self._add(message.get("refusal"))
        if audio := message.get("audio"):
            self._add(audio.get("transcript"))
        self.calls += map(tool_call, message.get("tool_calls") or [])
        if message.get("function_call"):
            self.calls.append(tool_call(message["function_call"]))


def first_of(record: JsonObject, *keys: str) -> Json:
    """The first of these fields that is not null."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def decoded(value: Json) -> Json:
    """Tracers store structures as JSON text, sometimes twice over. Other text stays as it is."""
    if isinstance(value, str) and value.startswith(("{", "[", '"{', '"[')):
        with suppress(ValueError):
            return decoded(jsontext.loads(value.encode()))
    return value


def tool_call(call: JsonObject) -> JsonObject:
    """A call in the chat shape, whose arguments are text."""
    inner = call.get("function") or call.get("custom") or call
    name, arguments = inner.get("name"), first_of(inner, "arguments", "input", "args")
    text = "" if arguments is None else as_text(arguments)
    call_id = first_of(call, "call_id", "id")
    if call.get("type") in ("custom", "custom_tool_call"):
        return {"id": call_id, "type": "custom", "custom": {"name": name, "input": text}}
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def sample_of(content: Json) -> JsonObject:
    """The sample for a message, its content or a list of parts. Reasoning is kept apart."""
    turn = _Turn(content)
    sample: JsonObject = {"output_text": "".join(turn.texts), "output_tools": turn.calls}
    if any(turn.reasoning):
        sample["output_reasoning"] = "\n".join(turn.reasoning)
    return sample


def is_reply(value: Json) -> bool:
    """Whether this is a provider's wrapping, as opposed to JSON that the model itself wrote."""
    if isinstance(value, list):
        return bool(value) and all(_is_assistant(part) or _is_part(part) for part in value)
    return _is_assistant(value) or is_completion(value) or is_response(value)


def is_completion(value: Json) -> bool:
    choices = value.get("choices") if isinstance(value, dict) else None
    if not isinstance(choices, list):
        return False
    return value.get("object") in ("chat.completion", "text_completion") or any(
        isinstance(choice, dict) and ("message" in choice or "finish_reason" in choice)
        for choice in choices
    )


def is_response(value: Json) -> bool:
    return isinstance(value, dict) and value.get("object") == "response" and "output" in value


def _is_assistant(value: Json) -> bool:
    return (
        isinstance(value, dict)
        and value.get("role") in ASSISTANT_ROLES
        and bool(value.keys() & {"content", "contents", "parts", "tool_calls", "function_call"})
    )


def _is_part(value: Json) -> bool:
    return isinstance(value, dict) and as_text(value.get("type")) in _REPLY_PARTS


def samples_of(output: Json) -> list[JsonObject]:
    """One sample for each choice of a reply. Any other value is itself the output."""
    if not is_reply(output):
        return [{"output_text": output}]
    if is_response(output):
        if output.get("status") in ("failed", "queued", "in_progress") and not output["output"]:
            raise Unreadable("failed_call", f'the response is "{output["status"]}", with no output')
        return [sample_of(output["output"])]
    if not is_completion(output):
        return [sample_of(output)]
    if not output["choices"] or any("delta" in choice for choice in output["choices"]):
        raise Unreadable("no_output", "it has no whole choice: send completions, not their chunks")
    return [sample_of(first_of(choice, "message", "text")) for choice in output["choices"]]


def source_of(output: Json) -> JsonObject:
    """The model and the id that a reply names."""
    if isinstance(output, dict) and "model" in output and is_reply(output):
        return {"model": output["model"], "response_id": output.get("id")}
    return {}


def messages_of(prompt: Json) -> list[JsonObject]:
    """Chat messages for a prompt: text, a list of turns, or a whole request."""
    if not prompt:
        return []
    if isinstance(prompt, list):
        return [message for turn in prompt for message in _messages_of_turn(turn)]
    if isinstance(prompt, dict) and (turns := first_of(prompt, "messages", "input", "prompt")):
        return with_system(first_of(prompt, "system", "instructions"), messages_of(turns))
    return _messages_of_turn(prompt)


def with_system(system: Json, messages: list[JsonObject]) -> list[JsonObject]:
    """The messages after instructions that were given apart, unless they are there already."""
    opening = _messages_of_turn({"role": "system", "content": system}) if system else []
    return messages if messages[:1] == opening else opening + messages


def _messages_of_turn(entry: Json) -> list[JsonObject]:
    given = entry if isinstance(entry, dict) else {}
    turn = _Turn(entry)
    role = given.get("role") or ("assistant" if turn.calls else "user")
    if not (turn.texts or turn.media or turn.calls) and (turn.results or "role" not in given):
        return turn.results
    joiner = "" if role in ASSISTANT_ROLES else "\n"
    message = {"role": role, "content": joiner.join(turn.texts + turn.media)}
    if turn.calls:
        message["tool_calls"] = turn.calls
    if "role" in given:
        message |= {key: given[key] for key in ("name", "tool_call_id") if given.get(key)}
    return [*turn.results, message]
