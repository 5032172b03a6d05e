"""Finds a model's call in a span or log: GenAI old and new, OpenLLMetry and OpenInference."""

from typing import NamedTuple

from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json, JsonObject
from . import skips
from .joiner import EventJoiner
from .reading import Reading
from .turns import decoded, first_of, is_reply, messages_of, sample_of, samples_of, with_system

DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
_CHAT_OPERATIONS = ("chat", "text_completion", "completion", "generate_content")
_MODEL_KEYS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_SLICE_PREFIX = "vetoline.slices."
# OpenInference names each element of a list again: `tool_calls.0.tool_call.id`.
_ELEMENT_NAMES = ("message", "message_content", "tool_call")


class Signal(NamedTuple):
    """A span or a log record, whichever encoding it came in. Ids are hex."""

    trace_id: str
    span_id: str
    attributes: JsonObject
    failed: bool = False
    event_name: str = ""
    body: Json = None
    time_ns: int = 0


def read_span(span: Signal, reading: Reading) -> None:
    attributes = span.attributes
    is_llm = attributes.get("openinference.span.kind") == "LLM"
    if choices := decoded(attributes.get("gen_ai.output.messages")):
        if isinstance(choices, str) and choices.startswith(("[", "{")):
            raise Unreadable(
                "not_json",
                '"gen_ai.output.messages" is not whole JSON. If it was cut, raise '
                "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT in the application",
            )
        prompt = messages_of(decoded(attributes.get("gen_ai.input.messages")))
        prompt = with_system(decoded(attributes.get("gen_ai.system_instructions")), prompt)
        _add(span, prompt, _samples(choices if isinstance(choices, list) else [choices]), reading)
    elif samples := _samples(_numbered(attributes, "gen_ai.completion.")):
        _add(span, _numbered(attributes, "gen_ai.prompt."), samples, reading)
    elif is_llm and (samples := _openinference_samples(attributes)):
        prompt = _numbered(attributes, "llm.input_messages.")
        _add(span, prompt or decoded(attributes.get("input.value")), samples, reading)
    elif not (is_llm or _is_chat(attributes)):
        reading.skip(skips.NOT_CHAT)
    else:
        failed = span.failed or "error.type" in attributes
        reading.skip(skips.FAILED_CALL if failed else skips.NO_TEXT)


def read_log(log: Signal, reading: Reading) -> None:
    name = log.event_name or log.attributes.get("event.name")
    if name != "gen_ai.choice" and name not in _MESSAGE_EVENTS:
        return read_span(log, reading)
    joiner = reading.joiner = reading.joiner or EventJoiner()
    body, span = decoded(log.body) or {}, log.trace_id + log.span_id
    if name in _MESSAGE_EVENTS:
        # With no span there is no telling whose prompt this is.
        if log.span_id.strip("0"):
            joiner.remember(span, log.time_ns, {"role": _MESSAGE_EVENTS[name], **body})
        return None
    message = {"role": "assistant", "tool_calls": body.get("tool_calls"), **body.get("message", {})}
    sample = sample_of(message)
    prompt = joiner.prompt_for(span)
    # With capture off, a choice still names its tools, but gives no arguments.
    arguments = (call.get("function", {}).get("arguments") for call in sample["output_tools"])
    if "content" not in message and not any(arguments):
        return reading.skip(skips.NO_TEXT)
    return _add(log, prompt, [sample], reading, choice=body.get("index"))


def _add(
    signal: Signal, prompt: Json, samples: list[JsonObject], reading: Reading, choice: Json = None
) -> None:
    attributes = reading.original = signal.attributes
    trace_id, span_id = (one.strip("0") and one for one in (signal.trace_id, signal.span_id))
    response_id = attributes.get("gen_ai.response.id")
    call_id = span_id or response_id
    fields = {
        "id": f"{call_id}#{choice}" if call_id and choice else call_id,
        "conversation_id": first_of(attributes, "gen_ai.conversation.id", "session.id"),
        "slices": {
            key.removeprefix(_SLICE_PREFIX): value
            for key, value in attributes.items()
            if key.startswith(_SLICE_PREFIX)
        },
        "source": {
            "model": first_of(attributes, *_MODEL_KEYS),
            "trace_id": trace_id,
            "span_id": span_id,
            "response_id": response_id,
        },
    }
    reading.add_call(fields, prompt, None, samples)


def _samples(choices: list[Json]) -> list[JsonObject]:
    """With capture off, a choice may still have a role and a reason for finishing."""
    return [
        sample_of(choice)
        for choice in choices
        if not isinstance(choice, dict) or choice.keys() - {"role", "finish_reason", "index"}
    ]


def _openinference_samples(attributes: JsonObject) -> list[JsonObject]:
    raw = attributes.get("output.value")
    messages = _numbered(attributes, "llm.output_messages.")
    # The whole reply says which messages are choices, and which are parts of one.
    if len(messages) != 1 and is_reply(reply := decoded(raw)):
        return samples_of(reply)
    if samples := _samples(messages):
        return samples
    return [] if raw in (None, "__REDACTED__") else [{"output_text": raw}]


def _is_chat(attributes: JsonObject) -> bool:
    operation = first_of(attributes, "gen_ai.operation.name", "llm.request.type")
    return operation in _CHAT_OPERATIONS if operation else "gen_ai.request.model" in attributes


def _numbered(attributes: JsonObject, prefix: str) -> list[Json]:
    """The list that was flattened into attributes such as `PREFIX.0.tool_calls.1.name`."""
    tree: JsonObject = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) :][:1].isdecimal():
            steps = key[len(prefix) :].split(".")
            *parents, leaf = (step for step in steps if step not in _ELEMENT_NAMES)
            node = tree
            for step in parents:
                node = node.setdefault(step, {})
            node[leaf] = value
    return _with_lists(tree) or []


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}
