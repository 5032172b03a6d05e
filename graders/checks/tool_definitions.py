"""Reads tool definitions as model providers write them."""

from collections.abc import Callable

from jsonschema_rs import Validator

from ...readers.providers.requests import tools_of
from ...schemas.jsontext import Json
from ..config import SettingError
from .setting import cached, structured
from .validators import compile_own_schema, compile_schema

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


@cached
def read_tools(tools: Json) -> dict[str, Validator | None]:
    """The schema of each tool's arguments, by name. A tool that takes free text has None."""
    return _read_tools(tools, compile_schema)


def read_own_tools(tools: Json) -> dict[str, Validator | None]:
    """As `read_tools`, for those of a graders file, whose author can mend a misspelt keyword."""
    return _read_tools(tools, compile_own_schema)


def _read_tools(tools: Json, compiled: Callable[[Json], Validator]) -> dict[str, Validator | None]:
    tools = structured(tools)
    if isinstance(tools, dict):
        tools = tools.get("tools")
    if not isinstance(tools, list):
        raise SettingError("", 'expected a list of tools, or an object with one in "tools".')
    validators: dict[str, Validator | None] = {}
    for index, tool in enumerate(one for given in tools for one in tools_of([given]) or [given]):
        try:
            name, validator = _read_tool(tool, compiled)
            if name in validators:
                raise SettingError("name", f'"{name}" is defined twice. Keep one.')
        except SettingError as error:
            raise error.under(f"[{index}]") from None
        validators[name] = validator
    return validators


def _read_tool(tool: Json, compiled: Callable[[Json], Validator]) -> tuple[str, Validator | None]:
    kind = tool.get("type", "function") if isinstance(tool, dict) else None
    inner = tool.get("function") or tool.get("custom") or tool if kind else None
    # A provider's own tool, such as web_search, is known by its type.
    own = None if kind in ("function", "custom") else kind
    name = inner.get("name", own) if isinstance(inner, dict) else None
    if not isinstance(inner, dict) or not isinstance(name, str):
        raise SettingError("", 'a tool is an object with "name" and "parameters".')
    schema = next((inner[key] for key in _SCHEMA_KEYS if inner.get(key) is not None), None)
    if schema is None:
        return name, compile_schema({"type": "object"}) if kind == "function" else None
    return name, compiled(schema)
