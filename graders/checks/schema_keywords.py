"""Refuses a misspelt keyword in a JSON Schema. Validators ignore it, and so accept too much."""

from ...schemas.jsontext import Json
from ..config import SettingError
from .misspellings import meant_by

# Keywords whose value is a schema or a list of schemas, and those whose value has one by name.
_NESTING = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalItems", "additionalProperties", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_NAMING = (
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
)
_KEYWORDS = (
    *_NESTING,
    *_NAMING,
    *("$schema", "$ref", "type", "enum", "const", "required", "dependentRequired", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *("minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains"),
    *("minProperties", "maxProperties"),
)
_SHORTENED = {"min": "minimum", "max": "maximum"}


def check_keywords(schema: Json, path: str = "$") -> None:
    """An unknown key that resembles no keyword is an annotation, which the standard allows."""
    if isinstance(schema, list):
        for index, inner in enumerate(schema):
            check_keywords(inner, f"{path}[{index}]")
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in _NESTING:
            check_keywords(value, f"{path}.{key}")
        elif key in _NAMING and isinstance(value, dict):
            for name, inner in value.items():
                check_keywords(inner, f"{path}.{key}.{name}")
        elif key not in _KEYWORDS and (meant := _meant(key)):
            raise SettingError(
                "",
                f'"{key}" at {path} is no keyword of JSON Schema, and would check nothing. '
                f'Did you mean "{meant}"? If it is a note of your own, call it "x-{key}".',
            )


def _meant(key: str) -> str | None:
    # Draft 4's "id" is one letter from "if".
    if key.startswith("x-") or key == "id":
        return None
    return _SHORTENED.get(key) or meant_by(key, _KEYWORDS)
