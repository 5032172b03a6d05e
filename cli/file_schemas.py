"""JSON Schemas of the graders and policy files, made from the types that load them."""

from msgspec.json import schema_components

from ..graders.catalog import CATALOG
from ..policy.file import PolicyFile
from ..schemas.jsontext import JsonObject

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_TEXT = {"type": "string"}


def graders_schema() -> JsonObject:
    kinds = list(CATALOG.classes())
    refs, definitions = schema_components([kind.settings_type for _, kind in kinds])
    by_type: dict[str, list[JsonObject]] = {}
    for (name, _), ref in zip(kinds, refs, strict=True):
        by_type.setdefault(name, []).append(ref)
    # With "if", an editor offers and faults only the keys of the type that was chosen.
    grader = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": CATALOG.names()}},
        "allOf": [
            {
                "if": {"required": ["type"], "properties": {"type": {"const": name}}},
                "then": {"anyOf": choices},
            }
            for name, choices in by_type.items()
        ],
    }
    listed = {"type": "array", "minItems": 1, "items": grader}
    ref = {"$ref": "#/$defs/Graders"}
    return {
        **_DIALECT,
        "title": "A vetoline graders file",
        "anyOf": [ref, {"type": "object", "required": ["graders"], "properties": {"graders": ref}}],
        "$defs": {"Graders": listed, **definitions},
    }


def policy_schema() -> JsonObject:
    _, definitions = schema_components([PolicyFile])
    policy = definitions.pop("PolicyFile")
    policy["properties"]["$schema"] = _TEXT
    # The table may be the name of its file.
    definitions["Aggregate"]["properties"]["table"]["anyOf"].append(_TEXT)
    return {**_DIALECT, **policy, "title": "A vetoline policy file", "$defs": definitions}
