"""CEL conditions over `item`, `sample` and `slices`, on Google's runtime."""

import re
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from ..schemas.errors import did_you_mean
from ..schemas.jsontext import NESTING_MAX, Json, JsonObject
from ..schemas.messages import ToolCall
from .config import SettingError
from .errors import GradingError
from .templates import key_in
from .view import WITHHELD, NotJson, View

_VARIABLES = ("item", "sample", "slices")
_TEXT_OR_COMMENT = re.compile(
    r"""[rR](\"{3}|'{3}|["']).*?\1|(\"{3}|'{3}|["'])(?:\\.|.)*?\2|//[^\n]*""", re.DOTALL
)
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
# A variable, the key that is taken of it, and whether that key is allowed to be absent.
_USE = re.compile(r"(has\(\s*)?(?<![\w.])(item|sample|slices)\b(?:\.(\?)?(\w++)(?!\s*\())?")


class CelCondition:
    """A compiled condition. `key` names its setting in error messages."""

    def __init__(self, source: str, key: str) -> None:
        self._key = key
        self._program = _compile(source, key)
        uses = _USE.findall(_TEXT_OR_COMMENT.sub('""', source))
        # The runtime copies all that it is given, so it gets only the keys that are named.
        # "" stands for the whole variable.
        self._named = {
            variable: {name for _, used, _, name in uses if used == variable}
            for _, variable, _, _ in uses
        }
        optional = {(variable, name) for has, variable, maybe, name in uses if has or maybe}
        # What it reads of a case, as the fields of templates. All of them must be there.
        self.fields = sorted(
            {
                f"{variable}.{name}" if name and (variable, name) not in optional else variable
                for _, variable, _, name in uses
                if variable != "slices"
            }
        )

    def depends_on(self) -> JsonObject:
        return {"cel-expr-python": version("cel-expr-python")}

    def holds(self, view: View) -> bool:
        data = {variable: _values(variable, names, view) for variable, names in self._named.items()}
        try:
            result = self._program.eval(data=_representable(data))
        except RuntimeError as error:
            if "Iteration budget" not in str(error):
                raise self._error(str(error), view) from None
            problem = f"{self._key}: its loops pass the limit of 10,000 steps."
            raise GradingError("past_limit", problem) from None
        value = result.plain_value()
        if isinstance(value, bool):
            return value
        if result.type() == cel.Type.ERROR:
            raise self._error(str(value), view)
        raise GradingError("bad_value", f"{self._key}: the result is not true or false.")

    def _error(self, message: str, view: View) -> GradingError:
        problem = _STATUS.sub("", message)
        missing = re.fullmatch(r'Key not found in map : "(.*)"', problem)
        for variable, names in self._named.items():
            if missing and missing[1] in names:
                if (variable, missing[1]) == ("sample", "output_json"):
                    return GradingError("missing_field", f"{self._key}: the output is not JSON.")
                near = did_you_mean(missing[1], getattr(view, variable))
                problem = f"{self._key}: the case has no {variable}.{missing[1]}.{near}"
                return GradingError("missing_field", problem)
        code = "missing_field" if missing else "bad_value"
        return GradingError(code, f"{self._key}: {WITHHELD if view.has_masked_text else problem}")


def _compile(source: str, key: str) -> cel.Expression:
    try:
        program = _environment().compile(source)
    except RuntimeError as error:
        found = re.search(
            r"<input>:(-?\d+):(-?\d+): (.*?)(?: \(in container.*)?$", str(error), re.M
        )
        problem = f"line {found[1]}, column {found[2]}: {found[3]}" if found else "not valid CEL"
        problem = _STATUS.sub("", problem)
        if "{{" in source:
            problem += ". Write item.name here, with no braces"
        elif unknown := re.search(r"undeclared reference to '(\w+)", problem):
            near = did_you_mean(unknown[1], _VARIABLES)
            problem += f".{near} The variables are item, sample and slices"
        elif "int" in problem and "double" in problem:
            problem += ". Convert whole numbers with double()"
        raise SettingError(key, f"{problem}.") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise SettingError(key, "it must give true or false. Compare its value with something.")
    for text in _TEXT_OR_COMMENT.finditer(source):
        is_pattern = source.endswith(".matches(", 0, text.start())
        if is_pattern and source.startswith(")", text.end()):
            tried = _environment().compile(f'"".matches({text[0]})').eval(data={}).plain_value()
            if not isinstance(tried, bool):
                problem = _STATUS.sub("", str(tried))
                raise SettingError(key, f"{problem}. RE2 has no lookaround or backreferences.")
    return program


@cache
def _environment() -> cel.Env:
    types = cel.Type
    return cel.NewEnv(
        variables={
            "item": types.Map(types.STRING, types.DYN),
            "sample": types.Map(types.STRING, types.DYN),
            "slices": types.Map(types.STRING, types.STRING),
        },
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            cel.FunctionDecl("sum", [cel.Overload("sum", types.DYN, [types.LIST], impl=_sum)]),
        ],
    )


def _sum(numbers: list[Any]) -> float:
    """In decimal, so that prices of 0.1 and 0.2 make 0.3."""
    if not all(type(number) in (int, float) for number in numbers):
        raise ValueError("sum() takes a list of numbers")
    return float(sum(Decimal(str(number)) for number in numbers))


def _values(variable: str, names: set[str], view: View) -> JsonObject:
    given = getattr(view, variable)
    is_whole = "" in names
    values = {**given} if is_whole else {}
    values |= {name: given[key] for name in names if (key := key_in(given, name)) is not None}
    if variable == "sample":
        if "output_tools" in values:
            values["output_tools"] = list(
                map(_parsed, given["output_tools"], view.tool_calls, view.arguments)
            )
        if "assistant_text" in names:
            values["assistant_text"] = view.assistant_text
        if is_whole or "output_json" in names:
            values["output_json"] = view.output_json
            if isinstance(view.output_json, NotJson):
                del values["output_json"]
    return values


def _parsed(given: Json, call: ToolCall, parsed: Json) -> JsonObject:
    """The chat shape, with arguments as values; or as text, where they are not JSON."""
    arguments = call.arguments if isinstance(parsed, NotJson) else parsed
    rest = given if isinstance(given, dict) else {}
    return {**rest, "function": {"name": call.name, "arguments": arguments}}


def _representable(data: JsonObject) -> JsonObject:
    """The runtime silently ends a text at NUL, and refuses a map with any integer past 64 bits."""
    try:
        if b"\\u0000" not in orjson.dumps(data):
            return data
    except orjson.JSONEncodeError:
        pass
    return _mended(data)


def _mended(value: Json, depth: int = 0) -> Json:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    # JSON inside a text can be nested past the stack's limit, and far past any path in CEL.
    if depth > NESTING_MAX:
        return None
    if isinstance(value, dict):
        return {_mended(key): _mended(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mended(inner, depth + 1) for inner in value]
    # As text it stays exact.
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value
