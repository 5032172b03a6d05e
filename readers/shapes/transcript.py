"""A chat transcript. The output is its last assistant turn, and the prompt all before that."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from ..reading import Reading
from ..turns import ASSISTANT_ROLES, sample_of
from .flat import sorted_fields

_REPLY_KEYS = ("response", "completion", "reply", "answer", "result")


def matches(record: JsonObject) -> bool:
    return isinstance(record.get("messages"), list)


def read(record: JsonObject, reading: Reading) -> None:
    rest = {**record}
    turns, system, model = rest.pop("messages"), rest.pop("system", None), rest.pop("model", None)
    replies = [number for number, turn in enumerate(turns) if turn.get("role") in ASSISTANT_ROLES]
    if not replies or replies[-1] != len(turns) - 1:
        # These messages are then a prompt, and any assistant turn in them is only history.
        for key in _REPLY_KEYS:
            if key in rest:
                raise Unreadable(
                    "unknown_shape",
                    f'its "messages" do not end with an assistant turn. If "{key}" is the output, '
                    f"give --map output={key}",
                )
    if not replies:
        raise Unreadable("unknown_shape", 'its "messages" have no assistant turn to grade')
    fields = sorted_fields(rest)
    fields["source"].setdefault("model", model)
    prompt = {"system": system, "messages": turns[: replies[-1]]} if replies[-1] else None
    reading.add_call(fields, prompt, None, [sample_of(turns[replies[-1]])])
