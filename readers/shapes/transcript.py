"""A whole conversation, in any dialect. Every assistant message in it is output."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from ..providers.messages import messages_of
from ..providers.replies import with_structured_answer
from ..providers.requests import Request, request_of
from ..reading import Reading
from ..values import decoded, first_of
from .beside import beside_output
from .flat import folded, sorted_fields

KEYS = ("messages", "conversations", "contents")
_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction")
_REPLY_KEYS = ("response", "completion", "reply", "answer", "result", "final_answer", "chosen")
_REPLY_KEYS += ("outputs", "generation", "prediction", "choices")


def matches(record: JsonObject) -> bool:
    return _key_in(record) is not None


def _key_in(record: JsonObject) -> str | None:
    named = (key for key in record if folded(key) in KEYS)
    return next((key for key in named if isinstance(decoded(record[key]), list)), None)


def read(record: JsonObject, reading: Reading) -> None:
    key = _key_in(record) or ""
    messages = with_structured_answer(messages_of(decoded(record[key]), ""), record)
    rest = {name: v for name, v in record.items() if name not in (key, "model", *_SYSTEM_KEYS)}
    if not messages or messages[-1].role != "assistant":
        # These messages may then be a prompt, and any assistant message in them only history.
        for name in (name for name in rest if folded(name) in _REPLY_KEYS):
            raise Unreadable(
                "unknown_shape",
                f'its "{key}" do not end with an assistant turn. If "{name}" is the output, '
                f"give --map output={name}",
            )
    if not any(message.role == "assistant" for message in messages):
        raise Unreadable(
            "unknown_shape",
            f'its "{key}" have no assistant turn to grade. Name the output with --map output=PATH',
        )
    opening = request_of(None, first_of(record, *_SYSTEM_KEYS), rest.get("tools"))
    if opening.tools:
        del rest["tools"]
    fields = sorted_fields(rest)
    fields["source"].setdefault("model", record.get("model"))
    system = [] if messages[:1] == opening.messages else opening.messages
    messages = beside_output(rest, []).added_to(messages)
    reading.add_conversation(fields, Request([*system, *messages], opening.tools))
