"""What a shape's reader is handed: the place for its cases, spans, dead letters and skips."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..schemas import jsontext
from ..schemas.cases import dead_letter, make_case
from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.messages import ROLES, Message
from ..schemas.records import Case, DeadLetter
from ..schemas.spans import Span
from ..schemas.times import Timestamp
from . import skips
from .mapping import Mapping, with_fields
from .providers.replies import Answer
from .providers.requests import Request, request_of
from .turn import turn_of, with_final_answer
from .values import MISREAD

STAGE = "intake"
# In one message or request, whose results are all held at once.
ENTRIES_MAX = 100_000
# A record may be a whole trace, which repeats its history in every call. A case is smaller.
RECORD_BYTES_MAX = 64 * 1024 * 1024
# Marks the fields of a case whose id has its number in it, and so is not to be mapped again.
_IS_NUMBERED = "#"
# What a record's own `sample` loses when its output is read anew.
_OUTPUT_KEYS = ("tool_calls", "first_step")

Found = Case | Span | DeadLetter


def too_many() -> Unreadable:
    return Unreadable(
        "past_limit", f"it holds more than {ENTRIES_MAX:,} records: send fewer at once"
    )


def record_too_large() -> Unreadable:
    message = "it is larger than the limit of 64 MiB. If it holds a list, put each entry on a line"
    return Unreadable("past_limit", message)


@dataclass(slots=True)
class Reading:
    """The reading of one message, line or request."""

    position: str
    received_at: Timestamp
    mapping: Mapping
    skipped: Counter[str] | None = None
    # Finds a Batch request's body by its `custom_id`.
    batch_request: Callable[[str], Json] | None = None
    # Takes a record that is one chunk of a stream. Only a file has the others at hand.
    gather: Callable[[JsonObject], bool] | None = None
    results: list[Found] = field(default_factory=list)
    # The record in hand as it came, in which the mapping's paths are looked up.
    original: JsonObject = field(default_factory=dict)

    def skip(self, reason: str) -> None:
        if self.skipped is not None:
            self.skipped[reason] += 1

    @contextmanager
    def entry(self, position: str, payload: Callable[[], bytes]) -> Generator[None]:
        """Read one entry inside this. If it is unreadable, it alone becomes a dead letter."""
        if len(self.results) > ENTRIES_MAX:
            raise too_many()
        outer, self.position = self.position, position
        try:
            yield
        except Unreadable as problem:
            self._refuse(problem, payload)
        except RecursionError:
            self._refuse(Unreadable("past_limit", str(jsontext.too_deep())), payload)
        except MISREAD:
            message = "it is of a known shape, but a field is missing or of the wrong type"
            self._refuse(Unreadable("bad_field", message), payload)
        finally:
            self.position = outer

    def _refuse(self, problem: Unreadable, payload: Callable[[], bytes]) -> None:
        try:
            data = payload()
        except (ValueError, RecursionError):  # Too deep to be written out again.
            data = b""
        self.results.append(self.dead_letter(problem, data))

    def dead_letter(self, problem: Unreadable, data: bytes) -> DeadLetter:
        return dead_letter(problem, data, self.position, STAGE, self.received_at)

    def add(self, record: JsonObject) -> None:
        """Make a case of a record in our own shape, with the mapped fields."""
        if mapped := self.mapping.fields_in(self.original):
            if record.get(_IS_NUMBERED):
                mapped.pop("id", None)
            record = with_fields(record, mapped)
        self.results.append(make_case(record, self.position, self.received_at))

    def add_call(self, fields: JsonObject, prompt: Json, answer: Answer) -> None:
        """Make a case of each choice of one call to a model, unless one of our judges made it."""
        request = prompt if isinstance(prompt, Request) else request_of(prompt)
        if answer.request and not request.messages:
            request = request_of(answer.request)
        if request.is_from_judge:
            self.skip(skips.JUDGE_CALL)
            return
        named = {"model": answer.model, "response_id": answer.model and answer.id}
        source = {**(fields.get("source") or {}), **{k: v for k, v in named.items() if v}}
        for number, choice in enumerate(answer.choices):
            own = self._numbered(fields, number) if len(answer.choices) > 1 else fields
            self.add_turn({**own, "source": source}, request, choice)

    def add_conversation(self, fields: JsonObject, request: Request, start: int = 0) -> None:
        """Make a case of a transcript, in which every assistant message from `start` is output."""
        messages, tools = request
        if self.mapping.unit == "turn":
            spoken = (n for n in range(start, len(messages)) if _may_be_output(messages[n]))
            first = next(spoken, len(messages))
            self.add_turn(fields, Request(messages[:first], tools), messages[first:])
            return
        replies = [n for n in range(start, len(messages)) if messages[n].role == "assistant"]
        for number, at in enumerate(replies, 1):
            own = self._numbered(fields, number) if len(replies) > 1 else fields
            self.add_turn(own, Request(messages[:at], tools), messages[at : at + 1])

    def add_turn(self, fields: JsonObject, request: Request, output: list[Message]) -> None:
        if self.mapping.unit == "turn":
            output = with_final_answer(output)
        item, sample = turn_of(request.messages, output)
        if request.tools:
            item["tools"] = request.tools
        # A column such as "Question" is the user's own word on it.
        own = fields.get("item") or {}
        if not isinstance(own, dict):
            raise Unreadable("bad_field", '"item" must be a JSON object')
        if own:
            taken = {name.casefold() for name in own} - {"messages"}
            item = own | {name: value for name, value in item.items() if name not in taken}
        if given := fields.get("sample"):
            sample = {k: v for k, v in given.items() if k not in _OUTPUT_KEYS} | sample
        source = {key: value for key, value in (fields.get("source") or {}).items() if value}
        if unread := sum(len(message.unread) for message in request.messages):
            source["unread_input"] = unread
        self.add({**fields, "item": item, "sample": sample, "source": source})

    def _numbered(self, fields: JsonObject, number: int) -> JsonObject:
        given = self.mapping.fields_in(self.original).get("id") or fields.get("id")
        return {**fields, "id": f"{as_text(given or self.position)}#{number}", _IS_NUMBERED: True}


def _may_be_output(message: Message) -> bool:
    """A result that names its tool may be all that is left of a call."""
    is_named_result = message.role == "tool" and message.name is not None
    return message.role == "assistant" or message.role not in ROLES or is_named_result
