"""What a shape's reader is handed: the place for its cases, dead letters and skips."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..schemas import jsontext
from ..schemas.cases import dead_letter, make_case
from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.judge_mark import JUDGE_MARK
from ..schemas.records import Case, DeadLetter
from ..schemas.times import Timestamp
from . import skips
from .joiner import EventJoiner
from .mapping import MISSING, Mapping, find
from .turns import messages_of, samples_of, source_of

STAGE = "intake"
# In one message or request, whose results are all held at once.
ENTRIES_MAX = 100_000


def too_many() -> Unreadable:
    return Unreadable(
        "past_limit", f"it holds more than {ENTRIES_MAX:,} records: send fewer at once"
    )


@dataclass(slots=True)
class Reading:
    """The reading of one message, line or request."""

    position: str
    received_at: Timestamp
    mapping: Mapping
    skipped: Counter[str] | None = None
    joiner: EventJoiner | None = None
    # Finds a Batch request's body by its `custom_id`.
    batch_request: Callable[[str], Json] | None = None
    results: list[Case | DeadLetter] = field(default_factory=list)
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
        except (AttributeError, LookupError, TypeError, ValueError):
            # Readers take a recognised shape at its word, and any field can be of any type.
            message = "it is of a known shape, but a field is missing or of the wrong type"
            self._refuse(Unreadable("bad_field", message), payload)
        finally:
            self.position = outer

    def _refuse(self, problem: Unreadable, payload: Callable[[], bytes]) -> None:
        try:
            data = payload()
        except (ValueError, RecursionError):  # Too deep to be written out again.
            data = b""
        self.results.append(dead_letter(problem, data, self.position, STAGE, self.received_at))

    def add(self, record: JsonObject, samples: list[JsonObject]) -> None:
        """Make a case of a record in our own shape for each sample, with the mapped fields."""
        record = self._mapped(record)
        for number, sample in enumerate(samples):
            case = {**record, "sample": sample}
            if len(samples) > 1:
                case["id"] = f"{as_text(record.get('id') or self.position)}#{number}"
            self.results.append(make_case(case, self.position, self.received_at))

    def add_call(
        self,
        record: JsonObject,
        prompt: Json,
        output: Json,
        samples: list[JsonObject] | None = None,
    ) -> None:
        """Make the cases of one call to a model, unless one of our judges made it."""
        messages = messages_of(prompt)
        if messages and _is_judges_opening(messages[0]):
            self.skip(skips.JUDGE_CALL)
            return
        item = {**record.get("item", {})}
        if messages:
            item["messages"] = messages
        if isinstance(prompt, dict) and prompt.get("tools"):
            item["tools"] = prompt["tools"]
        source = {key: value for key, value in record.get("source", {}).items() if value}
        source |= {key: value for key, value in source_of(output).items() if value}
        self.add({**record, "item": item, "source": source}, samples or samples_of(output))

    def _mapped(self, record: JsonObject) -> JsonObject:
        if not self.mapping.fields:
            return record
        record = {**record}
        unlabelled = self.mapping.without_labels(self.original)
        for target, path in self.mapping.paths.items():
            group, _, name = target.partition(".")
            value = find(unlabelled if group == "item" else self.original, path)
            self.mapping.met[path] = value is not MISSING or self.mapping.met.get(path, False)
            if value is MISSING or target in ("output", "tools"):
                continue
            if not name:
                record[target] = value
            elif group == "item" or value not in (None, ""):
                record[group] = {**(record.get(group) or {}), name: value}
        return record


def _is_judges_opening(message: JsonObject) -> bool:
    # A judge opens with a system message. Into any other, a user could paste the mark.
    return message["role"] in ("system", "developer") and JUDGE_MARK in message["content"]
