"""Where records of the user's own shape keep their fields."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject

MISSING: Json = object()

Unit = Literal["turn", "call"]

_SINGLE = ("output", "tools", "id", "conversation_id")
GROUPS = ("item", "slices", "labels", "source")


@dataclasses.dataclass(frozen=True)
class Mapping:
    """How to read the user's records."""

    output_column: str | None = None
    # Each pairs a field of a case, such as `slices.language`, with a dotted path.
    fields: tuple[tuple[str, str], ...] = ()
    # The path of the list of records within a JSON document.
    records: str | None = None
    encoding: str | None = None
    unit: Unit = "turn"
    # Of each path that has been looked for, whether any record had it.
    met: dict[str, bool] = dataclasses.field(default_factory=dict, compare=False)
    # How many records of each shape have been read, for `check` to show.
    shapes: Counter[str] = dataclasses.field(default_factory=Counter, compare=False)

    @classmethod
    def parse(cls, pairs: Iterable[str], output_column: str | None = None) -> "Mapping":
        """The mapping for `FIELD=PATH` pairs, or a `UserError`."""
        fields: dict[str, str] = {}
        for pair in pairs:
            field, _, path = (part.strip() for part in pair.partition("="))
            if not path:
                raise UserError(f'--map "{pair}": write FIELD=PATH, such as output=answer.text')
            group, dot, name = field.partition(".")
            if not (field in _SINGLE or (group in GROUPS and (name or not dot))):
                known = [*_SINGLE, *(f"{group}.NAME" for group in GROUPS)]
                raise UserError(
                    f'--map "{pair}": a case has no "{field}". Its fields are {quoted(known)}.'
                    + did_you_mean(group, [*_SINGLE, *GROUPS])
                )
            if fields.setdefault(field, path) != path:
                raise UserError(f'--map gives "{field}" twice')
        if output_column and "output" in fields:
            raise UserError("--output-column and --map output=… both name the output: give one")
        return cls(output_column or None, tuple(fields.items()))

    @cached_property
    def paths(self) -> dict[str, str]:
        """The path of every mapped field. A whole group comes before its members."""
        output = [("output", self.output_column)] if self.output_column else []
        return dict(sorted([*output, *self.fields]))

    def without_labels(self, record: JsonObject) -> JsonObject:
        """The record less what is mapped to labels, which graders must not see."""
        for field, path in self.paths.items():
            if field.startswith("labels"):
                record = without(record, path)
        return record

    def fields_in(self, record: JsonObject) -> JsonObject:
        """The value of each mapped field that this record has, but for its output and calls."""
        if not self.fields:
            return {}
        found, unlabelled = {}, self.without_labels(record)
        for target, path in self.paths.items():
            value = find(unlabelled if target.startswith("item") else record, path)
            self.met[path] = value is not MISSING or self.met.get(path, False)
            if value is not MISSING and target not in ("output", "tools"):
                found[target] = value
        return found


def with_fields(record: JsonObject, fields: JsonObject) -> JsonObject:
    """A record in our own shape, with the values that `Mapping.fields_in` found."""
    mapped = {**record}
    for target, value in fields.items():
        group, _, name = target.partition(".")
        if not name:
            mapped[target] = value
        elif group == "item" or value not in (None, ""):
            mapped[group] = {**(mapped.get(group) or {}), name: value}
    # The turn's steps are output, so no mapping may hide them from the graders.
    if fields and "first_step" in record["sample"] and isinstance(mapped["item"], dict):
        mapped["item"] = {**mapped["item"], "messages": record["item"].get("messages")}
    return mapped


def find(value: Json, path: str) -> Json:
    """The value at a dotted path, or `MISSING`. A number picks from a list."""
    for key in _keys(value, path) or ():
        value = value[key]
        path = ""
    return MISSING if path else value


def without(record: JsonObject, path: str) -> JsonObject:
    """A copy that lacks the value at this path."""
    keys = _keys(record, path)
    return _without(record, keys) if keys else record


def _without(value: Json, keys: list[Json]) -> Json:
    copy, key = value.copy(), keys[0]
    if len(keys) > 1:
        copy[key] = _without(value[key], keys[1:])
    elif isinstance(copy, dict):
        del copy[key]
    else:
        copy[key] = None  # Other paths count on the positions in a list.
    return copy


def _keys(value: Json, path: str) -> list[Json] | None:
    """The keys along a path. A key may itself hold dots, as columns and attributes do."""
    steps = path.split(".")
    for taken in range(len(steps), 0, -1):
        key: Json = ".".join(steps[:taken])
        if isinstance(value, list) and key.removeprefix("-").isdecimal():
            key = int(key)
            if not -len(value) <= key < len(value):
                continue
        elif not isinstance(value, dict) or key not in value:
            continue
        if taken == len(steps):
            return [key]
        if rest := _keys(value[key], ".".join(steps[taken:])):
            return [key, *rest]
    return None
