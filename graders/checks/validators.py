"""Compiles JSON Schemas that fetch nothing and match in linear time, and says why a value fails."""

from importlib.metadata import version
from itertools import islice

import jsonschema_rs
from jsonschema_rs import ValidationError, Validator

from ...schemas.jsontext import Json, JsonObject, as_text
from ..config import SettingError
from ..masking import Masker
from ..templates import has_fields
from .schema_keywords import check_keywords
from .setting import cached, structured

PROBLEMS_MAX = 20
# The library collects every error before it gives one, so a long text reports only its first.
_ALL_PROBLEMS_CHARS_MAX = 32 * 1024


def validation_version(schemas: Json) -> JsonObject:
    """`schemas` is the setting that gives them. Enforcing formats changes only some results."""
    text = as_text(schemas)
    formats = {"formats": "enforced"} if '"format"' in text or has_fields(text) else {}
    return {"jsonschema-rs": version("jsonschema-rs"), **formats}


@cached
def compile_schema(schema: Json) -> Validator:
    schema = structured(schema)
    if not isinstance(schema, dict | bool):
        raise SettingError("", "a JSON Schema is an object, true or false.")
    try:
        # With a mask, messages do not quote the value, which they would escape past the masker.
        return jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=True,
            mask="the value",
            pattern_options=jsonschema_rs.RegexOptions(),
        )
    except ValidationError as error:
        raise SettingError("", _schema_problem(error)) from None
    except ValueError as error:
        raise SettingError("", f"not a usable JSON Schema: {error}.") from None


def compile_own_schema(schema: Json) -> Validator:
    """For a schema of the graders file, whose author can mend a misspelt keyword."""
    check_keywords(structured(schema))
    return compile_schema(schema)


def problems(validator: Validator, value: Json, text: str, masker: Masker) -> list[JsonObject]:
    """The path and message of each failure of `value`, which was parsed from `text`."""
    if validator.is_valid(value):
        return []
    # Some secrets are known only by the name beside them, which a value on its own has lost.
    shows_values = masker.text(text) == text
    found: list[JsonObject] = []
    for error in _errors(validator, value, len(text)):
        found.append({"path": _path(error), "message": error.message})
        if shows_values and not isinstance(error.instance, dict | list):
            found[-1]["value"] = error.instance
    return found


def _errors(validator: Validator, value: Json, text_chars: int) -> list[ValidationError]:
    if text_chars <= _ALL_PROBLEMS_CHARS_MAX:
        return list(islice(validator.iter_errors(value), PROBLEMS_MAX))
    try:
        validator.validate(value)
    except ValidationError as error:
        return [error]
    return []


def _path(error: ValidationError) -> str:
    # Not a JSON Pointer: its escapes would change a key that is a secret.
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    return "$" + "".join(steps)


def _schema_problem(error: ValidationError) -> str:
    if error.kind.name == "$ref":
        return f'{error.message}. References are never fetched: put what they name under "$defs".'
    problem = f"not a valid JSON Schema at {_path(error)}: {error.message}."
    if '"regex"' in error.message:
        problem += " Patterns run in linear time, so they have no lookaround or backreferences."
    return problem
