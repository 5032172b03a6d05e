"""What was understood of the user's files, for `check` to show. All that it gives is masked."""

from collections import Counter
from collections.abc import Iterable

from ...graders.masking import Masker
from ...graders.masking.evidence import publishable
from ...graders.templates import key_in
from ...graders.view import View
from ...readers import Mapping
from ...readers.shapes.known import TITLES
from ...schemas.jsontext import JsonObject
from ...schemas.records import Case

_FLAWS = ("unread_content", "cut_off", "unread_input")


class Understood:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._first: JsonObject | None = None
        self._turns = 0
        # By flaw, how many turns have it and the first that does.
        self._unread: dict[str, JsonObject] = {}

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            view = View(case, self._masker)
            self._turns += 1
            self._first = self._first or self._masked(_outline(case, view))
            for flaw in (*view.flaws, *(["unread_input"] if "unread_input" in case.source else [])):
                if flaw not in self._unread:
                    example = self._masked({"id": case.id, "part": _part(flaw, view)})
                    self._unread[flaw] = {"turns": 0, "example": example}
                self._unread[flaw]["turns"] += 1

    def as_json(self, mapping: Mapping, skipped: Counter[str]) -> JsonObject:
        return {
            "shapes": {name: TITLES.get(name, "streams of chunks") for name in mapping.shapes},
            "turns": self._turns,
            "first": self._first,
            "unread": {flaw: self._unread[flaw] for flaw in _FLAWS if flaw in self._unread},
            "skipped": dict(+skipped),
        }

    def _masked(self, value: JsonObject) -> JsonObject:
        return publishable(value, self._masker)


def _outline(case: Case, view: View) -> JsonObject:
    return {
        "id": case.id,
        "question": case.item.get(key_in(case.item, "question") or ""),
        "answer": view.text,
        "calls": [{"name": call.name, "arguments": call.arguments} for call in view.tool_calls],
        "item": list(case.item),
    }


def _part(flaw: str, view: View) -> str:
    if flaw == "cut_off":
        return f"finish reason: {view.sample['cut_off']}"
    nameless = (call.arguments for call in view.tool_calls if not call.name)
    parts = [*(text for _, text in view.unread()), *nameless]
    return parts[0] if flaw == "unread_content" else ""
