"""What the index keeps of a case's text, which is masked by now: two lines, and words to search."""

import re
from collections.abc import Iterable

from ..graders.checks.similarity import UNSPACED
from ..graders.masking import Masker
from ..graders.masking.escapes import Unescaped
from ..readers.providers.messages import calls_of, messages_of
from ..schemas.jsontext import Json, JsonObject

SEARCHED_CHARS_MAX = 32_000
_LINE_CHARS = 160
_FIRST_KEY, _LATER_KEY = re.compile(r'\{\s*"\w+":\s*"'), re.compile(r'"?,\s*"(\w+)":\s*"?')
_UNSPACED = re.compile(f"[{UNSPACED}]")
ASKING_FIELDS = ("question", "prompt", "input", "query")


def preview_of(item: JsonObject, sample: JsonObject) -> tuple[str, str]:
    """The start of what was asked, and of what the model answered."""
    answered = sample.get("output_text") or ", ".join(
        f"{call.name}(…)" for call in calls_of(sample.get("output_tools"))
    )
    return _asked(item)[:_LINE_CHARS], answered[:_LINE_CHARS]


def as_line(answered: str) -> str:
    """An answer in JSON loses the punctuation that would crowd its one line."""
    if opening := _FIRST_KEY.match(answered):
        return _LATER_KEY.sub(r" · \1: ", answered[opening.end() :]).removesuffix('"}')
    return answered


def searchable(values: Iterable[Json], masker: Masker) -> str:
    texts: list[str] = []
    _gather(values, texts)
    text = "\n".join(texts)[:SEARCHED_CHARS_MAX]
    if "\\" in text:
        text = "\n".join(_read(one, masker) for one in texts)[:SEARCHED_CHARS_MAX]
    return spaced(text)


def spaced(text: str) -> str:
    """In a script without spaces each character is a word, and a search for several a phrase."""
    is_latin = len(text.encode("latin-1", "ignore")) == len(text)
    return text if is_latin else _UNSPACED.sub(r" \g<0> ", text)


def _read(text: str, masker: Masker) -> str:
    """Without JSON's escapes, and so masked again. Other text is kept as written too, for paths."""
    if "\\" not in text:
        return text
    plain = Unescaped(text).text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return masker.text(plain) if text.startswith(("{", "[")) else f"{masker.text(plain)}\n{text}"


def _asked(item: JsonObject) -> str:
    if isinstance(question := item.get("question"), str):
        return question
    listed = item.get("messages")
    for message in messages_of(listed, "user") if isinstance(listed, list) else ():
        if message.role == "user":
            return message.text
    values = (*map(item.get, ASKING_FIELDS), *item.values())
    return next((value for value in values if isinstance(value, str)), "")


def _gather(values: Iterable[Json], texts: list[str]) -> None:
    for value in values:
        if type(value) is str:
            texts.append(value)
        elif type(value) is dict:
            _gather(value.values(), texts)
        elif type(value) is list:
            _gather(value, texts)
        elif value is not None:
            texts.append(str(value))
