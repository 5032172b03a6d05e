"""Reads what was saved from OpenAI's hosted evals: a whole eval object, or one grader."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import NamedTuple

from ..schemas.errors import did_you_mean
from ..schemas.jsontext import Json, JsonObject
from .base import AnyGrader
from .config import SettingError
from .templates import Field

TYPES = ("string_check", "text_similarity", "label_model", "score_model", "python", "multi")

# With any of these, a schema can allow properties that it does not list.
_OPEN = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


class SavedEval(NamedTuple):
    # By where each is in the file, for messages.
    graders: dict[str, Json]
    item_schema: Json = None


def saved_in(document: Json) -> SavedEval | None:
    """The graders in a file saved from OpenAI, or None for a file in our own format."""
    if not isinstance(document, dict):
        return None
    if "testing_criteria" in document:
        criteria = document["testing_criteria"]
        if not isinstance(criteria, list) or not criteria:
            raise SettingError("testing_criteria", "expected a list of graders.")
        if "graders" in document:
            raise SettingError("graders", 'add these to "testing_criteria"; a file has one list.')
        places = (f"testing_criteria[{index}]" for index in range(len(criteria)))
        return SavedEval(dict(zip(places, _named(criteria), strict=True)), _item_schema(document))
    if isinstance(document.get("grader"), dict):
        return SavedEval({"grader": _named([document["grader"]])[0]})
    return SavedEval({"": _named([document])[0]}) if "type" in document else None


def without_extras(entry: JsonObject, keys: Collection[str]) -> JsonObject:
    """Drop nulls and OpenAI's bookkeeping. A near miss of one of `keys` stays, to be refused."""
    kept = {
        key: value
        for key, value in entry.items()
        if value is not None and get_close_matches(key.casefold(), keys, cutoff=0.8)
    }
    if isinstance(given := kept.get("sampling_params"), dict):
        from .judges.chat import SamplingParams

        kept["sampling_params"] = without_extras(given, SamplingParams.__struct_fields__)
    return kept


def check_fields(grader: AnyGrader, item_schema: Json) -> None:
    for key, template in grader.reads.items():
        for field in template.fields:
            if field.namespace == "item":
                _check_field(field, item_schema, key)


def _named(entries: list[Json]) -> list[Json]:
    """OpenAI told graders apart by id, so a name may be missing or used twice."""
    given = {str(entry.get("name")) for entry in entries if isinstance(entry, dict)}
    used: set[str] = set()
    named = []
    for entry in entries:
        if isinstance(entry, dict) and entry.get("type") in TYPES:
            stem = name = str(entry.get("name") or entry["type"])
            number = 1
            while name in used or (name in given and name != entry.get("name")):
                number += 1
                name = f"{stem}_{number}"
            used.add(name)
            entry = {**entry, "name": name}
        named.append(entry)
    return named


def _item_schema(document: JsonObject) -> Json:
    """An eval that was read back has it inside a schema for both namespaces."""
    match document.get("data_source_config"):
        case {"item_schema": dict(schema)} | {"schema": {"properties": {"item": dict(schema)}}}:
            return schema
        case _:
            return None


def _check_field(field: Field, schema: Json, key: str) -> None:
    for step in field.steps:
        if not isinstance(schema, dict):
            return
        properties = schema.get("properties")
        if not isinstance(properties, dict) or not properties:
            schema = schema.get("items") if isinstance(step, int) else None
        elif str(step) in properties:
            schema = properties[str(step)]
        elif any(schema.get(keyword, False) is not False for keyword in _OPEN):
            return
        else:
            cure = did_you_mean(str(step), properties) or " Add it there, or mend the template."
            raise SettingError(key, f"the eval's item_schema has no {field.text}.{cure}")
