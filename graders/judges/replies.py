"""Reads a judge's reply. Anything short of one clear verdict is an error, never a guess."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ...schemas.errors import quoted
from ...schemas.jsontext import Json, JsonObject, as_text, repaired
from ..errors import GradingError
from .questions import ABSTAIN

V = TypeVar("V")

_THOUGHT = re.compile(r"\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Where the chat template opens the reasoning, the reply has only the closing tag.
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_OBJECT_OR_THOUGHT_END = re.compile(rf'\{{\s*"|{_THOUGHT_END.pattern}', re.IGNORECASE)
_OPENS_WITH_OBJECT = re.compile(r'\s*(?:```\w*\s*)?\{\s*"')
_AROUND_LABEL = " \t\r\n\"'`*“”‘’"
_ENDS_LINE = re.compile(r"[ \t`.\]]*(?:[\r\n]|\Z)")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")


class Pairs(list[tuple[str, Json]]):
    """An object's members, so that a key given twice is seen twice."""


_DECODER = json.JSONDecoder(object_pairs_hook=Pairs, strict=False)


class Statement(NamedTuple):
    members: Pairs
    # An object in mid-sentence is being quoted. It can contradict a verdict, but not be one.
    is_quoted: bool


def folded(label: str) -> str:
    """Without letter case, invisible characters, quotes, emphasis or a closing full stop."""
    normal = unicodedata.normalize("NFKC", label)
    visible = "".join(char for char in normal if unicodedata.category(char) != "Cf")
    return (
        visible.lstrip(_AROUND_LABEL).rstrip(f"{_AROUND_LABEL}.!。").casefold() or visible.strip()
    )


def content_of(completion: JsonObject) -> str:
    choices = completion.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    if not isinstance(choice, dict) or not isinstance(message := choice.get("message"), dict):
        raise GradingError("no_choices", "The reply has no choices.")
    content = message.get("content")
    parts = [part for part in content if isinstance(part, dict)] if type(content) is list else []
    if message.get("refusal") or any(part.get("type") == "refusal" for part in parts):
        raise GradingError("refusal", "The judge refused to answer.")
    if choice.get("finish_reason") == "length":
        raise GradingError("cut_off", "The reply was cut off by the limit on its length.")
    if choice.get("finish_reason") == "content_filter":
        raise GradingError("content_filter", "The provider's content filter stopped the reply.")
    if parts:
        content = "".join(as_text(p.get("text", "")) for p in parts if p.get("type") == "text")
    if not isinstance(content, str) or not content.strip():
        raise GradingError("empty_reply", "The reply has no text.")
    return content


def read_label(text: str, labels: Sequence[str]) -> tuple[str, str]:
    """One of `labels` or `ABSTAIN`, and the reason."""

    def label(value: Json) -> str:
        if value in labels:
            return value
        said = folded(as_text(value)) if isinstance(value, str | int) else None
        for known in (*labels, ABSTAIN):
            if folded(known) == said:
                return known
        raise GradingError("unknown_label", f"The judge's label is not one of {quoted(labels)}.")

    return _verdict(text, "label", label)


def read_score(text: str, low: float, high: float) -> tuple[float | None, str]:
    """A score in the range, or None if the judge abstained; and the reason."""

    def score(value: Json) -> float | None:
        if isinstance(value, str) and folded(value) == ABSTAIN:
            return None
        if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
            value = float(value)
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not low <= value <= high
        ):
            message = f"The judge's score is not a number from {low:g} to {high:g}."
            raise GradingError("bad_score", message)
        return float(value)

    return _verdict(text, "score", score)


def _verdict(text: str, key: str, read: Callable[[Json], V]) -> tuple[V, str]:
    verdicts: set[V] = set()
    final = None
    for members, is_quoted in _statements(text):
        # Prompts written for OpenAI's graders ask for "result" and "steps".
        given = [value for name, value in members if name.lower() == key] or [
            value for name, value in members if name == "result"
        ]
        verdicts.update(map(read, given))
        if given and not is_quoted:
            final = members
    if len(verdicts) > 1:
        raise GradingError("conflicting_verdicts", "The reply holds verdicts that conflict.")
    if final is None:
        raise GradingError("no_verdict", f'The reply has no JSON object with a "{key}".')
    return verdicts.pop(), _reason(final)


def _statements(text: str) -> list[Statement]:
    """The outermost JSON objects after any thinking aloud."""
    start = end = thought.end() if (thought := _THOUGHT.match(text)) else 0
    statements: list[Statement] = []
    while found := _OBJECT_OR_THOUGHT_END.search(text, end):
        if found[0].startswith("<"):
            # After a verdict, the tag may be quoted from the output, and must not erase it.
            kept = statements if _OPENS_WITH_OBJECT.match(text, start) else []
            statements = [Statement(one.members, is_quoted=True) for one in kept]
            start, end = start if kept else found.end(), found.end()
            continue
        before = text[end : found.start()].rstrip(" \t")
        opens_line = before.endswith("\n") or (end == start and not before)
        try:
            members, end = _DECODER.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            closing = _THOUGHT_END.search(text, found.start())
            if closing and not _OPENS_WITH_OBJECT.match(text, start):
                end = closing.start()  # It is a draft in the reasoning.
                continue
            # Looking inside it could find a verdict that the judge only quoted.
            raise GradingError("broken_json", "The reply holds JSON that does not parse.") from None
        statements.append(Statement(members, not opens_line and not _ENDS_LINE.match(text, end)))
    return statements


def _reason(members: Pairs) -> str:
    found = {name.lower(): value for name, value in members}
    reason = found.get("reason") or found.get("steps") or found.get("reasoning")
    return repaired(reason if isinstance(reason, str) else " ".join(_texts(reason)))


def _texts(value: Json) -> list[str]:
    if isinstance(value, Pairs):
        value = [inner for _, inner in value]
    if isinstance(value, list):
        return [text for inner in value for text in _texts(inner)]
    return [value] if isinstance(value, str) else []
