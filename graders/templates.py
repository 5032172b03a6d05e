"""Templates such as `{{item.question}}`: substituted once, with nothing escaped."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ..schemas.errors import did_you_mean
from ..schemas.jsontext import Json, JsonObject, as_text
from .config import SettingError
from .errors import GradingError
from .transcript import transcript
from .view import NotJson, View

OUTPUT_TEXT = "{{sample.output_text}}"

# Only braces around a name are a field, so JSON such as {{"a": 1}} stays as it is.
_FIELD = re.compile(r"\{\{\s*([^\W\d][^{}\n]*?)\s*\}\}")
_STEP = re.compile(r"""\.([^.\[\]|]+)|\[(-?\d+)\]|\["([^"]*)"\]|\['([^']*)'\]""")


class Field(NamedTuple):
    text: str
    namespace: str
    steps: tuple[str | int, ...]

    def value(self, view: View) -> Json:
        value: Json = view.item if self.namespace == "item" else view.sample
        steps = self.steps
        if self.namespace == "sample" and steps[:1] == ("output_json",):
            value, steps = view.output_json, steps[1:]
            if isinstance(value, NotJson):
                raise GradingError("missing_field", f"{self.text}: the output is not JSON.")
        elif self.namespace == "sample" and steps == ("transcript",) and "transcript" not in value:
            _MESSAGES.value(view)
            return transcript(view)
        elif self.namespace == "sample" and steps == ("assistant_text",):
            return view.assistant_text
        for step in steps:
            if isinstance(value, dict) and (key := key_in(value, str(step))) is not None:
                value = value[key]
            elif isinstance(value, list) and _is_index(step, value):
                value = value[int(step)]
            else:
                near = did_you_mean(str(step), value) if isinstance(value, dict) else ""
                raise GradingError("missing_field", f"The case has no {self.text}.{near}")
        return value

    def masked(self, view: View) -> Json:
        """Masked under its own key, since some secrets are known only by the name beside them."""
        key = str(self.steps[-1]) if self.steps else ""
        (value,) = view.masker.value({key: self.value(view)}).values()
        return value


_MESSAGES = Field("item.messages", "item", ("messages",))


class Template:
    """`key` is the setting that it came from, for error messages."""

    def __init__(self, source: str, key: str = "input") -> None:
        self.source = source
        pieces = _FIELD.split(source)
        self._literals: list[str] = pieces[::2]
        self.fields = [_parse_field(text, key) for text in pieces[1::2]]
        self.is_one_field = self._literals == ["", ""]
        self.is_output_text = self.is_one_field and self.fields[0].text == "sample.output_text"

    @classmethod
    def fixed(cls, text: str) -> "Template":
        """Text in which braces mean nothing."""
        template = cls("")
        template.source, template._literals = text, [text]
        return template

    @property
    def reads_sample(self) -> bool:
        return any(field.namespace == "sample" for field in self.fields)

    def value(self, view: View) -> Json:
        """A template that is one whole field keeps that value's JSON type."""
        return self.fields[0].value(view) if self.is_one_field else self.text(view)

    def text(self, view: View) -> str:
        if self.is_output_text:
            return view.text
        if not self.fields:
            return self.source
        return self.fill(lambda field: as_text(field.value(view)))

    def masked_text(self, view: View) -> str:
        return view.masker.text(self.fill(lambda field: as_text(field.masked(view))))

    def required_text(self, view: View) -> str:
        """For a reference: where the item has null, there is nothing to compare with."""
        for field in self.fields:
            if field.namespace == "item" and field.value(view) is None:
                raise GradingError("missing_field", f"The case's {field.text} is null.")
        return self.text(view)

    def fill(self, render: Callable[[Field], str]) -> str:
        parts = [self._literals[0]]
        for field, literal in zip(self.fields, self._literals[1:], strict=True):
            parts += render(field), literal
        return "".join(parts)


def key_in(fields: JsonObject, name: str) -> str | None:
    """A sheet's header may be in capitals. Of two keys that differ only so, neither is guessed."""
    if name in fields:
        return name
    alike = [key for key in fields if key.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def has_fields(text: str) -> bool:
    return _FIELD.search(text) is not None


def _is_index(step: str | int, values: list[Json]) -> bool:
    return (isinstance(step, int) or step.isdecimal()) and -len(values) <= int(step) < len(values)


def _parse_field(text: str, key: str) -> Field:
    namespace = re.split(r"[.\[]", text, maxsplit=1)[0]
    path = text[len(namespace) :]
    if namespace not in ("item", "sample") or _STEP.sub("", path):
        raise SettingError(
            key,
            f'"{{{{{text}}}}}" is not a field. A field is a path from "item" or "sample", '
            f'such as "{{{{item.question}}}}" or "{OUTPUT_TEXT}".',
        )
    steps = tuple(
        int(index) if index else name or double or single
        for name, index, double, single in _STEP.findall(path)
    )
    return Field(text, namespace, steps)
