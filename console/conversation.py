"""Lays a masked case out for reading: its context, its turns, and the output that was graded."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..graders.masking import Masker
from ..graders.transcript import Line, lines_of
from ..graders.view import Turn, parse_json
from ..readers.values import decoded
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.messages import ToolCall
from .json_layout import fields_of, indented
from .marking import Evidence, MarkedText, Quote, pieces_of
from .previews import ASKING_FIELDS

# What a page shows unless the whole is asked for.
_TEXT_CHARS_MAX = 20_000
_PAGE_CHARS_MAX = 400_000
_ENTRIES_MAX = 400
_LAST_TURNS_SHOWN = 2
_FOLDED_TURNS_MIN = 3
_SHOWN_IN_PLACE = ("output_text", "output_tools", "first_step")


class Text(NamedTuple):
    pieces: list[MarkedText]
    is_json: bool
    # A JSON object has these in place of pieces.
    fields: list[tuple[str, "Text"]] = []

    @property
    def chars(self) -> int:
        own = sum(len(piece.text) for piece in self.pieces)
        return own + sum(len(name) + value.chars for name, value in self.fields)


class ShownCall(NamedTuple):
    name: str
    arguments: Text
    # By grader.
    objections: dict[str, str]


class ShownMessage(NamedTuple):
    speaker: str
    text: Text
    calls: list[ShownCall]
    # How many messages just before it the page leaves out.
    left_out: int = 0

    @property
    def has_objection(self) -> bool:
        is_marked = any(piece.kind == "evidence" for piece in self.text.pieces)
        return is_marked or any(call.objections for call in self.calls)


class Stretch(NamedTuple):
    turns: list[ShownMessage]
    folded: bool


class ShownConversation:
    def __init__(self, case: JsonObject, evidence: Evidence, masker: Masker, whole: bool) -> None:
        item, sample = case.get("item", {}), case.get("sample", {})
        self._evidence, self._masker, self._whole = evidence, masker, whole
        self.is_cut = False
        self._chars_left = _PAGE_CHARS_MAX
        key, messages = _messages_of(item)
        turn = Turn({"messages": messages}, sample)
        *earlier, answer = lines_of(turn)
        self.output = self._message(answer, evidence.quotes)
        self.stretches = _stretches(list(self._worth_showing(earlier)))
        others = [(name, value) for name, value in item.items() if name != key and value != []]
        others += [(f"sample.{k}", v) for k, v in sample.items() if k not in _SHOWN_IN_PLACE]
        self.context = {name: self._text(value) for name, value in self._some(others)}

    def _worth_showing(self, lines: list[Line]) -> Iterator[ShownMessage]:
        """Of a long conversation: its start, its end, and each objection with its neighbours."""
        objected = (n for n, line in enumerate(lines) if self._is_objected_to(line))
        kept = {n + by for n in objected for by in (-1, 0, 1)} | {*range(len(self._some(lines)))}
        last = -1
        for n, line in enumerate(lines):
            if n in kept or n >= len(lines) - _LAST_TURNS_SHOWN:
                yield self._step(line)._replace(left_out=n - last - 1)
                last = n

    def _is_objected_to(self, line: Line) -> bool:
        evidence = self._evidence
        return line.step in evidence.step_quotes or any(n in evidence.calls for n, _ in line.calls)

    def _step(self, line: Line) -> ShownMessage:
        if line.step is None or line.speaker != "assistant":
            return self._message(line, [])
        own = self._evidence.step_quotes.get(line.step, [])
        return self._message(line, [*own, *self._evidence.quotes])

    def _message(self, line: Line, quotes: Sequence[Quote]) -> ShownMessage:
        calls = [self._call(call, index) for index, call in self._some(line.calls)]
        return ShownMessage(line.speaker, self._text(line.text, quotes), calls)

    def _call(self, call: ToolCall, index: int | None) -> ShownCall:
        name, arguments = call.name, call.arguments
        if index is None:
            return ShownCall(name, self._text(arguments), {})
        quotes = self._evidence.call_quotes[index]
        objections = {
            grader: "failed on a condition that names this tool"
            for grader, expr in self._evidence.conditions.items()
            if f'"{name}"' in expr or f"'{name}'" in expr
        }
        objections |= self._evidence.calls.get(index, {})
        return ShownCall(name, self._text(arguments, quotes), objections)

    def _text(self, value: Json, quotes: Sequence[Quote] = ()) -> Text:
        text = as_text(value)
        as_json = indented(text)
        if as_json and (fields := fields_of(text)):
            return Text([], True, [self._field(*field, quotes) for field in fields.items()])
        return self._marked(as_json or text, bool(as_json), quotes)

    def _field(self, name: str, written: str, quotes: Sequence[Quote]) -> tuple[str, Text]:
        """Masked again, since taking the escapes out could bring a secret to light."""
        mask, said = self._masker.text, parse_json(written)
        is_text = isinstance(said, str) and said.strip()
        shown = mask(said) if is_text else indented(written) or written
        own = [quote for quote in quotes if quote.field in (None, name)]
        return mask(name), self._marked(shown, not is_text, own)

    def _marked(self, text: str, is_json: bool, quotes: Sequence[Quote]) -> Text:
        chars_max = None if self._whole else min(_TEXT_CHARS_MAX, max(self._chars_left, 0))
        pieces = pieces_of(text, quotes, chars_max)
        self._chars_left -= sum(len(piece.text) for piece in pieces)
        self.is_cut |= any(piece.kind == "cut" for piece in pieces)
        return Text(pieces, is_json)

    def _some(self, entries: list) -> list:
        if self._whole or len(entries) <= _ENTRIES_MAX:
            return entries
        self.is_cut = True
        return entries[:_ENTRIES_MAX]


def _messages_of(item: JsonObject) -> tuple[str | None, list[JsonObject]]:
    """The field that holds the conversation, and its messages."""
    messages = item.get("messages")
    if isinstance(messages := decoded(messages), list):
        return "messages", messages
    for key in ASKING_FIELDS:
        if isinstance(item.get(key), str):
            return key, [{"role": "user", "content": item[key]}]
    return None, []


def _stretches(turns: list[ShownMessage]) -> list[Stretch]:
    """In view are the opening, the end, and each call that a grader objects to with its lead-up."""
    opening = next((n for n, turn in enumerate(turns) if turn.speaker == "user"), 0)
    shown = {opening, *range(len(turns) - _LAST_TURNS_SHOWN, len(turns))}
    shown |= {n + by for n, turn in enumerate(turns) if turn.has_objection for by in (-1, 0, 1)}
    stretches = []
    for in_view, numbered in groupby(enumerate(turns), lambda pair: pair[0] in shown):
        some = [turn for _, turn in numbered]
        stretches.append(Stretch(some, not in_view and len(some) >= _FOLDED_TURNS_MIN))
    return stretches
