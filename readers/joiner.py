"""Joins old-style GenAI log events, one a message, which may come in several requests."""

from collections import OrderedDict
from dataclasses import dataclass, field

from ..schemas import jsontext
from ..schemas.jsontext import JsonObject

_BYTES_MAX = 32 * 1024 * 1024
_OVERHEAD_BYTES = 1024


@dataclass(slots=True)
class _Prompt:
    # By digest, so that a request sent twice adds nothing.
    messages: dict[str, JsonObject] = field(default_factory=dict)
    size_bytes: int = 0
    answered: bool = False


class EventJoiner:
    """Remembers recent prompts by span. Only prompts wait here, never an output.

    Past its size it forgets the oldest, whose output is then graded without its prompt.
    """

    def __init__(self, bytes_max: int = _BYTES_MAX) -> None:
        self._bytes_max = bytes_max
        self._size_bytes = 0
        self._prompts: OrderedDict[str, _Prompt] = OrderedDict()

    def remember(self, span: str, time_ns: int, message: JsonObject) -> None:
        data = jsontext.dumps([time_ns, message])
        digest = jsontext.digest_bytes(data)
        prompt = self._prompts.setdefault(span, _Prompt())
        if digest in prompt.messages:
            return
        if prompt.answered:  # Another call within the same span begins.
            self._size_bytes -= prompt.size_bytes
            prompt = self._prompts[span] = _Prompt()
        self._prompts.move_to_end(span)
        prompt.messages[digest] = message
        prompt.size_bytes += len(data) + _OVERHEAD_BYTES
        self._size_bytes += len(data) + _OVERHEAD_BYTES
        while self._size_bytes > self._bytes_max:
            self._size_bytes -= self._prompts.popitem(last=False)[1].size_bytes

    def prompt_for(self, span: str) -> list[JsonObject]:
        """The messages so far. They stay, for the call's other choices and for a retry."""
        prompt = self._prompts.get(span)
        if prompt is None:
            return []
        prompt.answered = True
        return list(prompt.messages.values())
