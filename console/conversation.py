"""Lays a masked case out for reading: its context, its turns, and the output that was graded."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ..graders.masking import Masker
from ..graders.transcript import calls_of, speaker_of, text_of_part
from ..graders.view import parse_json, read_tool_call
from ..schemas.jsontext import Json, JsonObject, as_text, dumps
from .json_layout import fields_of, indented
from .marking import Evidence, Piece, Quote, pieces_of
from .previews import ASKING_FIELDS

# What a page shows unless the whole is asked for.
_TEXT_CHARS_MAX = 20_000
_PAGE_CHARS_MAX = 400_000
_ENTRIES_MAX = 400
_LAST_TURNS_SHOWN = 2
_FOLDED_TURNS_MIN = 3


class Text(NamedTuple):
    pieces: list[Piece]
    is_json: bool
    # A JSON object has these in place of pieces.
    fields: list[tuple[str, "Text"]] = []

    @property
    def chars(self) -> int:
        own = sum(len(piece.text) for piece in self.pieces)
        return own + sum(len(name) + value.chars for name, value in self.fields)


class ToolCall(NamedTuple):
    name: str
    arguments: Text
    # By grader.
    objections: dict[str, str]


class Turn(NamedTuple):
    speaker: str
    text: Text
    calls: list[ToolCall]

    @property
    def has_objection(self) -> bool:
        return any(call.objections for call in self.calls)


class Stretch(NamedTuple):
    turns: list[Turn]
    folded: bool


class Conversation:
    def __init__(self, case: JsonObject, evidence: Evidence, masker: Masker, whole: bool) -> None:
        item, sample = case.get("item", {}), case.get("sample", {})
        self._evidence, self._masker, self._whole = evidence, masker, whole
        self.is_cut = False
        self._chars_left = _PAGE_CHARS_MAX
        # An agent's log may hold its calls in both places. They are shown where they were made.
        self._unplaced: dict[bytes, deque[int]] = defaultdict(deque)
        calls = self._some(sample.get("output_tools", []))
        for index, call in enumerate(calls):
            self._unplaced[dumps(call, sort_keys=True)].append(index)

        text = self._text(sample.get("output_text", ""), evidence.quotes)
        key, messages = _messages_of(item)
        turns = [self._turn(message) for message in self._some(messages)]
        left = sorted(index for indexes in self._unplaced.values() for index in indexes)
        self.output = Turn("assistant", text, [self._call(calls[index], index) for index in left])
        self.stretches = _stretches(turns)
        others = [(name, value) for name, value in item.items() if name != key]
        others += [(f"sample.{k}", v) for k, v in sample.items() if not k.startswith("output_t")]
        self.context = {name: self._text(value) for name, value in self._some(others)}

    def _turn(self, message: JsonObject) -> Turn:
        content = message.get("content", message.get("parts"))
        if content is None and "role" not in message:
            content = message
        parts = [*(content if isinstance(content, list) else [content]), message.get("refusal")]
        said = "\n".join(filter(None, map(text_of_part, parts)))
        calls = [self._call(call, self._place(call)) for call in self._some(calls_of(message))]
        return Turn(speaker_of(message), self._text(said), calls)

    def _place(self, call: Json) -> int | None:
        has_id = isinstance(call, dict) and call.get("id")
        indexes = self._unplaced.get(dumps(call, sort_keys=True)) if has_id else None
        return indexes.popleft() if indexes else None

    def _call(self, call: Json, index: int | None) -> ToolCall:
        name, arguments, _ = read_tool_call(call)
        if index is None:
            return ToolCall(name, self._text(arguments), {})
        quotes = self._evidence.call_quotes[index]
        objections = {
            grader: "failed on a condition that names this tool"
            for grader, expr in self._evidence.conditions.items()
            if f'"{name}"' in expr or f"'{name}'" in expr
        }
        objections |= self._evidence.calls[index]
        return ToolCall(name, self._text(arguments, quotes), objections)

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
    """And the field that they came from."""
    messages = item.get("messages")
    messages = parse_json(messages) if isinstance(messages, str) else messages
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        return "messages", messages
    for key in ASKING_FIELDS:
        if isinstance(item.get(key), str):
            return key, [{"role": "user", "content": item[key]}]
    return None, []


def _stretches(turns: list[Turn]) -> list[Stretch]:
    """In view are the opening, the end, and each call that a grader objects to with its lead-up."""
    opening = next((n for n, turn in enumerate(turns) if turn.speaker == "user"), 0)
    shown = {opening, *range(len(turns) - _LAST_TURNS_SHOWN, len(turns))}
    shown |= {n + by for n, turn in enumerate(turns) if turn.has_objection for by in (-1, 0, 1)}
    stretches = []
    for in_view, numbered in groupby(enumerate(turns), lambda pair: pair[0] in shown):
        some = [turn for _, turn in numbered]
        stretches.append(Stretch(some, not in_view and len(some) >= _FOLDED_TURNS_MIN))
    return stretches
