"""`json_schema`: the text is JSON, as it stands, and fits a schema."""

from pathlib import Path

from ...schemas.jsontext import Json, JsonObject
from ..base import Check, Observation, TextSettings
from ..config import SettingError
from ..view import NotJson, View, parse_json
from .setting import Setting
from .validators import compile_own_schema, compile_schema, problems, validation_version

_VALID = Observation("pass", "valid")


class JsonSchemaSettings(TextSettings, frozen=True, kw_only=True):
    schema: Json


class JsonSchema(Check[JsonSchemaSettings]):
    settings_type = JsonSchemaSettings
    standards = ("schema",)
    file_settings = ("schema",)
    labels = ("valid", "invalid")

    def __init__(self, settings: JsonSchemaSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if settings.schema is None:
            raise SettingError("schema", "it is empty. Give a schema, a file name or a template.")
        self._input = self.template("input", settings.input)
        self._schema = Setting(self, "schema", settings.schema, compile_schema, compile_own_schema)

    def depends_on(self) -> JsonObject:
        return validation_version(self.settings.schema)

    def observe(self, view: View) -> Observation:
        validator, text = self._schema.get(view), self._input.text(view)
        value = view.output_json if self._input.is_output_text else parse_json(text)
        if isinstance(value, NotJson):
            errors = [{"path": "$", "message": f"not JSON: {value.problem}"}]
        elif validator.is_valid(value):
            return _VALID
        else:
            errors = problems(validator, value, text, view.masker)
        return Observation("fail", "invalid", {"errors": errors})
