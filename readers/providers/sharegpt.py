"""ShareGPT's conversations, as fine-tuning tools keep them."""

import re

from ...schemas.jsontext import JsonObject, as_text
from ..values import decoded
from .dialect import Dialect

# Hermes and Qwen write a call into the text.
_TAGGED_CALL = re.compile(r"<tool_call>((?:(?!</?tool_call>).)*+)</tool_call>", re.DOTALL)


def _message(value: JsonObject) -> JsonObject | None:
    if "from" not in value or "value" not in value:
        return None
    speaker, said = as_text(value["from"]).lower(), value["value"]
    rest = {key: inner for key, inner in value.items() if key not in ("from", "value")}
    if speaker in ("function_call", "tool_call"):
        return {"role": "assistant", "tool_calls": said}
    if speaker == "gpt" and isinstance(said, str) and (tagged := _TAGGED_CALL.findall(said)):
        calls = [decoded(one) for one in tagged]
        return {"role": speaker, "content": _TAGGED_CALL.sub("", said), "tool_calls": calls}
    return {**rest, "role": speaker, "content": said}


DIALECT = Dialect(marks=("from",), message=_message)
