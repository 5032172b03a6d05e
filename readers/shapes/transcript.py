"""A whole conversation, in any dialect. Every assistant message in it is output."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from ..providers.messages import messages_of
from ..providers.replies import with_structured_answer
from ..providers.requests import Request, system_messages, tools_of
from ..reading import Reading
from ..turn import last_reply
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
    for key, value in record.items():
        if folded(key) in KEYS and isinstance(decoded(value), list):
            return key
    return None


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
    if last_reply(messages) is None:
        raise Unreadable(
            "unknown_shape",
            f'its "{key}" have no assistant turn to grade. Name the output with --map output=PATH',
        )
    if tools := tools_of(rest.get("tools")):
        del rest["tools"]
    fields = sorted_fields(rest)
    fields["source"].setdefault("model", record.get("model"))
    system = system_messages(first_of(record, *_SYSTEM_KEYS))
    opening = [] if messages[:1] == system else system
    messages = beside_output(rest, []).added_to(messages)
    reading.add_conversation(fields, Request(opening + messages, tools))
