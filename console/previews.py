"""What the index keeps of a case's text, which is masked by now: two lines, and words to search."""

import re

from ..readers.providers.messages import calls_of, messages_of
from ..schemas.jsontext import Json, JsonObject

SEARCHED_CHARS_MAX = 32_000
_LINE_CHARS = 160
_FIRST_KEY, _LATER_KEY = re.compile(r'\{\s*"\w+":\s*"'), re.compile(r'"?,\s*"(\w+)":\s*"?')
ASKING_FIELDS = ("question", "prompt", "input", "query")


def preview_of(item: JsonObject, sample: JsonObject) -> tuple[str, str]:
    """What was asked, and what the model answered."""
    calls = (f"{call.name}(…)" for call in calls_of(sample.get("output_tools")))
    return _line(_asked(item)), _line(_said(sample.get("output_text", "")) or ", ".join(calls))


def searchable(value: Json) -> str:
    texts: list[str] = []
    _gather(value, texts)
    return "\n".join(texts)[:SEARCHED_CHARS_MAX]


def _asked(item: JsonObject) -> str:
    if isinstance(question := item.get("question"), str):
        return question
    listed = item.get("messages")
    for message in messages_of(listed, "user") if isinstance(listed, list) else ():
        if message.role == "user":
            return message.text
    values = (*map(item.get, ASKING_FIELDS), *item.values())
    return next((value for value in values if isinstance(value, str)), "")


def _said(text: str) -> str:
    """An answer in JSON loses the punctuation that would crowd its one line."""
    if opening := _FIRST_KEY.match(text):
        return _LATER_KEY.sub(r" · \1: ", text[opening.end() :][:_LINE_CHARS]).removesuffix('"}')
    return text


def _line(text: str) -> str:
    return text[:_LINE_CHARS].replace("\n", " ")


def _gather(value: Json, texts: list[str]) -> None:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _gather(inner, texts)
    elif value is not None:
        texts.append(str(value))
