"""Where records of the user's own shape keep their fields."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property

from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject

MISSING: Json = object()

_SINGLE = ("output", "tools", "id", "conversation_id")
GROUPS = ("item", "slices", "labels", "source")


@dataclasses.dataclass(frozen=True)
class Mapping:
    """`fields` pairs a field of a case, such as `slices.language`, with a dotted path."""

    output_column: str | None = None
    fields: tuple[tuple[str, str], ...] = ()
    # Of each path that has been looked for, whether any record had it.
    met: dict[str, bool] = dataclasses.field(default_factory=dict, compare=False)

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
